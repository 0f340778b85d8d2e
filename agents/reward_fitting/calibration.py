"""Calibrates a language-model judge to the edits that a corpus's annotators make.

For each edit type, a logistic regression predicts from a policy's log-odds and the judge's features whether the
annotator made the policy's edit. The annotators' edits and their reversals are added at a low weight, to cover
harmful edits that no policy proposes. The judge's score is what its features and the edit type add to the log-odds,
plus a constant that gives most human edits a positive reward.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from altrans.agents.reward_fitting.edit_candidates import EditProposal
from altrans.data.records import Record
from altrans.models.language.edit_context import DraftEdit
from altrans.rewards.calibration import CALIBRATION_TYPES, CoefficientTable, get_calibration_type
from altrans.rewards.fluency import FluencyJudge, compute_features
from altrans.text.alignment import Change, align_edits

_FEATURE_SCALE = 0.2
"""Brings the features near 1, so that one L2 penalty suits all coefficients."""

_HUMAN_EDIT_WEIGHT = 0.3
_POSITIVE_HUMAN_FRACTION = 0.87
_PROPOSED, _HUMAN, _REVERSED = range(3)


def extract_human_edits(records: Sequence[Record]) -> list[DraftEdit]:
    return [(r.draft, change) for r in records for change in align_edits(r.draft, r.corrections[0])]


def create_regression() -> LogisticRegression:
    return LogisticRegression(alpha=1 / 0.3, max_iter=1000)


def compute_log_odds(proposals: Sequence[EditProposal]) -> np.ndarray:
    probabilities = np.minimum([proposal.probability for proposal in proposals], 0.999)
    return np.log(probabilities / (1 - probabilities))


def build_design_matrix(changes: Sequence[Change], features: np.ndarray) -> np.ndarray:
    """The columns are a bias for each edit type, the features, and the features crossed with the edit type."""
    type_indices = [CALIBRATION_TYPES.index(get_calibration_type(change)) for change in changes]
    one_hot, scaled = np.eye(len(CALIBRATION_TYPES))[type_indices], features * _FEATURE_SCALE
    interactions = (one_hot[:, :, None] * scaled[:, None, :]).reshape(len(changes), -1)
    return np.column_stack([one_hot, scaled, interactions])


def fit_calibration_table(
    judge: FluencyJudge, proposals: Sequence[EditProposal], human_edits: Sequence[DraftEdit]
) -> CoefficientTable:
    edits = [*(proposal.edit for proposal in proposals), *human_edits]
    log_probs = judge.compute_log_probs(edits)
    reversals = [change._replace(old=change.new, new=change.old) for _, change in human_edits]
    features = compute_features(np.vstack([log_probs, log_probs[len(proposals) :, ::-1]]))
    design = build_design_matrix([*(change for _, change in edits), *reversals], features)
    group = np.repeat([_PROPOSED, _HUMAN, _REVERSED], [len(proposals), len(human_edits), len(reversals)])
    is_proposed = group == _PROPOSED
    prior, labels = np.zeros(len(group)), group == _HUMAN
    prior[is_proposed] = compute_log_odds(proposals)
    labels[is_proposed] = [proposal.is_correct for proposal in proposals]
    sample_weights = np.where(is_proposed, 1, _HUMAN_EDIT_WEIGHT)
    model = create_regression().fit(np.column_stack([prior, ~is_proposed, design]), labels, sample_weights)

    coefficients = model.coef_[0, 2:]
    offset = np.quantile(design[group == _HUMAN] @ coefficients, 1 - _POSITIVE_HUMAN_FRACTION)
    biases, slopes = np.split(coefficients, [len(CALIBRATION_TYPES)])
    shared, *per_type = slopes.reshape(-1, features.shape[1]) * _FEATURE_SCALE
    rows = np.column_stack([shared + np.array(per_type), biases - offset]).round(3).tolist()
    return dict(zip(CALIBRATION_TYPES, map(tuple, rows), strict=True))
