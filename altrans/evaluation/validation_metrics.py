"""The validation metric of training: edits matched word by word, without spaCy.

It correlates with ERRANT's F0.5, but is not equal to it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from altrans.data.records import Record
from altrans.evaluation.scores import compute_edit_metrics
from altrans.text.alignment import align_edits

THRESHOLDS = tuple(n / 20 for n in range(19, 2, -1))
_EARLY_STOP_DROP = 0.03


@dataclass(frozen=True)
class ValidationResult:
    """A policy's output on the held-out drafts at one threshold."""

    threshold: float
    revisions: list[str]
    counts: NDArray[np.int64]  # [sentences, (tp, fp, fn)]; zeros for a sentence with no reference

    @property
    def metrics(self) -> dict[str, float]:
        """In percent."""
        return {name: 100 * value for name, value in compute_edit_metrics(*self.counts.sum(0)).items()}


def count_edit_matches(record: Record, revision: str) -> tuple[int, int, int]:
    """True positives, false positives and false negatives against the best-matching annotator."""
    proposed = _extract_edit_keys(record.draft, revision)
    gold = [_extract_edit_keys(record.draft, correction) for correction in record.corrections]
    counts = [(len(proposed & edits), len(proposed - edits), len(edits - proposed)) for edits in gold]
    return max(counts, key=lambda count: (count[0], -count[2]), default=(0, 0, 0))


def _extract_edit_keys(draft: str, revision: str) -> set[tuple[int, int, tuple[str, ...]]]:
    return {change.key for change in align_edits(draft, revision)}


def evaluate_threshold(
    records: Sequence[Record], correct: Callable[[float], list[str]], threshold: float
) -> ValidationResult:
    """`correct` revises the records' drafts at a given threshold."""
    revisions = correct(threshold)
    counts = [
        count_edit_matches(record, revision) for record, revision in zip(records, revisions, strict=True)
    ]
    return ValidationResult(threshold, revisions, np.array(counts).reshape(-1, 3))


def tune_threshold(records: Sequence[Record], correct: Callable[[float], list[str]]) -> ValidationResult:
    """The threshold with the best F0.5, smoothed over adjacent thresholds to reduce noise."""
    results: list[ValidationResult] = []
    scores: list[float] = []
    for threshold in THRESHOLDS:
        results.append(evaluate_threshold(records, correct, threshold))
        scores.append(results[-1].metrics["f_half"] / 100)
        if scores[-1] < max(scores) - _EARLY_STOP_DROP:
            break  # Lower thresholds need more passes, and score worse still.
    smoothed = np.convolve(np.pad(scores, 1, mode="edge"), [1, 2, 1], mode="valid")
    tied = np.flatnonzero(smoothed >= smoothed.max() - 1e-9)
    return results[tied[len(tied) // 2]]
