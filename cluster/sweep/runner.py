"""A sweep: one shared warm start, then a trial for each setting and seed, then a report.

Each trial is an ordinary run directory, so a sweep resumes as its runs do.
"""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from altrans.cluster.config import diff_configs
from altrans.cluster.ray_runtime import check_resources, connect_to_ray, count_local_cpus, get_cluster_address
from altrans.cluster.reporting.tracking import check_tracking
from altrans.cluster.runs.results import Results
from altrans.cluster.runs.run_directory import RunDirectory, find_forbidden_changes
from altrans.cluster.signals import interrupt_on_sigterm
from altrans.cluster.sweep.config import Sweep, TrialSpec, load_sweep
from altrans.cluster.sweep.directory import FINISHED, TrialDirectory, get_trial_directory
from altrans.cluster.sweep.report import write_sweep_report
from altrans.cluster.sweep.trade_off import TERM_SCORES_FILE
from altrans.cluster.train.divergence_checks import LIMIT_KEYS
from altrans.cluster.train.launch import run_training
from altrans.cluster.train.run_data import load_run_corpus
from altrans.cluster.train.selection import EDIT_METRICS, check_selection_metric
from altrans.console import configure_logging
from altrans.data.corpus import Corpus
from altrans.errors import AltransError
from altrans.models.manifest import Manifest, find_policy

logger = logging.getLogger(__name__)

_MUTABLE_ON_RESUME = ("wait_for_nodes", "gpus_per_trial")


def run_sweep(sweep: Sweep, directory: RunDirectory, *, resume: bool, console: Console) -> None:
    trials = sweep.build_trials()
    if resume:
        _check_resumable(sweep, directory)
    else:
        directory.check_usable(sweep.base, resume=False)
    _check_trials(sweep, trials)
    corpus = load_run_corpus(sweep.base)
    if not corpus.held_out or ((metric := sweep.metric) in EDIT_METRICS and not corpus.held_out.labeled):
        raise AltransError(
            "a sweep ranks its trials on corrected held-out data, and there is none: give --valid, or a "
            "selection.metric that needs no corrections"
        )
    for path in directory.path.glob("trials/*/results.json"):
        if Results.read_json(path).fingerprint != corpus.fingerprint:
            raise AltransError(f"cannot resume {directory.location}: its data has changed")
    with configure_logging(console), interrupt_on_sigterm(), directory.acquire_lock():
        if resume:
            _reopen_diverged_trials(sweep, trials, directory)
        directory.write_config(sweep.to_yaml())
        if _get_runnable_trials(sweep, trials, directory.path):
            (directory.path / TERM_SCORES_FILE).unlink(missing_ok=True)
            try:
                _run_trials(sweep, trials, corpus, directory, console)
            except (KeyboardInterrupt, AltransError):
                logger.info(
                    "To resume the sweep: altrans sweep --out %s --resume", shlex.quote(directory.location)
                )
                raise
        write_sweep_report(directory, trials, metric, corpus, console)


def _check_resumable(sweep: Sweep, directory: RunDirectory) -> None:
    directory.require_config()
    stored = load_sweep(directory.config, [], {})
    space_changes = diff_configs(stored.sweep, sweep.sweep)
    changes = {f"sweep.{key}": pair for key, pair in space_changes.items() if key not in _MUTABLE_ON_RESUME}
    directory.reject_changes(changes | find_forbidden_changes(stored.base, sweep.base))


def _check_trials(sweep: Sweep, trials: Sequence[TrialSpec]) -> None:
    base, configs = sweep.base, [trial.config for trial in trials]
    for rl_config in {config.rl for config in configs if config.rl.epochs}:
        check_resources(rl_config)
    for parent in {config.parent for config in configs if config.parent}:
        Manifest.from_directory(find_policy(parent))
    if any(
        (item.data, item.valid, item.held_out) != (base.data, base.valid, base.held_out) for item in configs
    ):
        raise AltransError(
            "a sweep cannot vary its data, since it ranks its trials on the same held-out sentences"
        )
    phase_names = ("convex", "rl") if sweep.has_shared_warm_start else ("warm_start", "convex", "rl")
    phases = [getattr(config, name) for config in configs for name in phase_names]
    if sweep.sweep.early_stopping and not any(phase.epochs and phase.evaluations > 1 for phase in phases):
        raise AltransError("sweep.early_stopping needs an evaluation before the last: raise rl.evaluations")
    check_tracking(base.tracking)
    check_selection_metric(configs)
    if get_cluster_address() and not sweep.sweep.wait_for_nodes:
        with connect_to_ray(count_local_cpus()):
            from altrans.cluster.sweep.resources import check_cluster_capacity

            check_cluster_capacity(configs)


def _reopen_diverged_trials(sweep: Sweep, trials: Sequence[TrialSpec], directory: RunDirectory) -> None:
    """A trial that a divergence check stopped continues if that check's limit has changed."""
    changed_keys = (
        diff_configs(load_sweep(directory.config, [], {}).base, sweep.base).keys() - sweep.sweep.keys
    )
    reasons = [reason for reason, key in LIMIT_KEYS.items() if key in changed_keys]
    for trial in trials:
        if (trial_directory := get_trial_directory(directory.path, trial.name)).status in reasons:
            trial_directory.status_file.unlink()


def _get_runnable_trials(sweep: Sweep, trials: Sequence[TrialSpec], sweep_path: Path) -> list[TrialSpec]:
    """With early stopping, first seeds run first, and further seeds only for the settings that finished."""
    statuses = {trial.name: get_trial_directory(sweep_path, trial.name).status for trial in trials}
    pending = [trial for trial in trials if not statuses[trial.name]]
    if not sweep.sweep.early_stopping:
        return pending
    first_seeds = {trial.setting: trial.name for trial in reversed(trials)}
    return [trial for trial in pending if trial.name == first_seeds[trial.setting]] or [
        trial for trial in pending if statuses[first_seeds[trial.setting]] == FINISHED
    ]


def _run_trials(
    sweep: Sweep, trials: Sequence[TrialSpec], corpus: Corpus, directory: RunDirectory, console: Console
) -> None:
    overrides = train_shared_warm_start(sweep, corpus, directory.path, console)
    overrides["tracking.group"] = sweep.base.tracking.group or directory.path.resolve().name
    overrides["selection.metric"] = sweep.metric
    from altrans.cluster.sweep.start import build_initial_results

    pending = [trial for trial in trials if not get_trial_directory(directory.path, trial.name).status]
    configs = {trial.name: trial.config.apply_overrides(overrides) for trial in pending}
    initial_results = build_initial_results(configs, corpus, directory, console)
    with connect_to_ray(max(count_local_cpus(), *(trial.config.rl.cpu_count for trial in trials))):
        from altrans.agents.a3c.score_cache import share_judge_scores
        from altrans.cluster.sweep.tune_runner import SweepContext, create_scheduler, run_on_tune

        base = sweep.base.apply_overrides(overrides)
        context = SweepContext(base, corpus, initial_results, directory.path.resolve(), Path.cwd())
        with share_judge_scores():
            while runnable := _get_runnable_trials(sweep, trials, directory.path):
                log_directory = directory.path / "trials"
                logger.info(
                    "Running %d of %d trials; their logs are in %s", len(runnable), len(trials), log_directory
                )
                scheduler = None
                if sweep.sweep.early_stopping and runnable[0].config.seed == trials[0].config.seed:
                    scheduler = create_scheduler(
                        get_trial_directory(directory.path, trial.name) for trial in trials
                    )
                run_on_tune(runnable, context, scheduler, sweep.sweep.gpus_per_trial)


def train_shared_warm_start(
    sweep: Sweep, corpus: Corpus, sweep_path: Path, console: Console
) -> dict[str, Any]:
    """Train the warm start once, if the trials can share it. Returns the overrides that start a trial from it."""
    has_labels = sweep.base.teacher or corpus.records.labeled
    if not (sweep.has_shared_warm_start and sweep.base.warm_start.epochs and has_labels):
        return {}
    directory = TrialDirectory(sweep_path / "warm_start")
    if not directory.status:
        config = sweep.base.apply_overrides({"convex.epochs": 0, "rl.epochs": 0})
        run_training(config, directory.path, resume=directory.config.exists(), console=console, corpus=corpus)
        directory.write_status(FINISHED)
    overrides = {
        "from": str(directory.path.resolve()),
        "network": None,
        "warm_start.epochs": 0,
        "actions.max_new": 0,
    }
    return overrides | ({"aligner.epochs": 0} if corpus.records.with_images else {})
