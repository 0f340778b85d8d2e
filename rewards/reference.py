"""A grammar judge that compares revisions with the corpus's reference corrections."""

from collections.abc import Sequence

from rapidfuzz.distance import OSA

from altrans.rewards.judge import Revision
from altrans.text.alignment import split_word_texts

_MAX_SCORE = 12.0


class ReferenceJudge:
    """The decrease in word edit distance to the nearest reference; 0 without references. In [-12, 12]."""

    terms = "commercial"  # It uses only the run's data, whose license is recorded separately.

    def __call__(self, revisions: Sequence[Revision]) -> list[float]:
        return [max(-_MAX_SCORE, min(_compute_gain(revision), _MAX_SCORE)) for revision in revisions]


def _compute_gain(revision: Revision) -> float:
    corrections = [split_word_texts(correction) for correction in revision.record.corrections]
    before, after = (
        min((OSA.distance(split_word_texts(text), correction) for correction in corrections), default=0)
        for text in (revision.draft, revision.text)
    )
    return before - after
