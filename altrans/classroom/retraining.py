"""From feedback to a promoted policy: filter, train, export, compare."""

import logging
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from altrans.agents.export.exporter import export_policy
from altrans.agents.export.precision_tuning import UnattainablePrecisionError
from altrans.checker.checker import Checker
from altrans.classroom.feedback_filter import filter_feedback
from altrans.classroom.legacy_feedback import is_unreliable
from altrans.classroom.policy_registry import PolicyRegistry
from altrans.classroom.promotion_test import PromotionTest
from altrans.classroom.store import StoredFeedback
from altrans.console import format_count
from altrans.data.records import Record
from altrans.data.splits import LeakageFilter
from altrans.errors import AltransError
from altrans.models.manifest import IMAGE_MODEL_FILE, find_policy
from altrans.rewards.model import RewardModel

logger = logging.getLogger(__name__)


class CandidateRejectedError(AltransError):
    """Retraining completed, and the current policy remains. The message gives the reason."""


class TrainFunction(Protocol):
    def __call__(
        self, records: list[Record], tuning_records: list[Record], parent: Path, run_directory: Path
    ) -> bool:
        """Train from `parent` into `run_directory`, and return whether that improved on `tuning_records`."""
        ...


def retrain_policy(
    feedback: Sequence[StoredFeedback],
    registry: PolicyRegistry,
    promotion_test: PromotionTest,
    reward_model: RewardModel,
    *,
    load_checker: Callable[[Path], Checker],
    train_candidate: TrainFunction,
) -> Path:
    """Return the promoted policy's directory. The run is temporary, so it leaves no copy of the feedback."""
    parent = registry.get_current_policy()
    current = load_checker(parent)
    reliable_rows = [row for row in feedback if not is_unreliable(row)]
    if skipped_count := len(feedback) - len(reliable_rows):
        logger.info(
            "Skipped %s that an earlier release's page may have corrupted.",
            format_count(skipped_count, "row"),
        )
    held_out = LeakageFilter(promotion_test.tuning_records + promotion_test.test_records)
    records = [
        record for record in filter_feedback(reliable_rows, current, reward_model) if record not in held_out
    ]
    logger.info(
        "Kept %s from %s.",
        format_count(len(records), "suggestion"),
        format_count(len(feedback), "feedback row"),
    )
    if not records:
        raise CandidateRejectedError("no suggestion passed the filter")
    with tempfile.TemporaryDirectory(prefix="altrans-retrain-") as directory:
        run_directory, export_directory = Path(directory, "run"), Path(directory, "export")
        logger.info("Training a candidate.")
        if not train_candidate(records, promotion_test.tuning_records, parent, run_directory):
            raise CandidateRejectedError("training did not improve F0.5 on the tuning half of --valid")
        try:
            export_policy(
                find_policy(run_directory),
                export_directory,
                min_precision=current.manifest.held_out.get("min_precision"),
                held_out=promotion_test.tuning_records,
                include_image_encoder=(parent / IMAGE_MODEL_FILE).exists(),
            )
        except UnattainablePrecisionError as error:
            raise CandidateRejectedError(str(error)) from error
        result = promotion_test.compare_policies(current, load_checker(export_directory))
        logger.info("%s", result.format_summary())
        if result.gain.low <= 0:
            raise CandidateRejectedError("the candidate is not significantly better")
        return registry.promote_policy(export_directory, expected_current=parent)
