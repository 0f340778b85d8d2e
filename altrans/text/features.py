"""Input features of the policy network: token ids, and dictionary features of each word."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from altrans.text.actions import (
    DELETE,
    FIRST_REWRITE,
    FIXED_ACTIONS,
    JOIN,
    SWAP,
    can_swap,
    get_rewrites,
    join_words,
)
from altrans.text.dictionary import get_zipf_frequency
from altrans.text.tokenization import Word, normalize_quotes, split_words

IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float32]

MAX_WORDS = 96
MAX_TOKENS = 256
SHAPE_COUNT = 18
NOT_ALLOWED = -1
_MAX_TOKENS_PER_WORD = 6
_CONTEXT_WORDS = 12


@dataclass(frozen=True, slots=True)
class Window:
    """A sentence, or a segment of a long sentence with context on both sides."""

    token_ids: IntArray  # [tokens]
    spans: IntArray  # [slots, 2]: each slot's first and last token
    shapes: IntArray  # [slots]
    options: IntArray  # [slots, fixed actions]: the first token of each action's output, or NOT_ALLOWED
    slots: range
    """The sentence's slots for which this window predicts actions."""


class Batch(NamedTuple):
    """The network's inputs. Slots of all windows are concatenated, so the heads process no padding."""

    token_ids: Any  # [windows, tokens]
    attention_mask: Any  # [windows, tokens]
    window_indices: Any  # [slots]: the window that each slot belongs to
    spans: Any  # [slots, 2]
    shapes: Any  # [slots]
    options: Any  # [slots, fixed actions]
    images: Any  # [windows, regions, width]; zeros where there is no image


BATCH_INPUT_NAMES = ("pieces", "piece_mask", "rows", "spans", "shapes", "options", "pictures")
"""The ONNX input name of each `Batch` field. Released exports fix them."""


class _EncodedWord(NamedTuple):
    token_ids: list[int]
    shape: int
    options: list[int]


class Featurizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.tokenizer = tokenizer
        self._bos_id, self._eos_id = tokenizer.encode("").ids
        self.tokenize_word = lru_cache(maxsize=200_000)(self._tokenize_word)
        self._encode = lru_cache(maxsize=100_000)(self._encode_word)

    def _tokenize_word(self, text: str, has_leading_space: bool = True) -> list[int]:
        ids = self.tokenizer.encode(
            " " * has_leading_space + normalize_quotes(text), add_special_tokens=False
        ).ids
        return ids[:_MAX_TOKENS_PER_WORD] or [self._eos_id]

    def get_first_token(self, phrase: str) -> int:
        return self.tokenize_word(phrase, phrase[0].isalnum())[0]

    def _encode_word(self, text: str, has_leading_space: bool, is_literal: bool) -> _EncodedWord:
        options = [0] * FIRST_REWRITE + [
            self.get_first_token(option) if option and not is_literal else NOT_ALLOWED
            for option in get_rewrites(text)
        ]
        options[DELETE] = NOT_ALLOWED if is_literal else 0
        options[JOIN] = options[SWAP] = NOT_ALLOWED
        if is_literal or not text[0].isalpha():
            shape = int(not is_literal)
        else:
            shape = 2 + 2 * min(int(get_zipf_frequency(normalize_quotes(text))), 7) + text[0].isupper()
        return _EncodedWord(self.tokenize_word(text, has_leading_space), shape, options)

    def encode_windows(self, text: str) -> list[Window]:
        """Return windows that together cover every slot exactly once. Most sentences need one."""
        words = split_words(text)
        encoded = [
            self._encode(word.text, bool(n) and word.start > words[n - 1].end, word.is_literal)
            for n, word in enumerate(words)
        ]
        ends = np.cumsum([0, *(len(word.token_ids) for word in encoded)])
        windows: list[Window] = []
        core_start = 0
        while not windows or core_start < len(words):
            first = max(core_start - _CONTEXT_WORDS, 0)
            max_stop = int(np.searchsorted(ends, ends[first] + MAX_TOKENS - 2, side="right")) - 1
            stop = min(first + MAX_WORDS, max_stop)
            core_stop = stop if stop == len(words) else stop - _CONTEXT_WORDS
            token_ids = [
                self._bos_id,
                *(token for word in encoded[first:stop] for token in word.token_ids),
                self._eos_id,
            ]
            bounds = ends[core_start : core_stop + 1] - ends[first] + 1
            windows.append(
                self._create_window(token_ids, bounds, words, encoded, range(core_start, core_stop))
            )
            core_start = core_stop
        return windows

    def _create_window(
        self,
        token_ids: list[int],
        bounds: IntArray,
        words: list[Word],
        encoded: list[_EncodedWord],
        core: range,
    ) -> Window:
        start_slot_count = int(core.start == 0)
        start_options = [0, 0] + [NOT_ALLOWED] * (len(FIXED_ACTIONS) - 2)
        options = np.array([start_options] * start_slot_count + [encoded[n].options for n in core], np.int64)
        for row, n in enumerate(range(core.start, min(core.stop, len(words) - 1)), start=start_slot_count):
            if can_swap(words[n], words[n + 1]):
                options[row, SWAP] = 0
            if joined := join_words(words[n], words[n + 1]):
                options[row, JOIN] = self.get_first_token(joined)
        spans = np.zeros((len(options), 2), np.int64)
        spans[start_slot_count:, 0], spans[start_slot_count:, 1] = bounds[:-1], bounds[1:] - 1
        return Window(
            np.array(token_ids, np.int64),
            spans,
            np.array([0] * start_slot_count + [encoded[n].shape for n in core], np.int64),
            options,
            range(core.start + 1 - start_slot_count, core.stop + 1),
        )


def collate_windows(windows: Sequence[Window], images: Sequence[FloatArray | None] = ()) -> Batch:
    lengths = np.array([len(window.token_ids) for window in windows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    token_ids = np.zeros(mask.shape, np.int64)
    token_ids[mask] = np.concatenate([window.token_ids for window in windows])
    return Batch(
        token_ids,
        mask.astype(np.int64),
        np.repeat(np.arange(len(windows)), [len(window.shapes) for window in windows]),
        np.concatenate([window.spans for window in windows]),
        np.concatenate([window.shapes for window in windows]),
        np.concatenate([window.options for window in windows]),
        stack_images(images, len(windows)),
    )


def stack_images(images: Sequence[FloatArray | None], window_count: int) -> FloatArray:
    """Stack the windows' image features. If no window has an image, the result has zero regions."""
    shape = next((image.shape for image in images if image is not None), (0, 0))
    stacked = np.zeros((window_count, *shape), np.float32)
    for row, image in enumerate(images):
        if image is not None:
            stacked[row] = image
    return stacked


def bucket_by_length(lengths: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Yield indices grouped by length, with at most `max_tokens` per group including padding."""
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and (len(group) + 1) * lengths[index] > max_tokens:
            yield group
            group = []
        group.append(index)
    if group:
        yield group
