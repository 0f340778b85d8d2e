"""Self-contained HTML pages with inline SVG charts, and a run's `report.html`."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from altrans.cluster.reporting.progress import build_judge_rows, format_judge_warnings, format_metrics
from altrans.cluster.runs.results import Results
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.files import write_atomically
from altrans.text.diff import iter_diff_segments

_CHART_METRICS = {
    "Held-out F0.5": ("held_out/f_half", "held_out/precision", "held_out/recall"),
    "Held-out reward": ("held_out/reward",),
    "Held-out selection metric": ("held_out/preference", "held_out/objective"),
    "Supervised loss": ("loss",),
    "Reward per episode, by term": ("reward",),
    "KL to the reference policy, per word": ("kl",),
    "Edit rate, per word": ("edit_rate",),
    "Entropy, per word": ("entropy",),
    "Gradient norm": ("gradient_norm",),
    "Staleness, in batches": ("staleness",),
    "Time per judge, in seconds per episode": ("judge_seconds",),
}
"""Each chart plots the named metrics and their children, such as `reward/grammar`."""


def render_chart(
    draw: Callable[[Axes], Any], size_inches: tuple[float, float] = (4.6, 2.7), png_path: Path | None = None
) -> Markup:
    """The chart as inline SVG. It is also written to `png_path`, if given."""
    figure = Figure(figsize=size_inches, layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    draw(axes)
    if png_path:
        with write_atomically(png_path) as temporary_path:
            figure.savefig(temporary_path, dpi=130)
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])


def write_page(path: Path, template_name: str, **context: Any) -> None:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("altrans.cluster"), autoescape=True)
    environment.globals["iter_diff_segments"] = iter_diff_segments
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(environment.get_template(template_name).render(context), "utf-8")


def write_run_report(run_directory: RunDirectory, results: Results) -> None:
    rows = run_directory.read_metrics()
    logged_keys = dict.fromkeys(key for row in rows for key in row)
    charts = {}
    for title, names in _CHART_METRICS.items():
        if keys := [key for key in logged_keys if any(f"{key}/".startswith(f"{name}/") for name in names)]:
            charts[title] = render_chart(partial(_draw_curves, rows, keys))
    write_page(
        run_directory.report,
        "run.html",
        title=f"Run {run_directory.path.resolve().name}",
        charts=charts,
        judge_rows=build_judge_rows(results),
        warnings=format_judge_warnings(results),
        evaluations=[
            (item.label, format_metrics(item), item is results.best_evaluation)
            for item in results.evaluations
        ],
        samples=results.sample_corrections(20) if results.evaluations else [],
        config=run_directory.config.read_text("utf-8"),
    )


def _draw_curves(rows: Sequence[Mapping[str, Any]], keys: Sequence[str], axes: Axes) -> None:
    for key in keys:
        x, y = zip(*((row["sentences"], row[key]) for row in rows if key in row), strict=True)
        marker = "o" if len(x) < 20 else ""
        axes.plot(x, y, marker=marker, markersize=3, linewidth=1.2, label=key.rpartition("/")[2])
    axes.set_xlabel("sentences trained on")
    if len(keys) > 1:
        axes.legend(frameon=False, fontsize="small")
