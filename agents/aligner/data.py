"""Encodes and batches captions for the aligner's training."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from altrans.data.corruption.captions import is_standalone_word
from altrans.data.corruption.operations import TaggedSentence
from altrans.data.records import Record
from altrans.models.aligner.lexicon import Lexicon
from altrans.models.vision.caption_words import get_content_lemma, is_word_substitution
from altrans.text.alignment import align_words

_COMPOUND_WEIGHT = 0.3
"""The corruption weight of a word in a compound, such as "train" in "train station". A standalone word has 1."""


class EncodedCaption(NamedTuple):
    words: np.ndarray
    is_content: np.ndarray
    corruption_weights: np.ndarray
    """The weight of each visual word's corruptions in the loss; 0 where it is used as a verb."""


class CaptionBatch(NamedTuple):
    """The concatenated captions of several images."""

    words: Tensor
    is_content: Tensor
    corruption_weights: Tensor
    caption_indices: Tensor  # [words]
    image_indices: Tensor  # [captions]


def group_captions_by_image(records: Iterable[Record]) -> dict[Path, list[str]]:
    """A record's captions are its corrections, or its draft if it has none."""
    captions: dict[Path, list[str]] = defaultdict(list)
    for record in records:
        if record.picture:
            captions[record.picture] += record.corrections or (record.draft,)
    return dict(captions)


def find_substituted_words(records: Iterable[Record]) -> set[str]:
    """The content words that corrections substitute for one another in records with an image."""
    return {
        word.lower()
        for record in records
        if record.picture
        for correction in record.corrections
        for change in align_words(record.draft, correction)
        if is_word_substitution(change) and all(map(get_content_lemma, change.old + change.new))
        for word in change.old + change.new
    }


def encode_caption(text: str, lexicon: Lexicon) -> EncodedCaption:
    sentence = TaggedSentence(text)
    words = sentence.lower[: len(sentence.words)]
    weights = np.zeros(len(words), np.float32)
    for index, word in enumerate(words):
        if (entry := lexicon.visual_words.get(word)) and sentence.tags[index] != "verb":
            weights[index] = 1 if is_standalone_word(sentence, index, entry) else _COMPOUND_WEIGHT
    is_content = [word in lexicon.ids and bool(get_content_lemma(word)) for word in words]
    return EncodedCaption(
        np.array(lexicon.encode_words(words), np.int64), np.array(is_content, bool), weights
    )


def collate_captions(
    captions_by_image: Sequence[Sequence[EncodedCaption]], device: torch.device
) -> CaptionBatch:
    captions = [caption for group in captions_by_image for caption in group]
    arrays = (
        *map(np.concatenate, zip(*captions, strict=True)),
        np.repeat(np.arange(len(captions)), [len(caption.words) for caption in captions]),
        np.repeat(np.arange(len(captions_by_image)), [len(group) for group in captions_by_image]),
    )
    return CaptionBatch(*(torch.as_tensor(array, device=device) for array in arrays))
