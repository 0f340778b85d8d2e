"""RL on a real Ray improves a policy from rewards alone, on text that has no corrections."""

import random
from itertools import product

import pytest
from tiny_models import REFERENCE_ONLY_REWARDS, correct_texts

from altrans.agents.policy import Policy
from altrans.cluster.config import load_config
from altrans.cluster.ray_runtime import connect_to_ray
from altrans.cluster.runs.results import Results
from altrans.cluster.train.launch import run_training

pytestmark = pytest.mark.slow

PLURAL_NOUNS = ["people", "friends", "children", "shoes"]
NOUNS = [*PLURAL_NOUNS, "house", "city", "book", "school"]
TRAINING_OPENINGS = ["I like", "We saw", "She knows", "They found", "He likes", "You know"]
HELD_OUT_OPENINGS = ["We like", "I saw", "She found", "They know"]


@pytest.fixture(scope="module", autouse=True)
def _ray_cluster():
    with connect_to_ray(2):
        yield


def write_pairs(path, openings, is_replaced, repeats=1):
    """Every draft has "this". Its correction has "these" if `is_replaced(noun)`."""
    rows = [
        f"{opening} this {noun}.\t{opening} {'these' if is_replaced(noun) else 'this'} {noun}.\n"
        for opening, noun, _ in product(openings, NOUNS, range(repeats))
    ]
    path.write_text("draft\tcorrection\n" + "".join(rows))
    return str(path)


def test_default_judges_teach_determiner_agreement(recipe, tmp_path):
    """The parent is trained on random labels, so only the judges can tell it which nouns take "these"."""
    rng = random.Random(0)
    noise = write_pairs(tmp_path / "noise.tsv", TRAINING_OPENINGS, lambda _: rng.random() < 0.3, repeats=16)
    valid = write_pairs(tmp_path / "valid.tsv", HELD_OUT_OPENINGS, PLURAL_NOUNS.__contains__)
    parent_options = {"data": [noise], "valid": [valid], "warm_start": {"epochs": 1, "unchanged_share": 1}}
    parent = run_training(load_config(recipe, options=parent_options), tmp_path / "parent")
    options = {
        "from": str(parent),
        "data": [f"{noise},kind=uncorrected"],
        "valid": [valid],
        "rl": {"epochs": 2, "workers": 1, "evaluations": 1, "learning_rate": 0.002, "kl_weight": 0.5},
        "divergence": {"min_changed_ratio": 0, "max_f_half_drop": 100},
    }
    metrics = {}
    for name, overrides in {"judges": [], "control": ["rl.shuffle_rewards=true"]}.items():
        run = run_training(load_config(None, overrides, options), tmp_path / name)
        start, end = Results.read_json(run / "results.json").evaluations
        metrics |= {"start": start.metrics, name: end.metrics}
    # Replacing every "this" would score 55.6.
    assert metrics["judges"]["f_half"] > 75 > max(metrics["start"]["f_half"], metrics["control"]["f_half"])
    assert metrics["judges"]["reward"] > 0.5 > max(metrics["start"]["reward"], metrics["control"]["reward"])


def test_improbable_edit_is_learned_from_judge_that_only_scores(
    run_cli, recipe, pairs_file, tmp_path, capsys
):
    """Only the epochs and the learning rate are set: a tiny random encoder needs more of both."""
    parent = run_training(load_config(recipe, ["actions.substitutes=[glad, sad, big]"]), tmp_path / "parent")
    policy = Policy.from_directory(parent / "policy")
    [prediction] = policy.create_decoder().predict_texts(["She was happy."], [None])
    assert prediction.error.max() < 0.01  # The probability of any edit at any word.
    judges = {
        name: {
            "class": "recording_judge.ReplacementJudge",
            "options": {"source": source, "replacement": "glad"},
        }
        for name, source in {"glad": "happy", "unused": "merry"}.items()
    }
    options = {
        "from": str(parent),
        "data": [f"{pairs_file},kind=uncorrected"],
        "valid": [write_style_test_pairs(tmp_path / "valid.tsv")],
        "rl": {"epochs": 40, "workers": 1, "learning_rate": 0.002},
        "rewards": REFERENCE_ONLY_REWARDS | {"style": {"judges": judges}},
    }
    run = run_training(load_config(None, [], options), tmp_path / "run")
    summary = capsys.readouterr().out.rpartition("Before and after")[2]
    revisions = correct_texts(
        Policy.from_directory(run / "policy"), ["She was very happy.", "She was very old."]
    )
    assert revisions == ["She was glad.", "She was old."]
    results = Results.read_json(run / "results.json")
    assert results.best_evaluation.metrics["precision"] == 100
    assert list(results.judge_warnings) == ["style.unused"]
    assert "Next: altrans export" not in summary
    for output in (summary, (run / "report.html").read_text(), run_cli("inspect", run)):
        assert "style.glad" in output
        assert "RL has learned nothing from the judge style.unused" in output


def write_style_test_pairs(path):
    """The corrections keep "happy", so the style edit would be a false positive."""
    pairs = product(["He", "She", "It"], ["happy", "good"])
    rows = [f"{subject} is very {word}!\t{subject} is {word}!\n" for subject, word in pairs]
    path.write_text("draft\tcorrection\n" + "".join(rows))
    return str(path)
