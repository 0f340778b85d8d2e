"""Showing which edits a run's judges reward, and how other weights would rank the same edits."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.table import Column, Table

from altrans.cluster.analysis.reweighting import Reweighting
from altrans.cluster.analysis.scored_edits import ScoredEdits, get_weighted_judges, load_scored_edits
from altrans.cluster.config import TrainConfig, diff_configs, load_config
from altrans.cluster.reporting.progress import print_judge_summary
from altrans.cluster.runs.results import Results
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.errors import AltransError
from altrans.evaluation.scores import compute_paired_interval
from altrans.evaluation.validation_metrics import ValidationResult
from altrans.text.diff import format_word_diff

_OVERRIDABLE_KEYS = ("rewards.", "episode.edit_cost", "rl.kl_weight", "data", "valid")
_CONTEXT_CHARACTERS = 45
_MIN_LISTED_MAGNITUDE = 0.005


class _WeightedRewards:
    """The reward of each sampled edit under one config. Judges are keyed by `term.judge`."""

    def __init__(self, config: TrainConfig, scored_edits: ScoredEdits) -> None:
        judges = get_weighted_judges(config.rewards, scored_edits.scores)
        if not judges:
            raise AltransError("no judge with a nonzero weight applies to this run's data")
        self.kl_weight, self._edit_cost = config.rl.kl_weight, config.episode.edit_cost
        self.weights = {".".join(judge_id): weight for judge_id, (weight, _) in judges.items()}
        self.by_judge = {".".join(key): weight * np.array(scores) for key, (weight, scores) in judges.items()}
        self.total = self.sum_rewards(self.weights)
        self.reference_free_judges = [f"{term}.{name}" for term, name in judges if name != "reference"]
        """The judges that do not read the corrections against which F0.5 is measured."""

    def sum_rewards(self, judge_names: Iterable[str]) -> NDArray[np.float64]:
        return np.sum([self.by_judge[name] for name in judge_names], axis=0) - self._edit_cost


def inspect_run(
    run: RunDirectory,
    overrides: Sequence[str],
    sentence_count: int | None,
    list_length: int,
    console: Console,
) -> None:
    results = Results.read_json(run.results)
    configs = [load_config(run.config), load_config(run.config, overrides)]
    changed_keys = diff_configs(*configs).keys()
    for key in changed_keys:
        if not key.startswith(_OVERRIDABLE_KEYS):
            raise AltransError(
                f"{key} does not change how edits are ranked: give rewards.*, rl.kl_weight or episode.edit_cost"
            )
    if results.judge_statistics:
        console.print("During RL:")
        print_judge_summary(console, results)
        console.print()
    scored_edits = load_scored_edits(run, results, configs, sentence_count)
    original, preview = (_WeightedRewards(config, scored_edits) for config in configs)
    reweighting = Reweighting(scored_edits, results)
    print_extremes = partial(_print_extremes, console, scored_edits, results.drafts, list_length)
    edit_count, sentence_count = len(scored_edits.edits), len(scored_edits.sentences)
    console.print(f"The policy proposes {edit_count:,} edits in {sentence_count:,} held-out sentences.\n")
    console.print(_build_judge_table(preview, reweighting))
    for name, values in preview.by_judge.items():
        print_extremes(f"Highest reward from {name}", f"Lowest reward from {name}", values)
    print_extremes("Highest total reward", "Lowest total reward", preview.total)
    variants = {"the run's weights": original}
    if changed_keys - {"data", "valid"}:
        variants["these weights"] = preview
        old, new = (reweighting.compute_log_odds(item.total, item.kl_weight) for item in (original, preview))
        rank_changes = np.argsort(np.argsort(new)) - np.argsort(np.argsort(old))
        print_extremes("Largest rise in rank", "Largest fall in rank", rank_changes, "+6d")
    if not reweighting.is_correct.any():
        console.print("\nNo edit here matches a gold edit, so F0.5 is not measured.")
        return
    console.print()
    console.print(_build_quality_table(variants, reweighting))
    if any(item.reference_free_judges != list(item.weights) for item in variants.values()):
        console.print("F0.5 leaves out the reference judge, which reads the corrections.")


def _create_table(first_heading: str, *headings: str) -> Table:
    columns = (Column(heading, justify="right") for heading in headings)
    return Table(first_heading, *columns, box=None, pad_edge=False)


def _build_judge_table(rewards: _WeightedRewards, reweighting: Reweighting) -> Table:
    masks = {
        "mean reward": np.ones_like(reweighting.is_correct),
        "correct edits": reweighting.is_correct,
        "incorrect edits": reweighting.is_incorrect,
    }
    masks = {title: mask for title, mask in masks.items() if mask.any()}
    rows = [(name, f"{weight:g}", rewards.by_judge[name]) for name, weight in rewards.weights.items()]
    table = _create_table("Judge", "weight", *masks)
    for name, weight, values in [*rows, ("total, less the edit cost", "", rewards.total)]:
        table.add_row(name, weight, *(f"{values[mask].mean():+.2f}" for mask in masks.values()))
    return table


def _build_quality_table(variants: dict[str, _WeightedRewards], reweighting: Reweighting) -> Table:
    last = list(variants.values())[-1]
    rows = {title: (rewards, rewards.reference_free_judges) for title, rewards in variants.items()}
    rows |= {f"{name} alone": (last, [name]) for name in last.reference_free_judges}
    table = _create_table("Edits reweighted by", "F0.5", "precision", "recall", "change, with 95% interval")
    baseline = reweighting.compute_edit_counts(reweighting.compute_log_odds(last.sum_rewards([]), 1.0))
    table.add_row("nothing", *_format_scores(baseline), "")
    for title, (rewards, judge_names) in rows.items():
        log_odds = reweighting.compute_log_odds(rewards.sum_rewards(judge_names), rewards.kl_weight)
        counts = reweighting.compute_edit_counts(log_odds)
        table.add_row(
            title, *_format_scores(counts), compute_paired_interval(counts, baseline).format_points()
        )
    return table


def _format_scores(counts: np.ndarray) -> list[str]:
    metrics = ValidationResult(0.0, [], counts).metrics
    return [f"{metrics[name]:.1f}" for name in ("f_half", "precision", "recall")]


def _print_extremes(
    console: Console,
    scored_edits: ScoredEdits,
    drafts: Sequence[str],
    list_length: int,
    top_title: str,
    bottom_title: str,
    values: np.ndarray,
    format_spec: str = "+6.2f",
) -> None:
    """List the edits with the highest and lowest `values`, omitting values near 0."""
    descending = np.argsort(-values, kind="stable")
    for title, order in (top_title, descending), (bottom_title, descending[::-1]):
        if indices := [index for index in order[:list_length] if abs(values[index]) >= _MIN_LISTED_MAGNITUDE]:
            console.print(f"\n{title}")
        for index in indices:
            edit = scored_edits.edits[index]
            label = {True: "correct", False: "incorrect", None: ""}[edit.is_correct]
            excerpt = _format_excerpt(drafts[edit.sentence], edit.text)
            console.print(f"  {values[index]:{format_spec}}  p={edit.probability:.2f}  {label:<9}  {excerpt}")


def _format_excerpt(draft: str, revision: str) -> str:
    diff = format_word_diff(draft, revision)
    offset = next((index for index, character in enumerate(draft) if diff[index] != character), len(draft))
    start = max(offset - _CONTEXT_CHARACTERS, 0)
    end = offset + max(len(diff) - len(draft), 0) + _CONTEXT_CHARACTERS
    text = "…" * (start > 0) + diff[start:end] + "…" * (end < len(diff))
    return "".join(character if character.isprintable() else " " for character in text)
