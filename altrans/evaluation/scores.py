"""Metrics from counts of true positives, false positives and false negatives. NumPy only."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


def compute_precision(tp: ArrayLike, fp: ArrayLike) -> NDArray[np.float64]:
    """In [0, 1]. As in ERRANT, it is 1 if no edit is proposed."""
    return _divide_or_one(tp, np.add(tp, fp))


def compute_recall(tp: ArrayLike, fn: ArrayLike) -> NDArray[np.float64]:
    """In [0, 1], and 1 if there is no gold edit."""
    return _divide_or_one(tp, np.add(tp, fn))


def compute_f_half(tp: ArrayLike, fp: ArrayLike, fn: ArrayLike) -> NDArray[np.float64]:
    """F0.5 in [0, 1], elementwise; scalars give a scalar. It is 1 if all three counts are 0."""
    weighted_tp = 1.25 * np.asarray(tp)
    return _divide_or_one(weighted_tp, weighted_tp + np.asarray(fp) + 0.25 * np.asarray(fn))


def compute_edit_metrics(tp: int, fp: int, fn: int) -> dict[str, float]:
    return {
        "precision": float(compute_precision(tp, fp)),
        "recall": float(compute_recall(tp, fn)),
        "f_half": float(compute_f_half(tp, fp, fn)),
    }


class ConfidenceInterval(NamedTuple):
    """A difference in F0.5, on a scale of 0 to 1, and its 95% interval."""

    difference: float
    low: float
    high: float

    def format_points(self) -> str:
        """In percentage points, as in `+1.2 (-0.3 to +2.6)`."""
        return "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * value for value in self))


def compute_paired_interval(
    counts_a: ArrayLike,  # [sentences, (tp, fp, fn)]
    counts_b: ArrayLike,  # the same sentences
    *,
    resample_count: int = 2000,
    seed: int = 0,
) -> ConfidenceInterval:
    """A's F0.5 minus B's, with a percentile bootstrap that resamples the same sentences for both."""
    paired = np.stack([counts_a, counts_b], axis=1).astype(np.float64)  # [sentences, 2, 3]
    if paired.shape[1:] != (2, 3) or not len(paired):
        raise ValueError(f"expected tp, fp and fn for each sentence, got shape {np.shape(counts_a)}")
    rng, size = np.random.default_rng(seed), len(paired)
    rows = paired.reshape(size, 6)
    resamples = (np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(resample_count))
    totals = np.array([multiplicities @ rows for multiplicities in resamples]).reshape(resample_count, 2, 3)
    low, high = np.percentile(_compute_difference(totals), [2.5, 97.5])
    return ConfidenceInterval(float(_compute_difference(paired.sum(axis=0))), float(low), float(high))


def _compute_difference(totals: NDArray[np.float64]) -> NDArray[np.float64]:  # [..., 2, 3] -> [...]
    scores = compute_f_half(*np.moveaxis(totals, -1, 0))
    return scores[..., 0] - scores[..., 1]


def _divide_or_one(numerator: ArrayLike, denominator: ArrayLike) -> Any:
    """Scalars give a scalar, and arrays an array."""
    divisor = np.asarray(denominator)
    return np.divide(np.asarray(numerator), divisor, out=np.ones(divisor.shape), where=divisor != 0)[()]
