"""A sweep's report, and its best config and policy."""

import shlex
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path

from markupsafe import Markup
from rich.console import Console
from rich.table import Table

from altrans.cluster.reporting.progress import format_judge_warnings
from altrans.cluster.reporting.run_report import render_chart, write_page
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.sweep.config import TrialSpec
from altrans.cluster.sweep.directory import FINISHED
from altrans.cluster.sweep.plots import abbreviate_keys, draw_metric, draw_ranking, draw_trade_off
from altrans.cluster.sweep.ranking import SettingResult, load_settings, rank_settings
from altrans.cluster.sweep.trade_off import TermScores, load_term_scores
from altrans.cluster.train.selection import get_selection_score
from altrans.data.corpus import Corpus
from altrans.errors import AltransError
from altrans.evaluation.scores import compute_paired_interval
from altrans.files import write_atomically

_MAX_DISAGREEMENTS = 15


def write_sweep_report(
    directory: RunDirectory, trials: Sequence[TrialSpec], metric: str, corpus: Corpus, console: Console
) -> None:
    """Also writes the best setting's config to `best.yaml`, and its best seed's policy to `policy/`."""
    settings = load_settings(directory.path, trials)
    term_scores, preference_scores = load_term_scores(directory.path, settings, corpus)
    scores = _get_scores(settings, metric, term_scores, preference_scores)
    settings = rank_settings(settings, scores, metric)
    best, rows = settings[0], _build_table(settings, metric, scores)
    table = Table(*rows[0], box=None)
    for row in rows[1:]:
        table.add_row(*row)
    console.print(table)
    evaluated = [setting for setting in settings if setting.is_evaluated]
    has_finished = best.status == FINISHED
    conclusion = _format_conclusion(evaluated, metric) if has_finished else "No setting finished."
    notes = _format_judge_notes(settings)
    write_page(
        directory.report,
        "sweep.html",
        title=f"Sweep {directory.path.resolve().name}",
        conclusion=conclusion,
        metric="F0.5" if metric == "f_half" else metric,
        notes=notes,
        table=rows,
        ranking=best.has_f_half and _render_ranking(evaluated, directory.path / "quality.png"),
        charts=evaluated and _render_charts(evaluated, metric, scores, term_scores, directory.path),
        disagreements=evaluated and _find_disagreements(evaluated),
        config=has_finished and best.trial.config.to_yaml(),
    )
    console.print("\n".join(["", *notes, conclusion, f"Report: {directory.report}"]))
    if not has_finished:
        raise AltransError(f"no setting finished; see {directory.report}")
    config_path = directory.path / "best.yaml"
    config_path.write_text(best.trial.config.to_yaml(), "utf-8")
    seed_scores = [
        get_selection_score(best.trial.config, results.best_evaluation) for results in best.results
    ]
    with write_atomically(directory.policy) as temporary_path:
        shutil.copytree(best.runs[seed_scores.index(max(seed_scores))].policy, temporary_path)
    new_seed = max(trial.config.seed for trial in trials) + 1
    console.print(
        f"Next, confirm it on a new seed: altrans train {shlex.quote(str(config_path))} seed={new_seed}"
    )


def _get_scores(
    settings: Sequence[SettingResult],
    metric: str,
    term_scores: TermScores,
    preference_scores: dict[int, float],
) -> dict[int, float]:
    """The selection metric of each evaluated setting. Rewards come from the common, unweighted judges."""
    if metric == "preference":
        return preference_scores
    if metric.startswith("reward/"):
        return {
            number: terms.get(metric.removeprefix("reward/"), 0.0) for number, terms in term_scores.items()
        }
    return {
        setting.trial.setting: setting.mean_selection_score for setting in settings if setting.is_evaluated
    }


def _format_conclusion(settings: Sequence[SettingResult], metric: str) -> str:
    best, *others = settings
    if metric != "f_half":
        caveat = " Every setting lost more F0.5 than selection.max_f_half_drop allows." * best.exceeds_limit
        return f"Setting {best.trial.setting} ranks first by {metric}.{caveat}"
    ties = [
        str(item.trial.setting)
        for item in others
        if compute_paired_interval(item.counts, best.counts).high >= 0
    ]
    sentences = [f"Setting {best.trial.setting} ranks first."]
    if ties:
        sentences.append(f"It is not significantly better than {', '.join(ties)}.")
    if best.gain.low <= 0:
        sentences.append("It is not significantly better than its starting policy.")
    return " ".join(sentences)


def _format_judge_notes(settings: Sequence[SettingResult]) -> list[str]:
    """The warnings of each setting's first seed, and the total time in the judges."""
    notes = [
        f"Setting {setting.trial.setting}: {warning}"
        for setting in settings
        for warning in format_judge_warnings(setting.results[0])
    ]
    statistics = [
        item
        for setting in settings
        for results in setting.results
        for item in results.judge_statistics.values()
    ]
    if statistics:
        notes.append(
            f"Time in the judges during RL, over all trials: {sum(item['seconds'] for item in statistics):,.1f} s"
        )
    return notes


def _build_table(
    settings: Sequence[SettingResult], metric: str, scores: Mapping[int, float]
) -> list[list[str]]:
    best, has_multiple_seeds = settings[0], any(len(setting.runs) > 1 for setting in settings)
    rows = []
    for setting in settings:
        number, status = setting.trial.setting, setting.status
        keys = abbreviate_keys(list(setting.trial.values))
        cells = {"setting": str(number)} | {
            f"{keys[key]} ": str(value) for key, value in setting.trial.values.items()
        }
        if metric != "f_half" and number in scores:
            cells[metric] = f"{scores[number]:.3f}"
        if setting.has_f_half:
            cells["F0.5"] = f"{setting.get_mean_metric('f_half'):.1f}"
            if has_multiple_seeds:
                cells["by seed"] = ", ".join(f"{score:.1f}" for score in setting.get_seed_metrics("f_half"))
            cells |= {name: f"{setting.get_mean_metric(name):.1f}" for name in ("precision", "recall")}
            cells["against its start"] = setting.gain.format_points()
            interval = compute_paired_interval(setting.counts, best.counts)
            cells["against the best"] = "" if setting is best else interval.format_points()
        is_over_limit = metric != "f_half" and status == FINISHED and setting.exceeds_limit
        rows.append(cells | {"status": "finished, over the F0.5 limit" if is_over_limit else status})
    headings = max((list(row) for row in rows), key=len)
    return [
        [heading.strip() for heading in headings],
        *([row.get(heading, "") for heading in headings] for row in rows),
    ]


def _render_ranking(settings: Sequence[SettingResult], png_path: Path) -> Markup:
    return render_chart(partial(draw_ranking, settings), (8, 1 + 0.32 * len(settings)), png_path)


def _render_charts(
    settings: Sequence[SettingResult],
    metric: str,
    scores: Mapping[int, float],
    term_scores: TermScores,
    sweep_path: Path,
) -> dict[str, Markup]:
    """If the metric is not F0.5, its first chart and its trade-off against F0.5 are also written as PNG files."""
    series = {} if metric == "f_half" else {metric: scores}
    if settings[0].has_f_half:
        series["F0.5"] = {setting.trial.setting: setting.get_mean_metric("f_half") for setting in settings}
    charts: dict[str, Markup] = {}
    for name, values in series.items():
        for key, short_key in abbreviate_keys(list(settings[0].trial.values)).items():
            png_path = sweep_path / "metric.png" if name == metric and not charts else None
            draw = partial(draw_metric, settings, key, name, values)
            charts[f"{name} over {short_key}"] = render_chart(draw, png_path=png_path)
    if len(series) == 2:
        rows = {number: {name: values[number] for name, values in series.items()} for number in scores}
        draw = partial(draw_trade_off, settings, rows, "F0.5", metric)
        charts[f"Trade-off: {metric} against F0.5"] = render_chart(
            draw, png_path=sweep_path / "trade_off.png"
        )
    for x_term, y_term in combinations(next(iter(term_scores.values()), {}), 2):
        draw = partial(draw_trade_off, settings, term_scores, x_term, y_term)
        charts[f"Trade-off: {y_term} against {x_term}"] = render_chart(draw)
    return charts


def _find_disagreements(settings: Sequence[SettingResult]) -> list[tuple[str, dict[str, list[int]]]]:
    """The drafts with the most distinct revisions, and the settings that produced each revision."""
    disagreements = []
    for index, draft in enumerate(settings[0].results[0].drafts):
        revisions = defaultdict(list)
        for setting in settings:
            revisions[setting.results[0].evaluations[-1].revisions[index]].append(setting.trial.setting)
        if len(revisions) > 1:
            disagreements.append((draft, dict(revisions)))
    return sorted(disagreements, key=lambda item: (-len(item[1]), len(item[0])))[:_MAX_DISAGREEMENTS]
