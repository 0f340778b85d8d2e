"""Conversion between the policy's slots and the aligner's words, for both torch and ONNX Runtime."""

import copy
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from altrans.models.aligner.spec import AlignerSpec
from altrans.text.decoding import Prediction
from altrans.text.features import Batch, FloatArray, IntArray
from altrans.text.tokenization import normalize_quotes
from altrans.text.word_lists import parse_word_set

_EXCLUDING_WORDS = parse_word_set("no not never neither nor cannot without instead")
_EXCLUSION_SCOPE = 4
_NON_PRESENT_MARKERS = parse_word_set(
    "every always usually often sometimes yesterday tomorrow ago will 'll would wish if"
)


class AlignerInput(NamedTuple):
    """The field names are the input names of exported ONNX models."""

    pictures: Any  # [sentences, regions, width]
    words: Any  # [words]: the lexicon ids of the concatenated sentences
    rows: Any  # [words]: each word's sentence index
    places: Any  # [targets]: the indices of the words to classify


class AlignerOutput(NamedTuple):
    error_probabilities: FloatArray  # [targets]: the probability that the image contradicts the word
    candidates: IntArray  # [targets, candidates]: indices of visual words to substitute, best first
    candidate_probabilities: FloatArray  # [targets, candidates]: conditional on an error
    attention: FloatArray  # [targets, regions - 1]: each region's support for the word; a row sums to 1


def build_aligner_input(
    spec: AlignerSpec, sentences: Sequence[Sequence[str]], images: FloatArray
) -> AlignerInput:
    """Target every word that the aligner may replace. An all-zero row of `images` stands for no image."""
    words = np.array([n for sentence in sentences for n in spec.lexicon.encode_words(sentence)], np.int64)
    rows = np.repeat(np.arange(len(sentences)), [len(sentence) for sentence in sentences])
    is_descriptive = np.array(
        [flag for sentence in sentences for flag in _find_descriptive_words(sentence)], bool
    )
    has_image = np.isin(rows, np.flatnonzero(images.any((1, 2))))
    is_target = is_descriptive & has_image & np.isin(words, spec.replaceable_ids)
    return AlignerInput(images, words, rows, np.flatnonzero(is_target))


def _find_descriptive_words(sentence: Sequence[str]) -> list[bool]:
    """Whether each word may describe the image. Captions always do, so this cannot be learned from them."""
    words = [normalize_quotes(word).lower() for word in sentence]
    if not _NON_PRESENT_MARKERS.isdisjoint(words):
        return [False] * len(words)
    excludes = [word in _EXCLUDING_WORDS or word.endswith("n't") for word in words]
    return [not any(excludes[max(index - _EXCLUSION_SCOPE, 0) : index]) for index in range(len(words))]


class VisualEditAdapter:
    def __init__(self, spec: AlignerSpec, tokenizer: Tokenizer) -> None:
        self._spec = spec
        self._decode_word = lru_cache(maxsize=100_000)(lambda *token_ids: tokenizer.decode(token_ids).strip())

    def build_input(self, batch: Batch) -> AlignerInput | None:
        """One word for each slot of a NumPy batch. None if there is no target."""
        if not batch.images.size:
            return None
        token_ids = batch.token_ids.tolist()
        sentences: list[list[str]] = [[] for _ in token_ids]
        for row, (first, last) in zip(batch.window_indices.tolist(), batch.spans.tolist(), strict=True):
            sentences[row].append(self._decode_word(*token_ids[row][first : last + 1]))
        inputs = build_aligner_input(self._spec, sentences, batch.images)
        return inputs if len(inputs.places) else None

    def merge_visual_edits(
        self,
        prediction: Prediction,
        batch: Batch,
        run_aligner: Callable[[AlignerInput], AlignerOutput],
        first_action: int,
    ) -> Prediction:
        """Replace the words that the image contradicts. Other edits of those words are left to the next pass."""
        if (inputs := self.build_input(batch)) is None:
            return prediction
        mismatch, candidates, conditional, _ = run_aligner(inputs)
        error, actions, probabilities = copy.deepcopy(prediction)
        error[inputs.places] += mismatch * (1 - error[inputs.places])
        is_replaced = mismatch >= self._spec.threshold
        actions[inputs.places[is_replaced]] = candidates[is_replaced] + first_action
        # Synonyms divide the conditional probability, so the best candidate gets the whole error probability.
        conditional = np.concatenate([np.ones_like(conditional[:, :1]), conditional[:, 1:]], 1)
        probabilities[inputs.places[is_replaced]] = (mismatch[:, None] * conditional)[is_replaced]
        return Prediction(error, actions, probabilities)
