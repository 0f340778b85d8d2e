import shutil
import subprocess
import sys

import numpy as np
import pytest

from altrans.cluster.analysis.reweighting import Reweighting
from altrans.cluster.analysis.scored_edits import SampledEdit, ScoredEdits
from altrans.cluster.config import load_config
from altrans.cluster.runs.results import Results
from altrans.cluster.train.launch import run_training
from altrans.errors import AltransError

OVERRIDES = [
    *("rewards.grammar.judges.masked_lm.weight=0", "rewards.coherence.weight=0"),
    "rewards.short.judges.short.class=tiny_models.BrevityJudge",
    *("warm_start.epochs=3", "warm_start.loss.label_smoothing=0.5"),
]


def get_section(output, title):
    return output.partition(f"\n{title}\n")[2].partition("\n\n")[0]


def get_first_reward(output, title):
    return float(get_section(output, title).split()[0])


@pytest.fixture(scope="module")
def run(recipe, tmp_path_factory):
    """An undertrained run, whose policy also proposes incorrect edits."""
    return run_training(load_config(recipe, OVERRIDES), tmp_path_factory.mktemp("inspected"))


@pytest.fixture(scope="module")
def first_output(run_cli, run):
    return run_cli("inspect", run)


@pytest.mark.slow
def test_highest_and_lowest_rewards_are_listed_for_each_judge(first_output):
    assert get_first_reward(first_output, "Highest reward from grammar.reference") == 1
    assert "[-very-]" in get_section(first_output, "Highest reward from grammar.reference").splitlines()[0]
    assert get_first_reward(first_output, "Lowest reward from grammar.reference") <= -1
    assert " correct " not in get_section(first_output, "Lowest reward from grammar.reference")
    assert "Highest reward from short.short" in first_output
    assert "leaves out the reference judge" in first_output


@pytest.mark.slow
def test_preview_reweights_cached_scores_without_torch(run, first_output):
    program = "import sys; sys.modules.update(torch=None, ray=None); import altrans.cli; altrans.cli.main()"
    output = subprocess.check_output(
        [sys.executable, "-c", program, "inspect", run, "rewards.short.weight=10"], text=True
    )
    old, new = (get_first_reward(text, "Highest reward from short.short") for text in (first_output, output))
    assert new == pytest.approx(10 * old)
    assert "these weights" in output


@pytest.mark.slow
def test_new_judge_is_added_to_cached_sample(run_cli, run, first_output, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    new_judge = "rewards.long.judges.long={class: tiny_models.BrevityJudge, options: {scale: -0.1}}"
    output = run_cli("inspect", copy, new_judge)
    expected = -get_first_reward(output, "Highest reward from short.short")
    assert get_first_reward(output, "Lowest reward from long.long") == expected
    assert "Scoring" in output
    assert "Scoring" not in run_cli("inspect", copy, new_judge) + run_cli("inspect", copy)


@pytest.mark.slow
def test_key_that_does_not_affect_ranking_is_rejected(run_cli, run):
    with pytest.raises(AltransError, match=r"rl\.learning_rate does not change"):
        run_cli("inspect", run, "rl.learning_rate=0.1")


def test_reweighting_matches_manual_calculation():
    """Two edits compete for the slot of "go", and an incorrect edit is in a sentence that needs none."""
    results = Results(
        fingerprint="", drafts=["He go.", "Hi."], corrections=[("He goes.",), ("Hi.",)], evaluations=[]
    )
    rows = [(0, "He went.", 2, 0.5, False), (0, "He goes.", 2, 0.25, True), (1, "Hi!", 2, 0.8, False)]
    edits = [SampledEdit(**dict(zip(SampledEdit.model_fields, row, strict=True))) for row in rows]
    reweighting = Reweighting(ScoredEdits(policy="", sentences=[0, 1], edits=edits, scores={}), results)
    unrewarded, rewarded = (reweighting.compute_log_odds(np.array([0, reward, 0]), 0.5) for reward in (0, 1))
    assert np.exp(rewarded) == pytest.approx([2, np.e**2, 4])
    assert reweighting.compute_edit_counts(unrewarded)[:, 0].sum() == 0
    assert reweighting.compute_edit_counts(rewarded).tolist() == [[1, 0, 0], [0, 0, 0]]
