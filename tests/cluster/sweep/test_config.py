"""Sweep configs, and the checks that precede Ray."""

import pytest
from rich.console import Console

from altrans.cluster.ray_runtime import pack_gpu_requests
from altrans.cluster.sweep.config import load_sweep
from altrans.cluster.sweep.directory import FINISHED, TrialDirectory
from altrans.cluster.sweep.runner import train_shared_warm_start
from altrans.cluster.train.run_data import load_run_corpus
from altrans.errors import AltransError


def test_grids_ranges_and_seeds_multiply():
    overrides = ["rl.kl_weight=0.5,1", "rewards.visual.weight=1..2", "sweep.samples=3", "sweep.seeds=[0,1]"]
    configs = [trial.config for trial in load_sweep(None, overrides, {}).build_trials()]
    assert (
        len({(config.rl.kl_weight, config.rewards.root["visual"].weight, config.seed) for config in configs})
        == 12
    )
    assert all(1 <= config.rewards.root["visual"].weight <= 2 for config in configs)


def test_empty_sweep_section_is_filled_by_overrides(tmp_path):
    (tmp_path / "sweep.yaml").write_text("sweep:")
    assert len(load_sweep(tmp_path / "sweep.yaml", ["rl.kl_weight=1,2"], {}).build_trials()) == 2


def test_sweep_without_supervised_phase_adds_no_actions():
    overrides = ["rl.kl_weight=1,2", "from=runs/mine"]
    assert load_sweep(None, overrides, {}).base.actions.max_new > 0
    assert load_sweep(None, [*overrides, "warm_start.epochs=0"], {}).base.actions.max_new == 0


def test_warm_start_is_not_shared_if_a_setting_has_no_later_phase():
    assert load_sweep(None, ["rl.epochs=1,2"], {}).has_shared_warm_start
    assert not load_sweep(None, ["rl.epochs=0,1"], {}).has_shared_warm_start


def test_trials_do_not_retrain_shared_aligner(tmp_path):
    sweep = load_sweep(None, ["rl.kl_weight=1,2"], {})
    TrialDirectory(tmp_path / "warm_start").write_status(FINISHED)
    overrides = train_shared_warm_start(sweep, load_run_corpus(sweep.base), tmp_path, Console(quiet=True))
    assert sweep.base.apply_overrides(overrides).aligner.epochs == 0


@pytest.mark.parametrize(
    ("requests", "gpu_count", "expected"),
    [
        ([0.6] * 3, 2, None),
        ([0.6, 0.4, 0.6], 2, [0, 0.4]),
        ([0.1] * 10, 1, [0]),
        ([0], 0, []),
        ([0.5], 0, None),
    ],
)
def test_fractional_gpu_requests_are_not_split_across_gpus(requests, gpu_count, expected):
    assert pack_gpu_requests([{"GPU": request} for request in requests], gpu_count) == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rl.epochs=1"], "nothing to vary"),
        (["rewards.grammar.weight=1,-1"], "greater than or equal to 0"),
        (["seed=1,2"], "sweep.seeds"),
        (["rl.kl_weight=2..1"], "low < high"),
        (["sweep_wi", "rewards.coherence.weight=1,2"], "more than one"),
        (["sweep_wi", "--from", "nowhere"], "no policy at 'nowhere'"),
        (["rl.kl_weight=1,2", "rl.evaluations=1", "sweep.early_stopping=true"], "before the last"),
        (["rl.workers=1,4096"], "can schedule"),
        (["rl.kl_weight=1,2", "--data", "starter,kind=uncorrected"], "corrected held-out data"),
    ],
)
def test_invalid_sweep_is_rejected_before_writing(run_cli, tmp_path, arguments, cause):
    with pytest.raises(AltransError, match=cause):
        run_cli("sweep", *arguments, "--out", tmp_path / "sweep")
    assert not (tmp_path / "sweep").exists()
