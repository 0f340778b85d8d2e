"""Finding the judges from which RL has learned nothing, and the likely cause."""

from collections.abc import Mapping

from altrans.cluster.config import TrainConfig
from altrans.cluster.runs.results import Results
from altrans.data.corpus import Corpus
from altrans.rewards.config import RewardConfig
from altrans.rewards.model import JUDGE_STATISTICS, get_preference_weights

CHECK_AFTER_S = 30.0
"""The time in RL after which judges that have rewarded nothing are reported."""

_PENALTY_JUDGES = ("facts", "meaning", "entity_graph")
_VISUAL_JUDGES = ("match", "clip")


def accumulate_statistics(
    totals: dict[str, dict[str, float]], metrics: Mapping[str, float], episode_count: int
) -> None:
    """Add the per-episode means in `metrics` to `totals`, which is keyed by `term.judge` and then by statistic."""
    for key, mean in metrics.items():
        name, _, judge = key.partition("/")
        if name in (*JUDGE_STATISTICS, "judge_seconds"):
            statistics, name = totals.setdefault(judge, {}), name.removeprefix("judge_")
            statistics[name] = statistics.get(name, 0.0) + mean * episode_count


def diagnose_judges(
    results: Results, rewards: RewardConfig, config: TrainConfig, corpus: Corpus, is_final: bool
) -> dict[str, str]:
    """A warning for each ineffective judge, by `term.judge`. Pure penalties and judges with no input are exempt."""
    exempt = [*_PENALTY_JUDGES]
    exempt += () if corpus.records.labeled else ("reference",)
    exempt += () if corpus.records.with_images else _VISUAL_JUDGES
    preferences, warnings = get_preference_weights(rewards), {}
    for (term, name), judge in rewards.get_active_judges().items():
        key, is_preference = f"{term}.{name}", (term, name) in preferences
        statistics = results.judge_statistics.get(key, {})
        is_penalty = statistics.get("score_sum", 0) < 0 and judge.preference is False
        if (name in exempt and not judge.class_path) or is_penalty:
            continue
        if not statistics.get("rewarded"):
            cause = _explain_silence(statistics, is_preference, config)
            warnings[key] = f"it has rewarded none of {statistics.get('scored', 0):,.0f} edits. {cause}"
        elif (
            is_final
            and is_preference
            and (change := results.get_judge_change(key))
            and change[1] <= change[0]
        ):
            warnings[key] = (
                "it rewarded edits, but its held-out reward did not rise. The other judges may outweigh it (raise "
                f"rewards.{term}.weight), RL may be too short, or the held-out text may have nothing that it rewards"
            )
    return warnings


def _explain_silence(statistics: Mapping[str, float], is_preference: bool, config: TrainConfig) -> str:
    if not is_preference:
        return (
            f"It sees only edits with a probability above rl.least_probability={config.rl.min_probability:g}: "
            "lower that, or set preference=true on the judge so that RL searches for the edits that it rewards"
        )
    if not config.rl.exploration or config.rl.estimator != "expected":
        return (
            "RL does not search for improbable edits: that needs rl.exploration > 0 and rl.estimator=expected"
        )
    cause = (
        "The training text may have nothing that it rewards, or its edits may need words that are not actions: "
        "declare them in actions.substitutes or actions.inserts, or give it a propose_edits method"
    )
    is_negative = statistics.get("score_sum", 0) < 0
    return cause + ". If it is meant only as a penalty, set preference=false on it" * is_negative
