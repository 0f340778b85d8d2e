"""The plots in a sweep's report. A hollow marker is a setting that did not finish."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from altrans.cluster.sweep.directory import FINISHED
from altrans.cluster.sweep.ranking import SettingResult

_BLUE, _GRAY = "#1f5fa8", "#7a8494"


def abbreviate_keys(keys: Sequence[str]) -> dict[str, str]:
    """`rewards.grammar.judges.masked_lm.weight` becomes `masked_lm`, unless two abbreviations collide."""
    short_keys = {key: key.split(".")[-2 if key.endswith(".weight") else -1] for key in keys}
    return short_keys if len(set(short_keys.values())) == len(short_keys) else {key: key for key in keys}


def draw_ranking(settings: Sequence[SettingResult], axes: Axes) -> None:
    short_keys, labels = abbreviate_keys(list(settings[0].trial.values)), []
    for row, setting in enumerate(settings):
        gain, low, high = (100 * value for value in setting.gain)
        axes.plot([low, high], [row, row], color=_BLUE)
        _draw_marker(axes, setting, gain, row)
        values = ", ".join(f"{short_keys[key]} {value}" for key, value in setting.trial.values.items())
        labels.append(f"{values} ({setting.trial.setting})")
    axes.set_yticks(range(len(settings)), labels, parse_math=False)
    axes.axvline(0, color=_GRAY, linestyle=":")
    axes.set(ylim=(len(settings) - 0.5, -0.5), xlabel="change in held-out F0.5, with its 95% interval")


def draw_metric(
    settings: Sequence[SettingResult], key: str, metric: str, scores: Mapping[int, float], axes: Axes
) -> None:
    values = [setting.trial.values[key] for setting in settings]
    if not all(isinstance(value, int | float) for value in values):
        values = list(map(str, values))
    points = [(value, scores[setting.trial.setting]) for value, setting in zip(values, settings, strict=True)]
    _draw_numbered_points(axes, settings, points)
    start_scores = {setting.get_mean_metric("f_half", 0) for setting in settings if metric == "F0.5"}
    if len(start_scores) == 1:
        axes.axhline(start_scores.pop(), color=_GRAY, linestyle=":", label="start")
        axes.legend(frameon=False, fontsize="small")
    axes.set(xlabel=key, ylabel=metric)


def draw_trade_off(
    settings: Sequence[SettingResult],
    scores: Mapping[int, Mapping[str, float]],
    x_term: str,
    y_term: str,
    axes: Axes,
) -> None:
    scored_settings = [setting for setting in settings if setting.trial.setting in scores]
    rows = [scores[setting.trial.setting] for setting in scored_settings]
    _draw_numbered_points(axes, scored_settings, [(row[x_term], row[y_term]) for row in rows])
    axes.set(xlabel=x_term, ylabel=y_term)


def _draw_marker(axes: Axes, setting: SettingResult, x: Any, y: float) -> None:
    axes.plot(x, y, "o", color=_BLUE, markerfacecolor=_BLUE if setting.status == FINISHED else "white")


def _draw_numbered_points(
    axes: Axes, settings: Sequence[SettingResult], points: Sequence[tuple[Any, float]]
) -> None:
    numbers_by_point = defaultdict(list)
    for setting, point in zip(settings, points, strict=True):
        _draw_marker(axes, setting, *point)
        numbers_by_point[point].append(str(setting.trial.setting))
    for point, numbers in numbers_by_point.items():
        axes.annotate(", ".join(numbers), point, xytext=(4, 4), textcoords="offset points")
    axes.margins(0.15)
    axes.locator_params("y", nbins=5)
