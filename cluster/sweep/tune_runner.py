"""Running a sweep's trials on Ray Tune. Ray must be initialized."""

import logging
import tempfile
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import chdir, closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, override

import ray
import torch
from ray import tune
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import ASHAScheduler

from altrans.cluster.config import TrainConfig
from altrans.cluster.ray_runtime import count_local_cpus
from altrans.cluster.runs.results import Results
from altrans.cluster.signals import interrupt_on_sigterm
from altrans.cluster.sweep.config import TrialSpec
from altrans.cluster.sweep.directory import (
    FINISHED,
    TrialDirectory,
    get_intermediate_scores,
    get_trial_directory,
)
from altrans.cluster.sweep.resources import build_trial_bundles, count_concurrent_trials
from altrans.cluster.train.launch import open_trainer
from altrans.console import create_console
from altrans.data.corpus import Corpus
from altrans.environment import override_environment, set_environment
from altrans.errors import AltransError, RunStoppedError, StopReason
from altrans.models.device import configure_threads

logger = logging.getLogger(__name__)

_REPORT_INTERVAL_S = 2.0
"""Tune can stop a trial only between steps, so a step is short even when it brings no new evaluation."""


class SweepContext(NamedTuple):
    """What all trials share."""

    base_config: TrainConfig
    corpus: Corpus
    initial_results: dict[str, Results]
    sweep_path: Path
    working_directory: Path


def _build_result(scores: Sequence[float]) -> dict[str, Any]:
    return {"evaluation_count": len(scores), "score": scores[-1] if scores else 0.0}


class TrialTrainable(tune.Trainable):
    """One trial. When Tune stops it, `cleanup` or `reset_config` makes it save a checkpoint and its report."""

    @override
    def setup(self, config: dict[str, Any], context: SweepContext, thread_count: int) -> None:
        if not ray.get_gpu_ids():  # Ray leaves every GPU visible to an actor that reserved none.
            set_environment(CUDA_VISIBLE_DEVICES="")
        torch.set_num_threads(thread_count)
        self._context = context
        self._results = self._iter_results(**config["trial"])

    @override
    def step(self) -> dict[str, Any]:
        return next(self._results)

    @override
    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._results.close()
        self._results = self._iter_results(**new_config["trial"])
        return True

    @override
    def cleanup(self) -> None:
        self._results.close()

    def _iter_results(self, name: str, hyperparameters: dict[str, Any]) -> Generator[dict[str, Any]]:
        context = self._context
        config = context.base_config.apply_overrides(hyperparameters)
        directory = get_trial_directory(context.sweep_path, name)
        directory.path.parent.mkdir(parents=True, exist_ok=True)
        if resume := directory.config.exists():
            directory.write_config(config.to_yaml())  # The sweep has checked its config, and may have moved.
        scores = directory.read_intermediate_scores()
        for count in range(1, len(scores) + 1):  # The scheduler of a resumed sweep has not seen these.
            yield _build_result(scores[:count])
        with (
            chdir(context.working_directory),
            directory.path.with_suffix(".log").open("a", encoding="utf-8") as log,
        ):
            console, initial_results = create_console(log), context.initial_results[name]
            try:
                with (
                    open_trainer(
                        config, directory, resume, console, context.corpus, initial_results
                    ) as trainer,
                    closing(trainer.iter_steps()) as steps,
                ):
                    report_time = time.monotonic()
                    for _ in steps:
                        previous_count, scores = len(scores), get_intermediate_scores(trainer.results, config)
                        if (
                            len(scores) > previous_count
                            or time.monotonic() - report_time > _REPORT_INTERVAL_S
                        ):
                            yield _build_result(scores)
                            report_time = time.monotonic()
                directory.write_status(FINISHED)
            except RunStoppedError as error:
                console.print(str(error))
                directory.write_status(error.reason)
        yield {**_build_result(scores), "done": True}


def create_scheduler(directories: Iterable[TrialDirectory]) -> ASHAScheduler:
    """ASHA, initialized with the scores of the trials that ended before the sweep was resumed."""
    scheduler = ASHAScheduler("evaluation_count", metric="score", mode="max", reduction_factor=2, max_t=10**6)
    for directory in filter(lambda directory: directory.status, directories):
        trial, scores = SimpleNamespace(trial_id=directory.path.name), directory.read_intermediate_scores()
        scheduler.on_trial_add(None, trial)
        for count in range(1, len(scores) + 1):
            scheduler.on_trial_result(None, trial, _build_result(scores[:count]))
    return scheduler


class _StatusCallback(TrialProgressCallback):
    """Records and logs how each trial ended. It replaces Tune's callback, which prints even at `verbose=0`."""

    def __init__(self, sweep_path: Path) -> None:
        super().__init__()
        self._sweep_path = sweep_path

    @override
    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        directory = get_trial_directory(self._sweep_path, trial.config["trial"]["name"])
        if not directory.status:  # The trial did not end by itself, so the scheduler stopped it.
            directory.write_status(StopReason.EARLY_STOPPING)
        logger.info("Trial %s: %s", directory.path.name, directory.status)


def run_on_tune(
    trials: Sequence[TrialSpec],
    context: SweepContext,
    scheduler: ASHAScheduler | None,
    gpus_per_trial: float | None,
) -> None:
    concurrent_trials = count_concurrent_trials([trial.config for trial in trials])
    bundles = {
        trial.name: build_trial_bundles(trial.config, concurrent_trials, gpus_per_trial) for trial in trials
    }
    configure_threads()
    # Concurrent trials share this node's cores for their supervised phases and evaluations.
    thread_count = max(torch.get_num_threads() // concurrent_trials, 1)
    trainable = tune.with_resources(
        tune.with_parameters(TrialTrainable, context=context, thread_count=thread_count),
        lambda config: tune.PlacementGroupFactory(bundles[config["trial"]["name"]]),
    )
    points = [
        {"name": trial.name, "hyperparameters": {**trial.values, "seed": trial.config.seed}}
        for trial in trials
    ]
    with (
        tempfile.TemporaryDirectory() as storage_path,  # Trials keep their own logs and checkpoints.
        override_environment(RAY_AIR_NEW_OUTPUT="0", TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1"),
        interrupt_on_sigterm(),
    ):
        result_grid = tune.Tuner(
            trainable,
            param_space={"trial": tune.grid_search(points)},
            tune_config=tune.TuneConfig(
                scheduler=scheduler,
                reuse_actors=True,  # A reused process has already imported torch.
                max_concurrent_trials=count_local_cpus(),
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=storage_path,
                verbose=0,
                failure_config=tune.FailureConfig(fail_fast=True),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                callbacks=[_StatusCallback(context.sweep_path)],
            ),
        ).fit()
    if errors := result_grid.errors:
        raise AltransError(f"a trial failed: {getattr(errors[0], 'cause', errors[0])}")
    if not all(get_trial_directory(context.sweep_path, trial.name).status for trial in trials):
        raise KeyboardInterrupt  # Tune handled the signal, and stopped its trials.
