"""How informative each judge is: the best F0.5 of a policy's candidate edits after cross-fitted reweighting.

    python benchmarks/reweighting.py POLICY data/fce/json/fce.dev.json

The policy must not have been trained on the data.
"""

import argparse
import json
from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import cross_val_predict

from altrans.agents.policy import Policy
from altrans.agents.reward_fitting.calibration import (
    build_design_matrix,
    compute_log_odds,
    create_regression,
    extract_human_edits,
)
from altrans.agents.reward_fitting.edit_candidates import EditProposal, propose_edits
from altrans.data.corpus import read_records
from altrans.data.sources import parse_source
from altrans.evaluation.scores import compute_f_half
from altrans.models.manifest import find_policy
from altrans.rewards.fluency import CausalLanguageJudge, MaskedLanguageJudge, compute_features
from altrans.rewards.verifier import VerifierJudge


def compute_best_f_half(proposals: Sequence[EditProposal], scores: np.ndarray, gold_count: int) -> float:
    """The maximum F0.5 over all thresholds on `scores`, for one pass."""
    hits = np.array([proposal.is_correct for proposal in proposals])[np.argsort(-scores)].cumsum()
    return round(
        100 * float(compute_f_half(hits, np.arange(1, len(hits) + 1) - hits, gold_count - hits).max()), 1
    )


def reweight_proposals(proposals: Sequence[EditProposal], features: np.ndarray) -> np.ndarray:
    columns = build_design_matrix([proposal.change for proposal in proposals], features)
    labels = [proposal.is_correct for proposal in proposals]
    columns = np.column_stack([compute_log_odds(proposals), columns])
    return cross_val_predict(create_regression(), columns, labels, method="decision_function")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("policy")
    parser.add_argument("data")
    parser.add_argument("--verifier", help="Also reweight by this file from `altrans verifier`.")
    arguments = parser.parse_args()
    records = [record for record in read_records(parse_source(arguments.data)) if record.corrections]
    proposals = propose_edits(Policy.from_directory(find_policy(arguments.policy)), records)
    edits, gold_edits = [proposal.edit for proposal in proposals], extract_human_edits(records)
    features = {
        judge.name: compute_features(judge().compute_log_probs(edits))
        for judge in (MaskedLanguageJudge, CausalLanguageJudge)
    }
    if arguments.verifier:
        features["verifier"] = np.array(VerifierJudge(arguments.verifier).compute_log_odds(edits))[:, None]
    feature_sets = {"kind": np.empty((len(edits), 0)), **features, "all": np.hstack(list(features.values()))}
    scores = {"nothing": compute_log_odds(proposals)} | {
        name: reweight_proposals(proposals, values) for name, values in feature_sets.items()
    }
    f_halves = {
        name: compute_best_f_half(proposals, values, len(gold_edits)) for name, values in scores.items()
    }
    print(json.dumps({"proposals": len(proposals), "f_half_reweighted_by": f_halves}))


if __name__ == "__main__":
    main()
