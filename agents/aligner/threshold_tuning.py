"""Selects, on held-out captions, an aligner's threshold and the word categories that it may replace."""

import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from altrans.data.corruption.captions import CaptionCorrupter, CaptionCorruption
from altrans.data.corruption.operations import apply_corruptions
from altrans.data.records import Record
from altrans.data.visual_words import VisualCategory
from altrans.models.aligner.network import Aligner
from altrans.models.aligner.spec import AlignerSpec
from altrans.models.aligner.visual_edits import build_aligner_input
from altrans.models.vision.source import ImageSource
from altrans.text.alignment import split_word_texts

_CATEGORIES = get_args(VisualCategory)
_MIN_THRESHOLD = 0.5
_MIN_CAPTIONS = 100
_MIN_CORRUPTIONS_PER_CATEGORY = 20
"""With fewer examples than these, the threshold or the category is left unchanged."""

_MIN_Z_SCORE = 2.0
_BATCH_SIZE = 256


class _Mismatch(NamedTuple):
    word: str
    category: VisualCategory
    probability: float
    replacement: str


def tune_aligner_spec(
    aligner: Aligner,
    held_out: Sequence[Record],
    corrupter: CaptionCorrupter,
    image_source: ImageSource,
    false_alarm_rate: float,
) -> AlignerSpec:
    """A category is kept only if its words are restored more often with their own images than with shuffled ones."""
    spec, rng = aligner.spec, random.Random(0)
    records = [record for record in held_out if record.picture]
    paths = [record.picture for record in records if record.picture]
    on_correct = _predict_mismatches(aligner, [record.draft for record in records], paths, image_source)

    texts, corrupted_paths, corruptions = [], [], []
    for record, path in zip(records * 2, paths * 2, strict=True):
        if corruption := corrupter.sample_corruption(record, rng):
            texts.append(apply_corruptions(record.draft, [corruption.corruption]))
            corrupted_paths.append(path)
            corruptions.append(corruption)
    on_corrupted = _predict_mismatches(aligner, texts, corrupted_paths, image_source)
    on_shuffled = _predict_mismatches(aligner, texts, rng.sample(corrupted_paths, len(texts)), image_source)

    def select_threshold(categories: Sequence[VisualCategory]) -> tuple[float, np.ndarray]:
        scores = np.array(
            [max((m.probability for m in row if m.category in categories), default=0.0) for row in on_correct]
        )
        if len(scores) < _MIN_CAPTIONS:
            return spec.threshold, scores
        return max(float(np.quantile(scores, 1 - false_alarm_rate)), _MIN_THRESHOLD), scores

    def is_significant(category: VisualCategory) -> bool:
        """McNemar's test."""
        threshold, _ = select_threshold(_CATEGORIES)
        paired = _check_restored(corruptions, on_corrupted, category, threshold)
        shuffled = _check_restored(corruptions, on_shuffled, category, threshold)
        if len(paired) < _MIN_CORRUPTIONS_PER_CATEGORY:
            return category in spec.kinds
        return bool(paired.sum() - shuffled.sum() > _MIN_Z_SCORE * math.sqrt((paired != shuffled).sum()))

    categories = tuple(filter(is_significant, _CATEGORIES))
    threshold, scores = select_threshold(categories)
    metrics = {}
    if records:
        metrics = {"captions": float(len(scores)), "false_alarms": float(100 * np.mean(scores >= threshold))}
    for category in categories:
        for name, mismatches in (("restored", on_corrupted), ("restored_shuffled", on_shuffled)):
            if len(is_restored := _check_restored(corruptions, mismatches, category, threshold)):
                metrics[f"{name}/{category}"] = float(100 * is_restored.mean())
    return spec.model_copy(update={"threshold": threshold, "kinds": categories, "held_out": metrics})


def _check_restored(
    corruptions: list[CaptionCorruption], mismatches: list[list[_Mismatch]], category: str, threshold: float
) -> np.ndarray:
    """For each corruption in `category`, whether the aligner restores the correct word."""
    return np.array(
        [
            (corruption.corrupted_word, corruption.correct_word)
            in {(m.word, m.replacement) for m in row if m.probability >= threshold}
            for corruption, row in zip(corruptions, mismatches, strict=True)
            if corruption.kind == category
        ]
    )


def _predict_mismatches(
    aligner: Aligner, texts: Sequence[str], paths: Sequence[Path], image_source: ImageSource
) -> list[list[_Mismatch]]:
    """For each caption's visual words, in every category."""
    spec = aligner.spec.model_copy(update={"kinds": _CATEGORIES})
    lexicon, forms = spec.lexicon, list(spec.lexicon.visual_words)
    mismatches: list[list[_Mismatch]] = [[] for _ in texts]
    for start in range(0, len(texts), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        inputs = build_aligner_input(
            spec, list(map(split_word_texts, texts[batch])), image_source(paths[batch])
        )
        output = aligner.predict_arrays(inputs)
        for index, position in enumerate(inputs.places):
            word = lexicon.entries[inputs.words[position]].form
            probability, replacement = output.error_probabilities[index], forms[output.candidates[index, 0]]
            mismatch = _Mismatch(word, lexicon.visual_words[word].category, float(probability), replacement)
            mismatches[start + inputs.rows[position]].append(mismatch)
    return mismatches
