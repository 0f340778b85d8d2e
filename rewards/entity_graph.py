"""The entity graph as a coherence judge."""

from collections.abc import Sequence

from altrans.rewards.judge import Revision
from altrans.text.entity_graph import OBJECT, Projection, compute_mean_out_degree

_SCALES: dict[Projection, float] = {"unweighted": 1, "weighted": 1, "syntactic": OBJECT**2}
_MAX_LOSS = 2.0
_MAX_GAIN = 0.1


class EntityGraphJudge:
    """The change in mean out-degree of the sentence and its neighbors, summed over the three projections.

    In [-2, 0.1]: a gain above the default `edit_cost` would reward copying nouns from the neighbors.
    """

    terms = "commercial"

    def __call__(self, revisions: Sequence[Revision]) -> list[float]:
        gains = (_compute_cohesion(r, r.text) - _compute_cohesion(r, r.draft) for r in revisions)
        return [max(-_MAX_LOSS, min(gain, _MAX_GAIN)) for gain in gains]


def _compute_cohesion(revision: Revision, sentence: str) -> float:
    passage = revision.record.before, sentence, revision.record.after
    return sum(compute_mean_out_degree(passage, projection) / scale for projection, scale in _SCALES.items())
