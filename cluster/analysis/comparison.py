"""Comparing runs by config, data, cost and held-out quality."""

from collections import Counter
from collections.abc import Iterator, Sequence

from altrans.cluster.config import diff_configs, load_config
from altrans.cluster.reporting.progress import format_duration, format_metric_list
from altrans.cluster.runs.results import Results
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.evaluation.scores import compute_paired_interval
from altrans.text.alignment import align_edits
from altrans.text.edit_types import classify_edit


def compare_runs(names: Sequence[str], runs: Sequence[RunDirectory]) -> Iterator[str]:
    """Lines that describe each run's best policy, and compare each later run with the first."""
    all_results = [Results.read_json(run.results) for run in runs]
    for name, run, results in zip(names, runs, all_results, strict=True):
        last_row = run.read_metrics()[-1]
        cost = f"{format_duration(last_row['seconds'])} and {last_row['sentences']:,} sentences"
        yield f"{name}: {format_metric_list(results.best_evaluation)}; cost {cost}"
    baseline = all_results[0]
    for name, run, results in zip(names[1:], runs[1:], all_results[1:], strict=True):
        yield f"\n{name} against {names[0]}"
        for key, (old, new) in diff_configs(load_config(runs[0].config), load_config(run.config)).items():
            yield f"  {key}: {old} -> {new}"
        yield f"  The data {'is the same' if results.fingerprint == baseline.fingerprint else 'differs'}."
        yield from (f"  {line}" for line in _compare_quality(baseline, results))


def _compare_quality(baseline: Results, other: Results) -> Iterator[str]:
    if baseline.records != other.records or not any(baseline.corrections):
        yield "They share no corrected held-out data, so give both policies to altrans evaluate."
        return
    counts = [results.compute_edit_counts(results.best_evaluation) for results in (other, baseline)]
    yield f"F0.5: {compute_paired_interval(*counts).format_points()}"
    before, after = _count_edits_by_type(baseline), _count_edits_by_type(other)
    deltas = {
        edit_type: [
            after[edit_type, is_correct] - before[edit_type, is_correct] for is_correct in (True, False)
        ]
        for edit_type, _ in before + after
    }
    yield f"{'Edit type, worst first':<28}{'correct':>8}{'incorrect':>10}"
    for edit_type, (correct, incorrect) in sorted(deltas.items(), key=lambda item: item[1][0] - item[1][1]):
        yield f"{edit_type:<28}{correct:>+8}{incorrect:>+10}"


def _count_edits_by_type(results: Results) -> Counter[tuple[str, bool]]:
    """The best policy's edits, by type and by whether they match a gold edit."""
    counts: Counter[tuple[str, bool]] = Counter()
    for record, revision in zip(results.records, results.best_evaluation.revisions, strict=True):
        gold = {
            edit.key for correction in record.corrections for edit in align_edits(record.draft, correction)
        }
        edits = align_edits(record.draft, revision) if record.corrections else ()
        counts.update((classify_edit(edit), edit.key in gold) for edit in edits)
    return counts
