"""GLEU (Napoles et al. 2015, in its 2016 form without tuning), the metric of JFLEG."""

from collections import Counter
from collections.abc import Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray

from altrans.evaluation.tokens import Tokens

_ORDERS = (1, 2, 3, 4)
_SAMPLE_COUNT = 500


def compute_gleu(
    drafts: Sequence[Tokens], revisions: Sequence[Tokens], rewrites: Sequence[Sequence[Tokens]]
) -> float:
    """In [0, 1]: the mean corpus score over seeded samples of one reference for each sentence."""
    rngs = [Random(101 * index) for index in range(_SAMPLE_COUNT)]  # The official scorer's seeds.
    totals = np.zeros((_SAMPLE_COUNT, 2 + 2 * len(_ORDERS)))
    for draft, revision, references in zip(drafts, revisions, rewrites, strict=True):
        statistics = np.array([_compute_statistics(draft, revision, reference) for reference in references])
        totals += statistics[[int(rng.random() * len(references)) for rng in rngs]]
    return float(np.mean([_compute_corpus_score(total) for total in totals]))


def _compute_statistics(draft: Tokens, revision: Tokens, reference: Tokens) -> list[int]:
    """The revision's and the reference's lengths, then the precision's numerator and denominator for each order."""
    statistics = [len(revision), len(reference)]
    for order in _ORDERS:
        draft_ngrams, revision_ngrams, gold_ngrams = (
            _count_ngrams(tokens, order) for tokens in (draft, revision, reference)
        )
        penalty = sum(
            count for ngram, count in (revision_ngrams & draft_ngrams).items() if ngram not in gold_ngrams
        )
        statistics += [max((revision_ngrams & gold_ngrams).total() - penalty, 0), revision_ngrams.total()]
    return statistics


def _count_ngrams(tokens: Tokens, order: int) -> Counter[Tokens]:
    return Counter(tokens[start : start + order] for start in range(len(tokens) - order + 1))


def _compute_corpus_score(total: NDArray[np.float64]) -> float:
    if not total.all():
        return 0.0
    log_brevity = min(0, 1 - total[1] / total[0])
    return np.exp(log_brevity + np.log(total[2::2] / total[3::2]).mean())
