"""A sweep's search space, and the trials that it expands to."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
import yaml
from pydantic import Field, model_validator

from altrans.cluster.config import Recipe, TrainConfig, read_settings
from altrans.cluster.train.selection import get_selection_metric
from altrans.errors import AltransError
from altrans.settings import Settings, merge_dicts, validate_settings

_RANGE = re.compile(r"([\d.e+-]+?)\.\.([\d.e+-]+)")
_SECTIONS_AFTER_WARM_START = ("rewards", "rl", "divergence", "convex", "episode")
_MAX_TRIALS = 1000


class SweepConfig(Settings):
    settings: list[dict[str, Any]] = Field(default_factory=list)
    """Explicit combinations, each of values by dotted key. `grid` and `random` apply to every one."""

    grid: dict[str, list[Any]] = Field(default_factory=dict)
    """The values of each dotted key. Every combination is tried."""

    random: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """The range of each dotted key, sampled uniformly."""

    samples: int = Field(default=8, ge=1)
    """The number of random samples for each combination of the grid."""

    seeds: list[int] = Field(default=[0], min_length=1)
    early_stopping: bool = False
    """Stop a setting at an evaluation where its first seed is in the lower half (ASHA)."""

    wait_for_nodes: bool = False
    """Start on a cluster that cannot fit a trial yet, because it autoscales."""

    gpus_per_trial: float | None = Field(default=None, ge=0, le=1)
    """The GPU fraction that each trial's driver reserves. By default, concurrent trials split the node's GPUs."""

    @property
    def keys(self) -> list[str]:
        explicit_keys = (key for setting in self.settings for key in setting)
        return list(dict.fromkeys([*explicit_keys, *self.grid, *self.random]))

    @model_validator(mode="after")
    def _check_search_space(self) -> Self:
        if not self.keys:
            raise ValueError("nothing to vary: give values such as rewards.grammar.weight=0.5,1,2")
        if "seed" in self.keys:
            raise ValueError("to vary the seed, give sweep.seeds=[0,1]")
        if "selection.metric" in self.keys:
            raise ValueError("selection.metric cannot vary, since it ranks the trials")
        if any(setting.keys() != self.settings[0].keys() for setting in self.settings):
            raise ValueError("every entry of sweep.settings must have the same keys")
        for key in self.keys:
            if sum(key in space for space in (*self.settings[:1], self.grid, self.random)) > 1:
                raise ValueError(f"{key} is varied in more than one of sweep.settings, grid and random")
        for key, (low, high) in self.random.items():
            if low >= high:
                raise ValueError(
                    f"the range of {key} must be low..high with low < high, got {low:g}..{high:g}"
                )
        return self


class TrialSpec(NamedTuple):
    setting: int
    """Trials that differ only in their seed share this number."""

    values: dict[str, Any]
    """The swept values, by dotted key."""

    config: TrainConfig

    @property
    def name(self) -> str:
        return f"{self.setting}-seed{self.config.seed}"


class Sweep(Settings):
    base: TrainConfig
    sweep: SweepConfig

    @property
    def has_shared_warm_start(self) -> bool:
        """Whether no swept key affects the warm start, and every trial has a later phase to train."""
        return all(key.partition(".")[0] in _SECTIONS_AFTER_WARM_START for key in self.sweep.keys) and all(
            trial.config.convex.epochs or trial.config.rl.epochs for trial in self.build_trials()
        )

    @property
    def metric(self) -> str:
        """The selection metric of all trials: `preference` by default if any of them has a preference judge."""
        metrics = [get_selection_metric(trial.config) for trial in self.build_trials()]
        return "preference" if "preference" in metrics else metrics[0]

    def build_trials(self) -> list[TrialSpec]:
        """Deterministic, so that a sweep can resume, and free of Ray, so that bad values fail at once."""
        space, rng = self.sweep, np.random.default_rng(self.base.seed)
        samples, explicit_settings = range(space.samples if space.random else 1), space.settings or [{}]
        trial_count = prod(map(len, (explicit_settings, *space.grid.values(), samples, space.seeds)))
        if not 1 <= trial_count <= _MAX_TRIALS:
            raise AltransError(f"a sweep must have from 1 to {_MAX_TRIALS} trials, got {trial_count}")
        settings = [
            setting
            | dict(zip(space.grid, grid_values, strict=True))
            | {key: float(f"{rng.uniform(*bounds):.3g}") for key, bounds in space.random.items()}
            for setting in explicit_settings
            for grid_values in product(*space.grid.values())
            for _ in samples
        ]
        return [
            TrialSpec(number, values, self.base.apply_overrides({**values, "seed": seed}))
            for number, values in enumerate(settings, start=1)
            for seed in dict.fromkeys(space.seeds)
        ]

    def to_yaml(self) -> str:
        sections = {**self.base.model_dump(mode="json"), "sweep": self.sweep.model_dump(mode="json")}
        return yaml.safe_dump(sections, sort_keys=False)


def load_sweep(recipe: Recipe, overrides: Sequence[str], options: Mapping[str, Any]) -> Sweep:
    """A training config with a `sweep` section. `key=0,1,2` adds a grid to it, and `key=0..2` a random range."""
    fixed_overrides, space = [], dict[str, dict[str, Any]](grid={}, random={})
    for override in overrides:
        key, _, value = override.partition("=")
        if bounds := _RANGE.fullmatch(value):
            space["random"][key] = bounds.groups()
        elif "," in value and value[0] not in "[{\"'":
            space["grid"][key] = read_settings(None, [f"values=[{value}]"])["values"]
        else:
            fixed_overrides.append(override)
    raw = merge_dicts(read_settings(recipe, fixed_overrides), {**options, "sweep": space})
    sweep = validate_settings(SweepConfig, raw.pop("sweep"))
    base = validate_settings(TrainConfig, raw)
    if base.parent and not (base.warm_start.epochs or base.convex.epochs):
        # New actions would change the shared starting policy, with no supervised phase to train them.
        base = validate_settings(TrainConfig, merge_dicts({"actions": {"max_new": 0}}, raw))
    return Sweep(base=base, sweep=sweep)
