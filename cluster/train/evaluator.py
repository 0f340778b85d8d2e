"""Evaluating a policy on a run's held-out sample."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import compress, takewhile
from statistics import fmean

from altrans.agents.policy import Policy
from altrans.cluster.config import TrainConfig
from altrans.cluster.runs.results import START_PHASE, Evaluation
from altrans.cluster.train.selection import call_metric_function, get_selection_metric, is_function_metric
from altrans.data.records import Record
from altrans.evaluation.validation_metrics import THRESHOLDS, evaluate_threshold, tune_threshold
from altrans.models.vision.source import ImageSource, load_record_features
from altrans.rewards.judge import Revision
from altrans.rewards.model import RewardModel, get_preference_weights
from altrans.text.alignment import align_edits, align_words
from altrans.text.edits import EditedText, apply_edits

MIN_ERRORS_FOR_TUNING = 30
"""With fewer gold edits a tuned threshold would be noise, so the policy keeps its current one."""

_REWARD_THRESHOLD = 0.5
"""Reward is measured at a fixed threshold, so that it tracks the policy and not the threshold tuning."""

_MAX_TUNING_DROP, _MIN_TUNING_GAIN = 0.5, 0.02
"""A lower threshold may cost this many points of F0.5 if it raises the preference score by this fraction."""

Corrector = Callable[[float], list[EditedText]]
"""Returns the revisions of the held-out drafts at a threshold."""

JudgeAverager = Callable[[list[Revision]], Mapping[tuple[str, str], float]]
"""Returns each judge's mean weighted score, by (term, name)."""


class Evaluator:
    def __init__(self, records: Sequence[Record], image_source: ImageSource | None) -> None:
        self.records, self._images = records, load_record_features(records, image_source)
        labeled = [record for record in records if record.corrections]
        self.labeled_count = len(labeled)
        self.error_count = sum(len(align_edits(record.draft, record.corrections[0])) for record in labeled)

    def create_corrector(self, policy: Policy, passes: int) -> Corrector:
        """It caches its outputs, so it is valid only until the weights change."""
        decoder, drafts = policy.create_decoder(), [record.draft for record in self.records]

        return cache(
            lambda threshold: decoder.correct_texts(drafts, self._images, threshold=threshold, passes=passes)
        )

    def evaluate_policy(
        self,
        correct: Corrector,
        threshold: float,
        config: TrainConfig,
        preferences: RewardModel | None,
        average_judges: JudgeAverager | None,
    ) -> Evaluation:
        """An evaluation labeled as the start. F0.5 ignores the edits that the judges of `preferences` reward."""
        correct_for_scoring = cache(
            lambda value: revert_preferred_edits(self.records, correct(value), preferences)
        )
        if self.error_count >= MIN_ERRORS_FOR_TUNING and not config.is_aligner_only:
            # The threshold is retuned each time, so that no policy wins by better tuning.
            threshold = tune_threshold(self.records, correct_for_scoring).threshold
            if preferences:
                threshold = self._lower_threshold(threshold, correct, correct_for_scoring, preferences)
        result, revisions = (
            evaluate_threshold(self.records, correct_for_scoring, threshold),
            self._pair_with_records(correct(threshold)),
        )
        metrics = {"sentences": self.labeled_count, **result.metrics} if self.labeled_count else {}
        changed_count = sum(revision.draft != revision.text for revision in revisions)
        metrics |= {"threshold": threshold, "changed": 100 * changed_count / max(len(revisions), 1)}
        if revisions and average_judges:
            metrics |= _compute_reward_metrics(
                self._pair_with_records(correct(_REWARD_THRESHOLD)), average_judges, config
            )
        if revisions and preferences:
            metrics["preference"] = _average_preferences(preferences, revisions)
        if revisions and is_function_metric(metric := get_selection_metric(config)):
            metrics["objective"] = call_metric_function(metric, revisions)
        return Evaluation(
            phase=START_PHASE,
            label=START_PHASE,
            metrics=metrics,
            revisions=(texts := [revision.text for revision in revisions]),
            scored_revisions=result.revisions if result.revisions != texts else None,
        )

    def _pair_with_records(self, outputs: Sequence[EditedText]) -> list[Revision]:
        return [Revision(record, output.text) for record, output in zip(self.records, outputs, strict=True)]

    def _lower_threshold(
        self,
        threshold: float,
        correct: Corrector,
        correct_for_scoring: Callable[[float], list[str]],
        preferences: RewardModel,
    ) -> float:
        """F0.5 is blind to preferred edits, so its optimal threshold may cut off many of them."""

        def measure_f_half(candidate: float) -> float:
            return evaluate_threshold(self.records, correct_for_scoring, candidate).metrics["f_half"]

        min_f_half, best_score = measure_f_half(threshold) - _MAX_TUNING_DROP, None
        candidates = [candidate for candidate in THRESHOLDS if candidate <= threshold]
        for candidate in takewhile(lambda candidate: measure_f_half(candidate) >= min_f_half, candidates):
            score = _average_preferences(preferences, self._pair_with_records(correct(candidate)))
            if best_score is None or score > best_score + _MIN_TUNING_GAIN * abs(best_score):
                threshold, best_score = candidate, score
        return threshold


def _average_preferences(preferences: RewardModel, revisions: Sequence[Revision]) -> float:
    """Divided by the total weight, so that it is comparable across weights."""
    return fmean(preferences.score_preferences(revisions)) / sum(
        get_preference_weights(preferences.config).values()
    )


def revert_preferred_edits(
    records: Sequence[Record], outputs: Sequence[EditedText], preferences: RewardModel | None
) -> list[str]:
    """The text of each output, less each false positive without which the preference score would be lower.

    Edits are left out one at a time, so that every part of a style edit that takes several actions is found.
    """
    if not preferences:
        return [output.text for output in outputs]
    candidates, full, reduced = [], [], []
    for index, (record, output) in enumerate(zip(records, outputs, strict=True)):
        gold = {change.key for text in record.corrections for change in align_words(record.draft, text)}
        for edit in output.edits if record.corrections else ():
            if not gold.issuperset(
                change.key for change in align_words(record.draft, apply_edits(record.draft, [edit]))
            ):
                candidates.append((index, edit))
                full.append(Revision(record, output.text))
                reduced.append(
                    Revision(
                        record,
                        apply_edits(record.draft, [other for other in output.edits if other is not edit]),
                    )
                )
    preferred = set(
        compress(candidates, preferences.score_preferences(full) > preferences.score_preferences(reduced))
    )
    return [
        apply_edits(output.draft, [edit for edit in output.edits if (index, edit) not in preferred])
        for index, output in enumerate(outputs)
    ]


def average_judge_scores(
    reward_model: RewardModel, revisions: list[Revision]
) -> dict[tuple[str, str], float]:
    scores = reward_model.score_revisions(revisions)
    judge_ids = reward_model.config.get_active_judges()
    return {judge_id: fmean(score.judges[".".join(judge_id)] for score in scores) for judge_id in judge_ids}


def _compute_reward_metrics(
    revisions: list[Revision], average_judges: JudgeAverager, config: TrainConfig
) -> dict[str, float]:
    """The mean episode return, and the contribution of each weighted term and judge."""
    judge_means = average_judges(revisions)
    edit_count = fmean(len(align_edits(revision.draft, revision.text)) for revision in revisions)
    metrics = {"reward": sum(judge_means.values()) - config.episode.edit_cost * edit_count}
    metrics |= {f"reward/{term}": 0.0 for term in config.rewards.root}
    for (term, name), mean in judge_means.items():
        metrics[f"reward/{term}"] += mean
        metrics[f"judge_reward/{term}.{name}"] = mean
    return metrics
