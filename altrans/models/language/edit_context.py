"""An edit and its surrounding words, as token ids."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Postfix, Prefix

from altrans.text.alignment import Change, split_word_texts
from altrans.text.detokenization import detokenize_tokens

TokenIds = tuple[int, ...]
DraftEdit = tuple[str, Change]
"""A draft, and one change to it."""

_MAX_EDIT_WORDS = 8
_MAX_TOKENS = 40


class EditContext(NamedTuple):
    before: TokenIds
    old: TokenIds
    new: TokenIds
    after: TokenIds


def build_edit_context(tokenizer: Any, edit: DraftEdit, words_before: int, words_after: int) -> EditContext:
    """`old` and `new` hold only the tokens that differ, so either may be empty."""
    draft, change = edit
    words = split_word_texts(draft)
    left, right = words[: change.start][-words_before:], words[change.end :][:words_after]
    texts = [
        detokenize_tokens([*left, *side[:_MAX_EDIT_WORDS], *right])[0] for side in (change.old, change.new)
    ]
    old, new = map(tuple, tokenizer(texts, add_special_tokens=False)["input_ids"])
    prefix_length = Prefix.similarity(old, new)
    suffix_length = Postfix.similarity(old[prefix_length:], new[prefix_length:])
    return EditContext(
        old[:prefix_length][-_MAX_TOKENS:],
        old[prefix_length : len(old) - suffix_length][:_MAX_TOKENS],
        new[prefix_length : len(new) - suffix_length][:_MAX_TOKENS],
        old[len(old) - suffix_length :][:_MAX_TOKENS],
    )


def pad_token_ids(
    sequences: Sequence[Sequence[int]], padding_id: int
) -> NDArray[np.int64]:  # [sequences, tokens]
    padded = np.full((len(sequences), max(map(len, sequences))), padding_id, np.int64)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    return padded
