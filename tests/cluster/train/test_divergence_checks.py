import pytest
from tiny_models import REFERENCE_ONLY_REWARDS, correct_texts

from altrans.agents.policy import Policy
from altrans.cluster.config import DivergenceConfig, load_config
from altrans.cluster.ray_runtime import connect_to_ray
from altrans.cluster.runs.checkpoints import read_latest_checkpoint
from altrans.cluster.runs.results import Evaluation, Results
from altrans.cluster.train.divergence_checks import KLMonitor, detect_divergence
from altrans.cluster.train.launch import run_training
from altrans.cluster.train.selection import is_new_best
from altrans.errors import AltransError, RunStoppedError, StopReason

UNSTABLE_RL = {"epochs": 60, "workers": 1, "evaluations": 6, "learning_rate": 0.005, "least_probability": 0}
DELETION_REWARDS = REFERENCE_ONLY_REWARDS | {
    "grammar": {"weight": 0},
    "short": {"judges": {"short": {"class": "tiny_models.BrevityJudge", "weight": 10, "preference": False}}},
}


def find_stop_index(kl_values, updates_per_report=1):
    monitor = KLMonitor(max_kl=1.0, update_count=100)
    for index, kl in enumerate(kl_values):
        if monitor.check_metrics({} if kl is None else {"kl": kl}, 100 + (index + 1) * updates_per_report):
            return index
    return None


@pytest.mark.parametrize("updates_per_report", [1, 50])
def test_isolated_kl_spikes_do_not_stop_run(updates_per_report):
    assert find_stop_index([900, 0.2, 0.1, 40, None, None, 0.3, 7, 0.9], updates_per_report) is None


def test_sustained_kl_stops_run():
    assert find_stop_index([2, 2, 2, 2, 0.5, 2, 2, 2, 2, 2, 2]) == 9
    assert find_stop_index([0.5, 2, 2, 2], updates_per_report=50) == 2


def check_outcomes(before, after, **limits):
    """Each letter is a sentence whose revision is correct (c), incorrect (i) or unchanged (u). Reward rises."""
    size, texts = len(before), {"c": "He goes.", "i": "He gone.", "u": "He go."}
    baseline, current = (
        Evaluation(
            phase=phase,
            label=phase,
            revisions=[texts[letter] for letter in letters],
            metrics={
                "reward": reward,
                "changed": size - letters.count("u"),
                "f_half": 100 * letters.count("c") / size,
            },
        )
        for phase, letters, reward in (("start", before, 0), ("rl", after, 1))
    )
    results = Results(
        fingerprint="", drafts=["He go."] * size, corrections=[("He goes.",)] * size, evaluations=[baseline]
    )
    return detect_divergence(results, current, DivergenceConfig(**limits))


@pytest.mark.parametrize(
    ("before", "after"), [("c", "u"), ("ccc", "iii"), ("c" * 7 + "i" * 5, "i" * 7 + "c" * 5)]
)
def test_insignificant_change_does_not_stop_run(before, after):
    assert check_outcomes(before, after) is None


@pytest.mark.parametrize(
    ("letter", "reason"), [("u", StopReason.POLICY_COLLAPSE), ("i", StopReason.REWARD_HACKING)]
)
def test_significant_change_stops_run_unless_limits_allow_it(letter, reason):
    assert check_outcomes("c" * 12, letter * 12).reason == reason
    assert check_outcomes("c" * 12, letter * 12, min_changed_ratio=0, max_f_half_drop=100) is None


def test_diverged_policy_is_not_selected_when_there_are_no_corrections():
    healthy, diverged = (
        Evaluation(phase="rl", label="RL", metrics={}, revisions=[], is_diverged=flag)
        for flag in (False, True)
    )
    results = Results(fingerprint="", drafts=[], corrections=[], evaluations=[healthy])
    assert is_new_best(healthy, results, load_config())
    assert not is_new_best(diverged, results, load_config())


@pytest.fixture(scope="module")
def ray_cluster():
    with connect_to_ray(2):
        yield


@pytest.fixture(scope="module")
def parent_options(recipe, tmp_path_factory):
    """Options for an RL-only run from a trained parent."""
    config = load_config(recipe, ["warm_start.loss.label_smoothing=0.2"])
    parent = run_training(config, tmp_path_factory.mktemp("parent"))
    return {"from": str(parent), "network": None, "warm_start": {"epochs": 0}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rl", "options", "reason", "looser_limits"),
    [
        (
            {"kl_weight": 0},
            {"episode": {"edit_cost": 50}, "rewards": REFERENCE_ONLY_REWARDS},
            StopReason.POLICY_COLLAPSE,
            ["divergence.min_changed_ratio=0", "divergence.max_f_half_drop=100"],
        ),
        (
            {"kl_weight": 0.01, "max_kl": 0.05, "evaluations": 1},
            {"rewards": DELETION_REWARDS, "divergence": {"max_f_half_drop": 100}},
            StopReason.KL_LIMIT,
            ["rl.max_kl=1000"],
        ),
        (
            {"kl_weight": 0},
            {"rewards": DELETION_REWARDS},
            StopReason.REWARD_HACKING,
            ["divergence.max_f_half_drop=100"],
        ),
    ],
    ids=["collapse", "kl", "reward_hacking"],
)
def test_diverged_run_saves_its_weights_and_resumes_with_looser_limit(
    ray_cluster, run_cli, recipe, parent_options, tmp_path, rl, options, reason, looser_limits
):
    with pytest.raises(RunStoppedError) as stop:
        run_training(load_config(recipe, [], {"rl": UNSTABLE_RL | rl, **parent_options, **options}), tmp_path)
    state, results = (
        read_latest_checkpoint(tmp_path / "checkpoints"),
        Results.read_json(tmp_path / "results.json"),
    )
    assert stop.value.reason == reason
    assert f"The latest weights are in checkpoint {state.number} in {tmp_path}" in str(stop.value)
    assert ("holds the starting policy" in str(stop.value)) == (results.best_evaluation.phase == "start")
    assert state.position["updates"] > 0
    assert not state.weights["detection.weight"].equal(state.reference["detection.weight"])
    assert results.evaluations[-1].is_diverged
    assert correct_texts(Policy.from_directory(tmp_path / "policy"), ["It is very good."]) == ["It is good."]
    assert (tmp_path / "report.html").exists()

    assert f"Resuming from checkpoint {state.number}" in run_cli(
        "train", *looser_limits, "--out", tmp_path, "--resume"
    )
    assert read_latest_checkpoint(tmp_path / "checkpoints").phases_done == ["rl"]


@pytest.mark.slow
def test_judge_failure_in_worker_saves_checkpoint(ray_cluster, recipe, parent_options, tmp_path):
    judge = {"class": "recording_judge.ExpiringJudge", "options": {"lifetime_s": 3}, "preference": False}
    options = {"rewards": REFERENCE_ONLY_REWARDS | {"flaky": {"judges": {"flaky": judge}}}, **parent_options}
    with pytest.raises(AltransError, match=r"service unavailable.*The latest weights are in checkpoint 1"):
        run_training(load_config(recipe, [], {"rl": UNSTABLE_RL | {"evaluations": 1}, **options}), tmp_path)
    state = read_latest_checkpoint(tmp_path / "checkpoints")
    assert state.position["updates"] > 0
    assert state.optimiser["state"]
