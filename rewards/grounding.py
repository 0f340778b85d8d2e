"""The evidence that an image gives for each word of a caption, from an aligner or a word probe."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import torch

from altrans.models.aligner.lexicon import UNKNOWN_ID
from altrans.models.aligner.serialization import load_aligner
from altrans.models.aligner.visual_edits import build_aligner_input
from altrans.models.device import scale_batch_size, select_device
from altrans.models.picture_features import PictureFeatures
from altrans.models.vision.caption_words import get_content_lemma
from altrans.models.word_probe import WordProbe
from altrans.text.alignment import split_word_texts

WORD_BOUND = 3.0
_BATCH_SIZE = 128

WordSupport = dict[str | None, float]
"""Log-odds in [-WORD_BOUND, WORD_BOUND] by content lemma. Out-of-vocabulary words have no entry."""

Captions = Sequence[tuple[str, Path]]


class AlignerGrounding:
    def __init__(self, path: str | Path) -> None:
        aligner, config = load_aligner(path)
        self._device = select_device()
        self._aligner = aligner.to(self._device)
        self._features = PictureFeatures(config)
        self.image_readers = [self._features]
        self.terms = self._aligner.spec.license

    def __call__(self, captions: Captions) -> list[WordSupport]:
        batches = batched(captions, scale_batch_size(_BATCH_SIZE, self._device))
        return [row for batch in batches for row in self._score_batch(batch)]

    @torch.no_grad()
    def _score_batch(self, captions: Captions) -> list[WordSupport]:
        sentences = [split_word_texts(text) for text, _ in captions]
        inputs = build_aligner_input(
            self._aligner.spec, sentences, self._features([path for _, path in captions])
        )
        log_odds = self._aligner.compute_support(
            *(torch.as_tensor(x, device=self._device) for x in inputs[:3])
        )
        # A soft bound preserves the order of two strongly supported words.
        bounded = (WORD_BOUND * (log_odds / WORD_BOUND).tanh()).tolist()
        words = (word for sentence in sentences for word in sentence)
        supports: list[WordSupport] = [{} for _ in captions]
        for word, in_vocabulary, row, support in zip(
            words, inputs.words != UNKNOWN_ID, inputs.rows, bounded, strict=True
        ):
            if in_vocabulary and (lemma := get_content_lemma(word)):
                supports[row].setdefault(lemma, support)
        return supports


class ProbeGrounding:
    def __init__(self, path: str | Path) -> None:
        self._probe = WordProbe.load(path)
        self._columns = {word: column for column, word in enumerate(self._probe.words)}
        self.image_readers = [self._probe.features]
        self.terms = self._probe.terms

    def __call__(self, captions: Captions) -> list[WordSupport]:
        paths = list({path: None for _, path in captions})
        evidence = dict(
            zip(paths, self._probe.compute_log_odds(paths).clip(-WORD_BOUND, WORD_BOUND), strict=True)
        )
        return [self._lookup_words(text, evidence[path]) for text, path in captions]

    def _lookup_words(self, text: str, evidence: np.ndarray) -> WordSupport:
        lemmas = map(get_content_lemma, split_word_texts(text))
        return {lemma: float(evidence[self._columns[lemma]]) for lemma in lemmas if lemma in self._columns}
