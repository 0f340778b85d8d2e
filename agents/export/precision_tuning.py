"""Evaluates an export through the full checker, and tunes its threshold for a minimum precision."""

from collections.abc import Sequence
from pathlib import Path

from altrans.checker.checker import Checker
from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.evaluation.validation_metrics import ValidationResult, evaluate_threshold
from altrans.models.manifest import MODEL_CARD_FILE, Manifest, render_model_card

_THRESHOLDS = (0.99, *(step / 50 for step in range(49, 9, -1)))

_EARLY_STOP_MARGIN = 5.0
"""The search ends once precision is this many points below the minimum."""

_MIN_EDITS = 20
"""Precision is 100 with no edits, and unreliable with few."""


class UnattainablePrecisionError(AltransError):
    """No threshold reaches the requested precision."""


def evaluate_checker(checker: Checker, records: Sequence[Record]) -> ValidationResult:
    images = [record.picture if checker.manifest.vision else None for record in records]
    texts = [result.text for result in checker.correct([record.draft for record in records], images)]
    return evaluate_threshold(records, lambda _: texts, checker.manifest.threshold)


def tune_threshold_for_precision(export: Path, records: Sequence[Record], min_precision: float) -> None:
    """Set the threshold with the best F0.5 among those whose precision reaches `min_precision` percent."""
    manifest = Manifest.from_directory(export)
    manifest.replace_fields(threshold=_THRESHOLDS[-1]).write_to_directory(export)
    best = _select_best(_evaluate_thresholds(Checker(export), records, min_precision), min_precision)
    metrics = {"sentences": len(records), **best.metrics}
    metrics |= {"threshold": best.threshold, "min_precision": min_precision}
    write_export_metadata(export, manifest.replace_fields(threshold=best.threshold, held_out=metrics))


def write_export_metadata(export: Path, manifest: Manifest) -> None:
    manifest.write_to_directory(export)
    (export / MODEL_CARD_FILE).write_text(render_model_card(manifest), "utf-8")


def _count_edits(result: ValidationResult) -> int:
    return int(result.counts[:, :2].sum())


def _evaluate_thresholds(
    checker: Checker, records: Sequence[Record], min_precision: float
) -> list[ValidationResult]:
    """The results with at least `_MIN_EDITS` edits, from the highest threshold down."""
    results = []
    for threshold in _THRESHOLDS:
        result = evaluate_checker(checker.copy_with_threshold(threshold), records)
        if _count_edits(result) >= _MIN_EDITS:
            results.append(result)
            is_reliable = _count_edits(result) >= 10 * _MIN_EDITS
            if is_reliable and result.metrics["precision"] < min_precision - _EARLY_STOP_MARGIN:
                break
    return results


def _select_best(results: Sequence[ValidationResult], min_precision: float) -> ValidationResult:
    if not results:
        raise UnattainablePrecisionError(
            f"precision cannot be measured: the policy makes fewer than {_MIN_EDITS} edits in the held-out "
            "data at every threshold. Pass more data with --valid"
        )
    if eligible := [result for result in results if result.metrics["precision"] >= min_precision]:
        return max(eligible, key=lambda result: result.metrics["f_half"])
    nearest = max(results, key=lambda result: result.metrics["precision"])
    raise UnattainablePrecisionError(
        f"--min-precision {min_precision:g} is out of reach: the best is {nearest.metrics['precision']:.1f}, "
        f"at threshold {nearest.threshold:.2f}, with {_count_edits(nearest):,} edits"
    )
