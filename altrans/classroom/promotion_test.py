"""The held-out comparison that decides a promotion. None of its data comes from feedback."""

from collections.abc import Sequence
from dataclasses import dataclass

from altrans.agents.export.precision_tuning import evaluate_checker
from altrans.checker.checker import Checker
from altrans.data.corpus import read_records
from altrans.data.records import Record
from altrans.data.sources import Source
from altrans.data.splits import LeakageFilter, compute_digest
from altrans.errors import AltransError
from altrans.evaluation.scores import ConfidenceInterval, compute_paired_interval
from altrans.evaluation.validation_metrics import ValidationResult

_MIN_SENTENCE_COUNT = 20


@dataclass(frozen=True, slots=True)
class PromotionResult:
    current: ValidationResult
    candidate: ValidationResult
    gain: ConfidenceInterval

    def format_summary(self) -> str:
        return (
            f"F0.5 on {len(self.current.counts):,} held-out sentences: current {self.current.metrics['f_half']:.1f}, "
            f"candidate {self.candidate.metrics['f_half']:.1f}. Gain with 95% interval: {self.gain.format_points()}."
        )


@dataclass(frozen=True, slots=True)
class PromotionTest:
    tuning_records: list[Record]
    """Select the candidate's checkpoint and threshold."""

    test_records: list[Record]
    """Compare the policies. The tuning records would bias that towards the candidate."""

    @classmethod
    def from_sources(cls, valid: Sequence[Source], data: Sequence[Source]) -> "PromotionTest":
        """Split `valid` in half by writer or essay, excluding the sentences that occur in the training `data`."""
        training_set = LeakageFilter(record for source in data for record in read_records(source))
        records = [record for source in valid for record in read_records(source, "valid")]
        records = [record for record in records if record.corrections and record not in training_set]
        tuning_groups = set(sorted({record.group for record in records}, key=compute_digest)[::2])
        tuning_records = [record for record in records if record.group in tuning_groups]
        test_records = [record for record in records if record.group not in tuning_groups]
        if min(len(tuning_records), len(test_records)) < _MIN_SENTENCE_COUNT:
            raise AltransError(
                f"--valid is too small: split by writer or essay, it has {len(tuning_records)} and {len(test_records)} "
                f"corrected sentences that are not in --data; each half needs {_MIN_SENTENCE_COUNT}"
            )
        return cls(tuning_records, test_records)

    def compare_policies(self, current: Checker, candidate: Checker) -> PromotionResult:
        before, after = (evaluate_checker(checker, self.test_records) for checker in (current, candidate))
        return PromotionResult(before, after, compute_paired_interval(after.counts, before.counts))
