import numpy as np
import pytest

from altrans.evaluation.scores import (
    compute_f_half,
    compute_paired_interval,
    compute_precision,
    compute_recall,
)


def test_scores_match_hand_arithmetic():
    assert compute_precision(6, 2) == 0.75
    assert compute_recall(6, 18) == 0.25
    assert compute_f_half(6, 2, 18) == pytest.approx(1.25 * 0.75 * 0.25 / (0.25 * 0.75 + 0.25))
    assert isinstance(compute_f_half(6, 2, 18), float)


def test_empty_counts_follow_errant():
    assert compute_f_half([0, 0, 0], [0, 0, 3], [0, 5, 0]).tolist() == [1, 0, 0]
    assert compute_precision(0, 0) == 1


@pytest.fixture
def counts():
    return np.random.default_rng(1).poisson([0.5, 0.4, 1.5], size=(300, 3))


def test_paired_interval_detects_a_small_consistent_gain(counts):
    better = counts.copy()
    better[np.flatnonzero(counts[:, 1])[:8], 1] -= 1
    interval = compute_paired_interval(better, counts)
    assert interval.difference == pytest.approx(
        compute_f_half(*better.sum(0)) - compute_f_half(*counts.sum(0))
    )
    assert 0 < interval.low < interval.difference < interval.high


def test_interval_of_equal_systems_contains_zero(counts):
    assert compute_paired_interval(counts, counts) == (0, 0, 0)
    interval = compute_paired_interval(counts, counts[::-1])
    assert interval.low < 0 < interval.high
    assert interval == compute_paired_interval(counts, counts[::-1])


def test_counts_must_be_of_the_same_sentences(counts):
    with pytest.raises(ValueError, match="same shape"):
        compute_paired_interval(counts, counts[1:])
    with pytest.raises(ValueError, match="for each sentence"):
        compute_paired_interval([], [])
