"""Checks that stop an RL phase which has diverged."""

from collections.abc import Mapping

from altrans.cluster.config import DivergenceConfig
from altrans.cluster.runs.results import Evaluation, Results
from altrans.errors import RunStoppedError, StopReason
from altrans.evaluation.scores import compute_paired_interval

LIMIT_KEYS = {
    StopReason.KL_LIMIT: "rl.max_kl",
    StopReason.POLICY_COLLAPSE: "divergence.min_changed_ratio",
    StopReason.REWARD_HACKING: "divergence.max_f_half_drop",
}
"""The config key of each check's limit."""

_MIN_CHANGED_REVISIONS = 10
"""Skip the held-out checks if RL has changed fewer revisions than this."""

_MIN_KL_UPDATES, _MIN_KL_REPORTS = 5, 2


def _create_error(reason: StopReason, details: str, remedy: str) -> RunStoppedError:
    advice = f"Start a new run with {remedy}, or resume with a looser {LIMIT_KEYS[reason]}"
    return RunStoppedError(f"{reason}: {details}. {advice}", reason)


class KLMonitor:
    """Detects a KL that stays above `max_kl`. One noisy batch can inflate a single report, but not two."""

    def __init__(self, max_kl: float | None, update_count: int) -> None:
        self._max_kl, self._last_update_within_limit = max_kl, update_count
        self._reports_above_limit = 0

    def check_metrics(self, metrics: Mapping[str, float], update_count: int) -> RunStoppedError | None:
        """`metrics` holds means over the updates since the previous call."""
        if self._max_kl is None or "kl" not in metrics:
            return None
        if metrics["kl"] <= self._max_kl:
            self._last_update_within_limit, self._reports_above_limit = update_count, 0
            return None
        self._reports_above_limit += 1
        updates_above_limit = update_count - self._last_update_within_limit
        if updates_above_limit < _MIN_KL_UPDATES or self._reports_above_limit < _MIN_KL_REPORTS:
            return None
        return _create_error(
            StopReason.KL_LIMIT,
            f"the KL to the reference policy has exceeded rl.max_kl={self._max_kl:g} for {updates_above_limit} "
            f"updates, and is now {metrics['kl']:.3g} nats per word",
            "a higher rl.kl_weight or a lower rl.learning_rate",
        )


def detect_divergence(
    results: Results, current: Evaluation, config: DivergenceConfig
) -> RunStoppedError | None:
    """Compare an RL evaluation with the last one before RL."""
    baseline = next(evaluation for evaluation in reversed(results.evaluations) if evaluation.phase != "rl")
    revision_pairs = zip(baseline.revisions, current.revisions, strict=True)
    if sum(old != new for old, new in revision_pairs) < _MIN_CHANGED_REVISIONS:
        return None
    before, after = baseline.metrics, current.metrics
    if after["changed"] < config.min_changed_ratio * before["changed"]:
        return _create_error(
            StopReason.POLICY_COLLAPSE,
            f"the policy changes {after['changed']:.1f}% of held-out sentences, down from {before['changed']:.1f}%",
            "a lower episode.edit_cost or a higher rewards.grammar.weight",
        )
    if (
        "f_half" in after
        and after["f_half"] < before["f_half"] - config.max_f_half_drop
        and after["reward"] > before["reward"]
        and compute_paired_interval(*map(results.compute_edit_counts, (current, baseline))).high < 0
    ):
        return _create_error(
            StopReason.REWARD_HACKING,
            f"held-out reward rose from {before['reward']:.2f} to {after['reward']:.2f} while F0.5 fell from "
            f"{before['f_half']:.1f} to {after['f_half']:.1f}",
            "other reward weights (see altrans score --audit)",
        )
    return None
