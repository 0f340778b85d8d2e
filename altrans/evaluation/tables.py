"""A report as tables for the terminal. Scores are shown as percentages."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich import box
from rich.table import Column, Table
from rich.text import Text

from altrans.evaluation.report import EvaluationReport
from altrans.evaluation.scores import ConfidenceInterval

Formatter = Callable[[Any], str]


def _format_percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


# For each table, its columns: a heading, the metric's dotted key in a system's result, and its formatter.
_TABLES: dict[str, list[tuple[str, str, Formatter]]] = {
    "Correction": [
        ("Precision", "errant.precision", _format_percent),
        ("Recall", "errant.recall", _format_percent),
        ("F0.5", "errant.f_half", _format_percent),
        ("GLEU", "gleu", _format_percent),
        ("Changed", "changed", _format_percent),
        ("Clean changed", "clean_changed", _format_percent),
    ],
    "The first system's lead": [
        ("F0.5 (95% interval)", "first_minus_this", lambda raw: ConfidenceInterval(**raw).format_points())
    ],
    "Detection by word": [
        ("Accuracy", "detection.accuracy", _format_percent),
        ("Precision", "detection.precision", _format_percent),
        ("Recall", "detection.recall", _format_percent),
        ("F1", "detection.f1", _format_percent),
        ("AUC", "detection.auc", _format_percent),
    ],
    "Cost": [
        ("Parameters", "cost.parameters", lambda count: f"{count / 1e6:,.1f}M"),
        ("GFLOPs a sentence", "cost.flops_per_sentence", lambda flops: f"{flops / 1e9:,.2f}"),
        ("Latency (ms)", "cost.latency_ms", "{:,.1f}".format),
        ("Sentences a second", "cost.sentences_per_s", "{:,.1f}".format),
    ],
}


def build_report_tables(report: EvaluationReport) -> Iterator[Table]:
    """Rows and columns with no values are omitted."""
    results = [*report["systems"], report["never_editing"]]
    for title, columns in _TABLES.items():
        visible = [
            column for column in columns if any(_get_metric(r, column[1]) is not None for r in results)
        ]
        rows = [
            [result["name"], *(_format_cell(result, key, formatter) for _, key, formatter in visible)]
            for result in results
        ]
        if visible:
            yield _build_table(
                [title, *(heading for heading, _, _ in visible)], [r for r in rows if any(r[1:])]
            )
    for dimension in ("level", "annotator", "type"):
        if any(system.get(f"by_{dimension}") for system in report["systems"]):
            yield _build_breakdown_table(dimension, report["systems"])


def _get_metric(result: Any, key: str) -> Any:
    for name in key.split("."):
        result = result and result.get(name)
    return result


def _format_cell(result: EvaluationReport, key: str, formatter: Formatter) -> str:
    value = _get_metric(result, key)
    return "" if value is None else formatter(value)


def _build_breakdown_table(dimension: str, systems: Sequence[EvaluationReport]) -> Table:
    breakdowns = [system[f"by_{dimension}"] for system in systems]
    names = sorted({name for breakdown in breakdowns for name in breakdown})
    rows = [[name, *(_format_scores(breakdown.get(name)) for breakdown in breakdowns)] for name in names]
    return _build_table([f"P / R / F0.5 by {dimension}", *(system["name"] for system in systems)], rows)


def _format_scores(scores: EvaluationReport | None) -> str:
    if scores is None:
        return ""
    return " /".join(f"{_format_percent(scores[key]):>5}" for key in ("precision", "recall", "f_half"))


def _build_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    columns = [
        Column(Text(heading), justify="right" if index else "left", overflow="fold")
        for index, heading in enumerate(headings)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))
    return table
