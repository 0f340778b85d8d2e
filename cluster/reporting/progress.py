"""A run's console output: progress (a live bar on a terminal, periodic lines otherwise) and the summary."""

import math
import shlex
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table

from altrans.agents.phase import TrainingProgress
from altrans.cluster.runs.results import Evaluation, Results
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.storage import get_local_path
from altrans.text.diff import format_word_diff

_LINE_INTERVAL_S = 30.0
_PROGRESS_METRICS = ("loss", "reward", "kl")
_EVALUATION_COLUMNS = {
    "f_half": ("F0.5", ".1f"),
    "precision": ("precision", ".1f"),
    "recall": ("recall", ".1f"),
    "reward": ("reward", ".3f"),
    "preference": ("preference", ".3f"),
    "objective": ("objective", ".3f"),
    "threshold": ("threshold", ".2f"),
}

ProgressCallback = Callable[[TrainingProgress, Mapping[str, float]], None]


def format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _format_status(position: TrainingProgress, metrics: Mapping[str, float]) -> str:
    remaining = format_duration(position.seconds * (1 - position.progress) / position.progress)
    rate = position.sentences / max(position.seconds, 1e-9)
    values = [f"{name} {metrics[name]:.3f}" for name in _PROGRESS_METRICS if name in metrics]
    return ", ".join([f"{position.progress:.0%}", f"{remaining} left", f"{rate:.0f} sentences/s", *values])


@contextmanager
def show_progress(console: Console, title: str) -> Iterator[ProgressCallback]:
    columns = TextColumn(title), BarColumn(20), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting", total=1)
        last_line_time = -_LINE_INTERVAL_S

        def update_progress(position: TrainingProgress, metrics: Mapping[str, float]) -> None:
            nonlocal last_line_time
            if not (position.sentences and position.progress):  # RL counts a batch before the update on it.
                return
            status = _format_status(position, metrics)
            bar.update(task, completed=position.progress, description=status)
            if not console.is_terminal and time.monotonic() - last_line_time >= _LINE_INTERVAL_S:
                last_line_time = time.monotonic()
                console.print(f"{title}: {status}")

        yield update_progress


def format_metrics(evaluation: Evaluation) -> dict[str, str]:
    """The displayed metrics, by column title."""
    metrics, columns = evaluation.metrics, _EVALUATION_COLUMNS.items()
    return {title: format(metrics[name], spec) for name, (title, spec) in columns if name in metrics}


def format_metric_list(evaluation: Evaluation) -> str:
    return ", ".join(f"{title} {value}" for title, value in format_metrics(evaluation).items())


def build_judge_rows(results: Results) -> list[list[str]]:
    """A table of what each judge contributed to RL, headings first. Empty if there was no RL."""
    rows = []
    for judge, totals in results.judge_statistics.items():
        count, change = max(totals.get("scored", 0), 1), results.get_judge_change(judge)
        mean, mean_square = (totals.get(name, 0) / count for name in ("score_sum", "score_squares"))
        rows.append(
            [
                judge,
                f"{totals.get('scored', 0):,.0f}",
                f"{100 * totals.get('rewarded', 0) / count:.3g}%",
                f"{mean:+.2f} ± {math.sqrt(max(mean_square - mean**2, 0)):.2f}",
                "{:+.3f} -> {:+.3f}".format(*change) if change else "",
            ]
        )
    return (
        [["Judge", "edits scored", "rewarded", "score, mean ± std", "held-out reward"], *rows] if rows else []
    )


def format_judge_warnings(results: Results) -> list[str]:
    return [
        f"RL has learned nothing from the judge {name}: {text}."
        for name, text in results.judge_warnings.items()
    ]


def print_judge_summary(console: Console, results: Results) -> None:
    if rows := build_judge_rows(results):
        table = Table(*rows[0], box=None)
        for row in rows[1:]:
            table.add_row(*row)
        console.print()
        console.print(table)
    for warning in format_judge_warnings(results):
        console.print(f"\n{warning}")


def print_summary(console: Console, run_directory: RunDirectory, results: Results, seconds: float) -> None:
    best = results.best_evaluation
    table = Table("Held-out", *format_metrics(best), "", box=None)
    for evaluation in results.evaluations:
        cells = [format_metrics(evaluation).get(title, "") for title in format_metrics(best)]
        table.add_row(evaluation.label, *cells, "kept" * (evaluation is best))
    console.print(f"\nFinished in {format_duration(seconds)}. Before and after:\n")
    console.print(table)
    if any(evaluation.scored_revisions for evaluation in results.evaluations):
        console.print("F0.5 sets aside the edits that the preference judges reward.")
    last = results.evaluations[-1]
    if any(last.metrics.get(name, 0) > best.metrics.get(name, 0) for name in ("preference", "objective")):
        console.print(
            "The last policy has a higher score but was not kept, because it lost too much F0.5 or diverged. "
            f"To use it anyway, export the latest file in {run_directory.location}/checkpoints."
        )
    if samples := results.sample_corrections(6):
        console.print("\nSample corrections:")
    for draft, revision in samples:
        console.print(f"  {format_word_diff(draft, revision)}")
    print_judge_summary(console, results)
    location = shlex.quote(run_directory.location)
    if get_local_path(run_directory.location):
        report, export = str(run_directory.report), shlex.quote(str(run_directory.path / "export"))
    else:
        report, export = f"{run_directory.report.name} in {location}", "export"
    console.print(f"\nCurves: {report}")
    if results.judge_warnings:
        console.print(f"Check the judges before you use this policy: altrans inspect {location}")
    else:
        console.print(f"Next: altrans export {location} --out {export}")
