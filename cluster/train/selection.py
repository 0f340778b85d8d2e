"""Model selection: which evaluation's policy a run keeps."""

import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from altrans.cluster.config import TrainConfig
from altrans.cluster.runs.results import Evaluation, Results
from altrans.errors import AltransError, suggest_name
from altrans.evaluation.scores import ConfidenceInterval, compute_paired_interval
from altrans.rewards.judge import Revision
from altrans.rewards.model import get_preference_weights

EDIT_METRICS = ("f_half", "precision", "recall")
"""The metrics that need corrected held-out data."""

_DEFAULT_MAX_F_HALF_DROP = 1.0
_MIN_SENTENCES_FOR_RANKING = 200


def get_selection_metric(config: TrainConfig) -> str:
    has_preferences = config.rl.epochs and get_preference_weights(config.rewards)
    return config.selection.metric or ("preference" if has_preferences else "f_half")


def is_reward_metric(metric: str) -> bool:
    return metric == "preference" or metric.startswith("reward/")


def is_function_metric(metric: str) -> bool:
    return metric not in EDIT_METRICS and not is_reward_metric(metric)


def check_selection_metric(configs: Sequence[TrainConfig]) -> None:
    """Reject a `selection.metric` that none of `configs` can measure."""
    metric, rewards = configs[0].selection.metric, [config.rewards for config in configs if config.rl.epochs]
    names = {
        *EDIT_METRICS,
        *(f"reward/{term}" for config in rewards for term, _ in config.get_active_judges()),
    }
    names |= {"preference"} if any(map(get_preference_weights, rewards)) else set()
    if metric and is_function_metric(metric) and ("." in metric or ":" in metric):
        _load_metric_function(metric)
    elif metric and metric not in names:
        raise AltransError(
            f"selection.metric={metric} is not measured: a reward needs RL and an active judge, and a function "
            f"is named as module.function; {suggest_name(metric, names)}"
        )


def _load_metric_function(name: str) -> Callable[[Sequence[Revision]], Any]:
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise AltransError(f"cannot import selection.metric={name}: {error}") from error


def call_metric_function(name: str, revisions: Sequence[Revision]) -> float:
    """The function returns a number, or one for each revision, of which the mean is taken."""
    function = _load_metric_function(name)
    try:
        value = float(np.mean(function(revisions)))
    except Exception as error:
        raise AltransError(f"selection.metric={name} failed: {type(error).__name__}: {error}") from error
    if not np.isfinite(value):
        raise AltransError(f"selection.metric={name} returned {value}; expected a finite number")
    return value


def get_selection_score(config: TrainConfig, evaluation: Evaluation) -> float:
    """The value of the selection metric, without its term's weight, so that it is comparable across trials."""
    metric = get_selection_metric(config)
    value = evaluation.metrics.get("objective" if is_function_metric(metric) else metric, 0.0)
    term = config.rewards.root.get(metric.removeprefix("reward/")) if is_reward_metric(metric) else None
    return value / term.weight if term and term.weight else value


def is_drop_excessive(change: ConfidenceInterval, max_drop: float | None) -> bool:
    """With no explicit limit the drop must also be significant, or a small sample would reject every policy."""
    if max_drop is None:
        return -100 * change.difference > _DEFAULT_MAX_F_HALF_DROP and change.high < 0
    return -100 * change.difference > max_drop


def select_baseline(evaluations: Sequence[Evaluation]) -> Evaluation:
    """The evaluation against which a loss of F0.5 is measured: the best before RL."""
    return max(evaluations, key=lambda item: (item.phase != "rl", item.metrics.get("f_half", 0.0)))


def is_new_best(candidate: Evaluation, results: Results, config: TrainConfig) -> bool:
    """Whether `candidate` replaces the best evaluation so far. Ties go to it, unless it has diverged."""
    if not results.evaluations:
        return True
    incumbent, metric = results.best_evaluation, get_selection_metric(config)
    if metric == "f_half" or (is_reward_metric(metric) and candidate.phase != "rl"):
        new, old = (item.metrics.get("f_half", 0.0) for item in (candidate, incumbent))
        return new > old or (new == old and not candidate.is_diverged)
    baseline = select_baseline([*results.evaluations, candidate])
    baseline_counts = results.compute_edit_counts(baseline)

    def is_eligible(evaluation: Evaluation) -> bool:
        if "f_half" not in evaluation.metrics:
            return not evaluation.is_diverged
        change = compute_paired_interval(results.compute_edit_counts(evaluation), baseline_counts)
        return not (evaluation.is_diverged or is_drop_excessive(change, config.selection.max_f_half_drop))

    # By default, a small sample only has to show a gain over the start: it cannot rank RL's checkpoints.
    prefers_later = not config.selection.metric and len(results.drafts) < _MIN_SENTENCES_FOR_RANKING
    score = get_selection_score(config, candidate)
    is_no_worse = score >= get_selection_score(config, incumbent) or (
        prefers_later and score > get_selection_score(config, baseline)
    )
    return is_eligible(candidate) and (is_no_worse or not is_eligible(incumbent))
