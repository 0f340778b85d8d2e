"""Conversion between the state [V, T] and fixed-size arrays."""

from collections.abc import Mapping

import numpy as np
from gymnasium import spaces

from altrans.text.actions import FIXED_ACTIONS
from altrans.text.features import MAX_TOKENS, MAX_WORDS, SHAPE_COUNT, FloatArray, Window

SLOT_COUNT = MAX_WORDS + 1
PADDING = -1
_MAX_FEATURE = 1e3
_TEXT_SHAPES = {
    "pieces": (MAX_TOKENS,),
    "spans": (SLOT_COUNT, 2),
    "shapes": (SLOT_COUNT,),
    "options": (SLOT_COUNT, len(FIXED_ACTIONS)),
}

Observation = dict[str, np.ndarray]


def create_observation_space(vocabulary_size: int, image_shape: tuple[int, int]) -> spaces.Dict:
    """T is the arrays of a `Window`, padded with -1. V is `picture`, which is zero without an image."""
    sizes = (vocabulary_size, MAX_TOKENS, SHAPE_COUNT, vocabulary_size)
    text_spaces = {
        key: spaces.Box(PADDING, size - 1, shape, np.int64)
        for (key, shape), size in zip(_TEXT_SHAPES.items(), sizes, strict=True)
    }
    return spaces.Dict({**text_spaces, "picture": spaces.Box(-_MAX_FEATURE, _MAX_FEATURE, image_shape)})


def create_action_space(action_count: int) -> spaces.MultiDiscrete:
    """One action per slot. Actions on padding, and actions that do not apply to their word, are no-ops."""
    return spaces.MultiDiscrete([action_count] * SLOT_COUNT)


def encode_observation(window: Window, image: FloatArray | None, image_shape: tuple[int, int]) -> Observation:
    observation: Observation = {key: np.full(shape, PADDING, np.int64) for key, shape in _TEXT_SHAPES.items()}
    arrays = (window.token_ids, window.spans, window.shapes, window.options)
    for padded, values in zip(observation.values(), arrays, strict=True):
        padded[: len(values)] = values
    observation["picture"] = np.zeros(image_shape, np.float32) if image is None else image.copy()
    return observation


def decode_observation(observations: Mapping[str, np.ndarray], row: int) -> tuple[Window, FloatArray | None]:
    """Remove the padding from one row of a batch of observations."""
    token_ids, image = observations["pieces"][row], observations["picture"][row]
    slot_count = int((observations["shapes"][row] != PADDING).sum())
    spans, shapes, options = (observations[key][row, :slot_count] for key in ("spans", "shapes", "options"))
    window = Window(token_ids[token_ids != PADDING], spans, shapes, options, range(slot_count))
    return window, image if image.any() else None
