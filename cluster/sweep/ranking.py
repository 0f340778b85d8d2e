"""Ranking a sweep's settings by their held-out selection metric."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from statistics import fmean

import numpy as np

from altrans.cluster.runs.results import START_PHASE, Results
from altrans.cluster.sweep.config import TrialSpec
from altrans.cluster.sweep.directory import FINISHED, TrialDirectory, get_trial_directory
from altrans.cluster.train.selection import get_selection_score, is_drop_excessive, select_baseline
from altrans.evaluation.scores import ConfidenceInterval, compute_paired_interval


@dataclass(frozen=True)
class SettingResult:
    """One combination of swept values, with a run for each seed."""

    trial: TrialSpec
    runs: list[TrialDirectory]

    @cached_property
    def results(self) -> list[Results]:
        return [Results.read_json(run.results) for run in self.runs]

    @cached_property
    def status(self) -> str:
        return next((str(run.status) for run in self.runs if run.status != FINISHED), FINISHED)

    @property
    def is_evaluated(self) -> bool:
        """False if a run stopped before any evaluation of a trained policy."""
        return all(
            results.evaluations and results.evaluations[-1].phase != START_PHASE for results in self.results
        )

    @property
    def has_f_half(self) -> bool:
        return self.is_evaluated and "f_half" in self.results[0].evaluations[-1].metrics

    @property
    def mean_selection_score(self) -> float:
        return fmean(
            get_selection_score(self.trial.config, results.evaluations[-1]) for results in self.results
        )

    @cached_property
    def exceeds_limit(self) -> bool:
        """Whether RL lost more F0.5 than `selection.max_f_half_drop` allows."""
        if not self.has_f_half:
            return False
        baselines = [
            results.compute_edit_counts(select_baseline(results.evaluations)) for results in self.results
        ]
        change = compute_paired_interval(self.counts, np.mean(baselines, axis=0))
        return is_drop_excessive(change, self.trial.config.selection.max_f_half_drop)

    def get_seed_metrics(self, name: str, evaluation_index: int = -1) -> list[float]:
        return [results.evaluations[evaluation_index].metrics[name] for results in self.results]

    def get_mean_metric(self, name: str, evaluation_index: int = -1) -> float:
        return float(np.mean(self.get_seed_metrics(name, evaluation_index)))

    def _compute_mean_counts(self, evaluation_index: int) -> np.ndarray:
        counts = [
            results.compute_edit_counts(results.evaluations[evaluation_index]) for results in self.results
        ]
        return np.mean(counts, axis=0)

    @cached_property
    def counts(self) -> np.ndarray:  # [sentences, (tp, fp, fn)]
        return self._compute_mean_counts(-1)

    @cached_property
    def gain(self) -> ConfidenceInterval:
        """The change in F0.5 from the first evaluation to the last."""
        return compute_paired_interval(self.counts, self._compute_mean_counts(0))


def load_settings(sweep_path: Path, trials: Sequence[TrialSpec]) -> list[SettingResult]:
    settings = []
    for _, group in groupby(trials, key=lambda trial: trial.setting):
        seed_trials = list(group)
        directories = (get_trial_directory(sweep_path, trial.name) for trial in seed_trials)
        settings.append(
            SettingResult(seed_trials[0], [directory for directory in directories if directory.status])
        )
    return settings


def rank_settings(
    settings: Sequence[SettingResult], scores: Mapping[int, float], metric: str
) -> list[SettingResult]:
    """Finished settings first, then those within the limit on F0.5, then by descending score."""
    return sorted(
        settings,
        key=lambda setting: (
            setting.status != FINISHED,
            metric != "f_half" and setting.exceeds_limit,
            -scores.get(setting.trial.setting, -np.inf),
        ),
    )
