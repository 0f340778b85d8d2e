"""Ranking a policy's edits by the optimum of KL-regularized RL, π₀·exp(R/β)."""

import numpy as np
from numpy.typing import NDArray

from altrans.cluster.analysis.scored_edits import ScoredEdits
from altrans.cluster.runs.results import Results
from altrans.evaluation.scores import compute_f_half
from altrans.text.alignment import align_edits

_MIN_KEEP_PROBABILITY = 1e-4
_MIN_KL_WEIGHT = 1e-3
"""Avoids division by 0. At this value the ranking is already almost by reward alone."""


class Reweighting:
    def __init__(self, scored_edits: ScoredEdits, results: Results) -> None:
        edits = scored_edits.edits
        self._probabilities = np.array([edit.probability for edit in edits])
        self._slots = np.unique([(edit.sentence, edit.slot) for edit in edits], axis=0, return_inverse=True)[
            1
        ]
        self._rows = np.searchsorted(scored_edits.sentences, [edit.sentence for edit in edits])
        self.is_correct = np.array([edit.is_correct is True for edit in edits])
        self.is_incorrect = np.array([edit.is_correct is False for edit in edits])
        pairs = [(results.drafts[index], results.corrections[index]) for index in scored_edits.sentences]
        self._gold_counts = np.array(
            [len(align_edits(draft, gold[0])) if gold else 0 for draft, gold in pairs]
        )

    def compute_log_odds(self, rewards: NDArray[np.float64], kl_weight: float) -> NDArray[np.float64]:
        """The log-odds of each edit against keeping its slot, whose reward is 0."""
        keep = np.maximum(1 - np.bincount(self._slots, self._probabilities), _MIN_KEEP_PROBABILITY)
        return np.log(self._probabilities / keep[self._slots]) + rewards / max(kl_weight, _MIN_KL_WEIGHT)

    def compute_edit_counts(self, log_odds: NDArray[np.float64]) -> NDArray[np.int64]:
        """[sentences, (tp, fp, fn)] for each slot's best edit, with the ranking cut where F0.5 peaks."""
        order = np.argsort(-log_odds, kind="stable")
        order = order[np.sort(np.unique(self._slots[order], return_index=True)[1])]
        tp, fp = np.cumsum(self.is_correct[order]), np.cumsum(self.is_incorrect[order])
        applied = order[
            : 1 + int(compute_f_half(tp, fp, np.maximum(self._gold_counts.sum() - tp, 0)).argmax())
        ]
        tp, fp = (
            np.bincount(self._rows[applied[mask[applied]]], minlength=len(self._gold_counts))
            for mask in (self.is_correct, self.is_incorrect)
        )
        return np.stack([tp, fp, np.maximum(self._gold_counts - tp, 0)], axis=1)
