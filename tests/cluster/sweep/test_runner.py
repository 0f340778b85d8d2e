"""Sweeps on a real Ray, which is told that the node has two GPUs."""

import json
import os
import shutil
import signal
import threading
import time
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from tiny_models import REFERENCE_ONLY_REWARDS

from altrans.cluster.config import load_config
from altrans.cluster.ray_runtime import connect_to_ray
from altrans.cluster.runs.checkpoints import read_latest_checkpoint
from altrans.cluster.runs.results import Results
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.sweep.directory import TrialDirectory
from altrans.cluster.train.launch import run_training
from altrans.errors import AltransError, StopReason

pytestmark = pytest.mark.slow

RL_OVERRIDES = [
    *("rewards.grammar.judges.masked_lm.weight=0", "rewards.coherence.weight=0"),
    "rewards.short.judges.short.class=tiny_models.BrevityJudge",
    "rewards.short.judges.short.preference=false",
    *("rl.epochs=30", "rl.workers=1", "rl.evaluations=1", "rl.kl_weight=0"),
    *("rl.learning_rate=0.005", "rl.least_probability=0", "warm_start.loss.label_smoothing=0.2"),
]


@pytest.fixture(scope="module", autouse=True)
def _ray_cluster():
    with patch.dict(os.environ, RAY_OVERRIDE_RESOURCES='{"GPU": 2}'), connect_to_ray(2):
        yield


def read_statuses(sweep):
    return {path.parent.name: path.read_text() for path in sweep.glob("trials/*/ending.txt")}


@pytest.fixture(scope="module")
def sweep(run_cli, recipe, tmp_path_factory):
    """Setting 1 rewards deletion so heavily that it diverges. Setting 2 disables that judge."""
    directory = tmp_path_factory.mktemp("sweep")
    options = {"directory": str(directory.parent)}
    device_judge = json.dumps(
        {"class": "recording_judge.DeviceJudge", "preference": False, "options": options}
    )
    overrides = [*RL_OVERRIDES, f"rewards.short.judges.device={device_judge}", "rewards.short.weight=30,0"]
    run_cli("sweep", recipe, *overrides, "--out", directory)
    return directory


def test_trials_are_ranked_by_quality_and_not_by_reward(sweep):
    assert read_statuses(sweep) == {"1-seed0": StopReason.REWARD_HACKING, "2-seed0": "finished"}
    best = load_config(sweep / "best.yaml")
    assert best.rewards.root["short"].weight == 0
    assert best.warm_start.epochs == 10
    assert load_config(sweep / "trials" / "1-seed0" / "config.yaml").parent == str(sweep / "warm_start")
    assert "F0.5 over short" in (sweep / "report.html").read_text()
    assert (sweep / "policy" / "policy.json").exists()


def test_trial_driver_sees_only_the_gpu_that_it_reserved(sweep):
    assert {"0", "1"} & set((sweep.parent / "visible_devices.txt").read_text().splitlines())


def test_shared_start_evaluation_equals_that_of_standalone_run(sweep, tmp_path):
    weighted, unweighted = (
        Results.read_json(sweep / "trials" / name / "results.json").evaluations[0]
        for name in ("1-seed0", "2-seed0")
    )
    assert weighted.metrics["reward/short"] > 10
    assert unweighted.metrics["reward/short"] == 0
    stop_before_rl = patch("altrans.cluster.train.trainer.connect_to_ray", side_effect=KeyboardInterrupt)
    with stop_before_rl, pytest.raises(KeyboardInterrupt):
        run_training(load_config(sweep / "trials" / "1-seed0" / "config.yaml"), tmp_path)
    [standalone] = Results.read_json(tmp_path / "results.json").evaluations
    assert weighted.revisions == standalone.revisions
    assert weighted.metrics == pytest.approx(standalone.metrics)


def test_report_measures_term_that_best_setting_disabled(sweep):
    assert (sweep / "quality.png").read_bytes().startswith(b"\x89PNG")
    assert "Trade-off: short against grammar" in (sweep / "report.html").read_text()
    assert json.loads((sweep / "terms.json").read_text())["settings"]["2"]["short"] > 0


def test_resume_repeats_no_finished_trial_and_rejects_another_grid(run_cli, sweep):
    output = run_cli("sweep", "--out", sweep, "--resume")
    assert "Running" not in output
    assert "against the best" in output
    with pytest.raises(AltransError, match=r"sweep\.grid\.rewards\.short\.weight was \[30, 0\]"):
        run_cli("sweep", "rewards.short.weight=1,2", "--out", sweep, "--resume")


def test_moved_sweep_continues_diverged_trial_after_its_limit_changes(run_cli, sweep, tmp_path):
    copy = shutil.copytree(sweep, tmp_path / "sweep")
    assert "Running 1 of 2" in run_cli("sweep", "divergence.max_f_half_drop=100", "--out", copy, "--resume")
    assert set(read_statuses(copy).values()) == {"finished"}


def test_compare_shows_differences_between_runs(run_cli, sweep):
    output = run_cli("compare", sweep / "trials" / "1-seed0", sweep / "trials" / "2-seed0")
    assert "rewards.short.weight: 30.0 -> 0.0" in output
    assert "The data is the same." in output
    assert "F0.5: +0.0 (+0.0 to +0.0)" in output


@pytest.fixture(scope="module")
def early_stopping_sweep(run_cli, recipe, tmp_path_factory):
    """Supervised trials, one at a time. The second setting's learning rate is too low."""
    directory = tmp_path_factory.mktemp("early_stopping")
    space = "warm_start.learning_rate=0.005,0.000001", "warm_start.loss.label_smoothing=0..0.1"
    search = "sweep.samples=1", "sweep.seeds=[3,4]", "sweep.early_stopping=true", "warm_start.evaluations=2"
    with patch("altrans.cluster.sweep.tune_runner.count_local_cpus", return_value=1):
        return directory, run_cli("sweep", recipe, *space, *search, "--out", directory)


def test_early_stopping_ends_poor_setting_and_runs_further_seeds_of_others(early_stopping_sweep):
    directory, output = early_stopping_sweep
    assert read_statuses(directory) == {
        "1-seed3": "finished",
        "1-seed4": "finished",
        "2-seed3": "stopped early",
    }
    stopped = directory / "trials" / "2-seed3"
    assert [item.is_intermediate for item in Results.read_json(stopped / "results.json").evaluations] == [
        True
    ]
    assert read_latest_checkpoint(stopped / "checkpoints").position["progress"] >= 0.5
    assert (stopped / "report.html").exists()
    assert "by seed" in output
    assert output.endswith("best.yaml seed=5\n")


def test_scheduler_of_resumed_sweep_counts_earlier_trials(early_stopping_sweep):
    from altrans.cluster.sweep.tune_runner import create_scheduler

    trial, earlier = (
        SimpleNamespace(trial_id="late"),
        TrialDirectory(early_stopping_sweep[0] / "trials" / "1-seed3"),
    )
    for directories, decision in ([], "CONTINUE"), ([earlier], "STOP"):
        scheduler = create_scheduler(directories)
        scheduler.on_trial_add(None, trial)
        assert scheduler.on_trial_result(None, trial, {"evaluation_count": 1, "score": 1.0}) == decision


def test_sweep_ranks_by_preference_without_corrections_and_shares_judge_scores(
    run_cli, sweep, pairs_file, tmp_path
):
    style = {"class": "recording_judge.ProposingJudge", "options": {"source": "happy", "replacement": "glad"}}
    slow = {
        "class": "recording_judge.SlowJudge",
        "options": {"directory": str(tmp_path)},
        "preference": False,
    }
    config = {
        "from": str(sweep / "warm_start"),
        "data": [f"{pairs_file},kind=uncorrected"],
        "held_out": {"share": 0.3},
        "rl": {"epochs": 15, "workers": 1, "evaluations": 1, "learning_rate": 0.002},
        "rewards": REFERENCE_ONLY_REWARDS
        | {"style": {"judges": {"glad": style}}, "cost": {"judges": {"slow": slow}}},
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    directory = tmp_path / "sweep"
    output = run_cli("sweep", tmp_path / "config.yaml", "rewards.style.weight=0,1,2", "--out", directory)
    scores = json.loads((directory / "terms.json").read_text())["preference"]
    assert min(scores["2"], scores["3"]) > scores["1"] == 0
    assert load_config(directory / "best.yaml").rewards.root["style"].weight > 0
    assert "ranks first by preference" in output
    assert "Time in the judges" in (directory / "report.html").read_text()
    assert (directory / "metric.png").exists()
    # Held-out sentences are also scored by the sweep's driver, for the report.
    held_out = set(Results.read_json(directory / "trials" / "1-seed0" / "results.json").drafts)
    drafts = [line.partition("\t")[0] for line in pairs_file.read_text().splitlines()]
    calls = (tmp_path / "calls.txt").read_text().splitlines()
    training_calls = [
        call for call in calls if drafts[int(call.split()[0].rpartition(":")[2]) - 1] not in held_out
    ]
    assert len(training_calls) == len(set(training_calls)) > 50


def test_sigterm_saves_running_trials(run_cli, recipe, tmp_path):
    runs = [RunDirectory(tmp_path / "trials" / name) for name in ("1-seed0", "2-seed0")]
    has_returned = threading.Event()

    def terminate_once_training():
        while not has_returned.is_set():
            if all(run.metrics.exists() and run.read_metrics() for run in runs):
                os.kill(os.getpid(), signal.SIGTERM)
                return
            time.sleep(0.1)

    threading.Thread(target=terminate_once_training, daemon=True).start()
    try:
        output = run_cli(
            "sweep", recipe, "warm_start.epochs=5000", "warm_start.weight_decay=0,0.1", "--out", tmp_path
        )
    finally:
        has_returned.set()
    assert f"altrans sweep --out {tmp_path} --resume" in output
    assert read_statuses(tmp_path) == {}
    for run in runs:
        assert (
            read_latest_checkpoint(run.checkpoints).position["sentences"]
            >= run.read_metrics()[-1]["sentences"]
        )


@pytest.mark.parametrize(
    ("overrides", "concurrent_trials", "gpus_per_trial", "expected"),
    [
        ([], 2, None, 1),
        ([], 6, None, 0.3333),
        ([], 6, 0.5, 0.5),
        (["rl.gpus_per_worker=0.6"], 1, None, 0.4),
        (["rl.gpus_per_worker=1"], 1, None, 0),
    ],
)
def test_trial_reserves_its_fraction_of_the_gpus(overrides, concurrent_trials, gpus_per_trial, expected):
    from altrans.cluster.sweep.resources import build_trial_bundles

    driver, *workers = build_trial_bundles(load_config(None, overrides), concurrent_trials, gpus_per_trial)
    assert driver["GPU"] == expected
    assert len(workers) == 2


def test_trial_too_large_for_cluster_is_rejected_at_once(run_cli, recipe, tmp_path):
    with (
        patch("altrans.cluster.sweep.runner.check_resources"),
        patch("altrans.cluster.sweep.runner.get_cluster_address", return_value="the running cluster"),
        pytest.raises(AltransError, match="needs 3 CPUs and 0 GPUs, but the cluster has 2"),
    ):
        run_cli("sweep", recipe, "rl.epochs=1", "rl.workers=1,3", "--out", tmp_path / "sweep")
    assert not (tmp_path / "sweep").exists()
