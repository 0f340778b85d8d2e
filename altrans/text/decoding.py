"""Iterative decoding, shared by training, evaluation and serving: predict, apply the edits, repeat."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from altrans.caching import lookup_batch
from altrans.text.actions import ActionVocabulary
from altrans.text.edits import EditedText
from altrans.text.features import Batch, Featurizer, FloatArray, IntArray, bucket_by_length, collate_windows
from altrans.text.rendering import SelectedAction, apply_actions

CPU_BATCH_TOKENS = 512
_CACHE_SIZE = 20_000
_MIN_ALTERNATIVE_PROBABILITY = 0.05
_CERTAIN_ERROR_PROBABILITY = 0.98

_Key = tuple[str, bytes]
"""A sentence and the digest of its image features."""


class Prediction(NamedTuple):
    error: FloatArray  # [slots]: the probability of an error
    actions: IntArray  # [slots, candidates]: the most probable edits, in descending order
    probabilities: FloatArray  # [slots, candidates]


class IterativeDecoder:
    """Decodes with any implementation of the network. Predictions are cached by sentence and image."""

    def __init__(
        self,
        featurizer: Featurizer,
        vocabulary: ActionVocabulary,
        predict: Callable[[Batch], Prediction],
        predict_all: Callable[[Iterator[Batch]], Iterable[Prediction]] | None = None,
        batch_tokens: int = CPU_BATCH_TOKENS,
    ) -> None:
        """`predict_all` maps `predict` over batches, and may run them concurrently."""
        self.featurizer = featurizer
        self.vocabulary = vocabulary
        self._batch_tokens = batch_tokens
        self._predict_all = predict_all or partial(map, predict)
        self._cache: LRUCache[_Key, Prediction] = LRUCache(_CACHE_SIZE)

    def predict_texts(self, texts: Sequence[str], images: Sequence[FloatArray | None]) -> list[Prediction]:
        keys = [
            (text, b"" if image is None else hashlib.blake2b(image.tobytes(), digest_size=16).digest())
            for text, image in zip(texts, images, strict=True)
        ]
        images_by_key = dict(zip(keys, images, strict=True))
        return lookup_batch(
            self._cache,
            keys,
            lambda missing: self._predict_missing({key: images_by_key[key] for key in missing}),
        )

    def _predict_missing(self, images: Mapping[_Key, FloatArray | None]) -> Iterator[Prediction]:
        contents: list[list[tuple[_Key, range]]] = []
        predictions = list(self._predict_all(self._iter_batches(images, contents)))
        parts: dict[_Key, dict[int, list[np.ndarray]]] = {key: {} for key in images}
        for content, prediction in zip(contents, predictions, strict=True):
            start = 0
            for key, slots in content:
                parts[key][slots.start] = [field[start : start + len(slots)] for field in prediction]
                start += len(slots)
        for windows in parts.values():
            ordered = (windows[first] for first in sorted(windows))
            yield Prediction(*map(np.concatenate, zip(*ordered, strict=True)))

    def _iter_batches(
        self, images: Mapping[_Key, FloatArray | None], contents: list[list[tuple[_Key, range]]]
    ) -> Iterator[Batch]:
        """Yield batches lazily, appending the sentences and slots of each one to `contents`."""
        keys = sorted(images, key=lambda key: len(key[0]))
        for chunk in batched(keys, self._batch_tokens // 2):  # About 12 batches
            entries = [(key, window) for key in chunk for window in self.featurizer.encode_windows(key[0])]
            for group in bucket_by_length(
                [len(window.token_ids) for _, window in entries], self._batch_tokens
            ):
                members = [entries[n] for n in group]
                contents.append([(key, window.slots) for key, window in members])
                yield collate_windows([window for _, window in members], [images[key] for key, _ in members])

    def correct_texts(
        self,
        drafts: Sequence[str],
        images: Sequence[FloatArray | None],
        *,
        threshold: float,
        passes: int,
    ) -> list[EditedText]:
        """Apply every edit whose probability reaches `threshold`. Only changed sentences get another pass."""
        states = [EditedText.from_draft(draft) for draft in drafts]
        seen = [{draft} for draft in drafts]
        active = list(range(len(drafts)))
        for _ in range(passes):
            predictions = self.predict_texts([states[n].text for n in active], [images[n] for n in active])
            changed = []
            for n, prediction in zip(active, predictions, strict=True):
                selected = _select_actions(prediction, threshold, self.vocabulary.first_visual_action)
                edited = apply_actions(states[n], selected, self.vocabulary) if selected else states[n]
                if edited.text not in seen[n]:
                    seen[n].add(edited.text)
                    states[n] = edited
                    changed.append(n)
            active = changed
        return states


def _select_actions(
    prediction: Prediction, threshold: float, first_visual_action: int
) -> dict[int, SelectedAction]:
    """Select the best action of each slot that reaches `threshold`. Visual words have their own threshold.

    Competing edits share a slot's probability, as "goes" and "went" do in "He go home". Where the error is
    nearly certain, the best edit therefore needs only the square of `threshold`.
    """
    selected = {}
    thresholds = np.where(
        prediction.error >= max(_CERTAIN_ERROR_PROBABILITY, threshold), threshold**2, threshold
    )
    is_selected = (prediction.probabilities[:, 0] >= thresholds) | (
        prediction.actions[:, 0] >= first_visual_action
    )
    for slot in np.flatnonzero(is_selected).tolist():
        actions, probabilities = prediction.actions[slot], prediction.probabilities[slot]
        alternatives = actions[1:][probabilities[1:] >= _MIN_ALTERNATIVE_PROBABILITY]
        selected[slot] = SelectedAction(
            int(actions[0]), float(probabilities[0]), tuple(alternatives.tolist())
        )
    return selected
