"""The config of a training run: a YAML recipe with `key=value` overrides."""

import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, Self, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import Field, ValidationError, model_validator

from altrans.agents.aligner.config import AlignerConfig
from altrans.agents.rl.config import RLConfig
from altrans.agents.supervised.config import ConvexConfig, SupervisedConfig
from altrans.data.sources import Source
from altrans.envs.config import EpisodeConfig
from altrans.errors import AltransError, suggest_name
from altrans.files import decode_text
from altrans.models.manifest import Manifest, NetworkConfig, find_policy
from altrans.models.picture_config import PictureConfig
from altrans.rewards.config import RewardConfig
from altrans.rewards.model import get_preference_weights
from altrans.settings import Settings, merge_dicts, validate_settings
from altrans.text.actions import SPAN_SEPARATOR, Phrase

_FROZEN_LORA = {"warm_start": {"train_lora": False}, "convex": {"train_lora": False}}
_FINE_TUNING_RATES = {"warm_start": {"learning_rate": 3e-4}}
_PREFERENCE_RATES = {"rl": {"learning_rate": 5e-4}}
_UNFROZEN_ENCODER_RATES = {
    "warm_start": {"learning_rate": 1e-4},
    "convex": {"learning_rate": 1e-5},
    "rl": {"learning_rate": 2e-5},
}

Recipe = str | Path | tuple[Path, Path] | None
"""A YAML file, the name of a packaged recipe, or a stored config and a YAML file that overrides it."""


class HeldOutConfig(Settings):
    fraction: float = Field(default=0.05, gt=0, lt=1)
    """Without `valid`, the fraction of writers, essays or images that is held out, selected by a fixed hash."""

    test_fraction: float = Field(default=0.0, ge=0, lt=0.5)
    """A further fraction that is neither trained nor tuned on. It is written to the run's `test.jsonl`."""

    max_sentences: int = Field(default=1500, ge=1)
    """The maximum size of the fixed sample that evaluations use."""


class ActionsConfig(Settings):
    min_count: int = Field(default=2, ge=1)
    """How often the corrections must need a word for it to become a substitute or insert action."""

    max_new: int = Field(default=3000, ge=0)
    """The maximum number of actions that one run learns from corrections."""

    substitutes: tuple[str, ...] = ()
    """Further actions that replace a word ("do not"), or a span ("in order to → to", also written with "->")."""

    inserts: tuple[str, ...] = ()
    """Further actions that insert a word or phrase."""

    @property
    def declared_phrases(self) -> list[Phrase]:
        substitutes = [Phrase(False, SPAN_SEPARATOR.join(_split_span(text))) for text in self.substitutes]
        return substitutes + [Phrase(True, text.strip()) for text in self.inserts]

    @model_validator(mode="after")
    def _check_phrases(self) -> Self:
        for text in (*self.substitutes, *self.inserts):
            source, *replacements = _split_span(text)
            if not source or len(replacements) > (text not in self.inserts):
                raise ValueError(
                    f"expected a phrase or, in substitutes, 'source -> replacement', got {text!r}"
                )
        return self


def _split_span(text: str) -> list[str]:
    return [part.strip() for part in re.split("→|->", text)]


class DivergenceConfig(Settings):
    """Limits that each RL evaluation must meet, relative to the last evaluation before RL."""

    min_changed_ratio: float = Field(default=0.1, ge=0, le=1)
    """Stop if the number of held-out sentences changed falls below this ratio. 0 disables the check."""

    max_f_half_drop: float = Field(default=5.0, ge=0, le=100)
    """Stop if reward rises while F0.5 falls significantly, by more points than this. 100 disables the check."""


class SelectionConfig(Settings):
    """How a run selects among its evaluations, and a sweep among its settings."""

    metric: str | None = Field(default=None, min_length=1)
    """`f_half`, `precision`, `recall`, `preference`, `reward/TERM`, or a `module.function` of the held-out revisions.

    Higher is better. By default `preference` if RL has a preference judge, and else `f_half`.
    """

    max_f_half_drop: float | None = Field(default=None, ge=0, le=100)
    """The loss of F0.5, in points, that another metric may cost. By default 1, if the loss is also significant."""


class TrackingConfig(Settings):
    mlflow: str | None = Field(default=None, min_length=1)
    """An MLflow tracking URI, such as `sqlite:///mlflow.db` or `https://mlflow.example.org`."""

    wandb: str | None = Field(default=None, pattern=r"^(offline|https?://.+)$")
    """`offline`, or a Weights & Biases server such as `https://api.wandb.ai`, which needs `WANDB_API_KEY`."""

    project: str = Field(default="altrans", min_length=1)
    """The MLflow experiment and the W&B project."""

    group: str | None = None
    """Groups related runs. For a sweep's trials it defaults to the name of the sweep directory."""


class TrainConfig(Settings):
    seed: int = Field(default=0, ge=0)
    data: tuple[Source, ...] = Field(default=(Source(path="starter"),), min_length=1)
    valid: tuple[Source, ...] = ()
    held_out: HeldOutConfig = HeldOutConfig()

    start_from: str | None = Field(default=None, alias="from")
    """The parent: a policy, a run, `shipped` or `none`. By default `shipped`, unless `network` is set."""

    network: NetworkConfig | None = None
    """The architecture of a policy that has no parent."""

    unfrozen_layers: int = Field(default=0, ge=0)
    """How many of the encoder's last layers train with the adapters. The parent's unfrozen layers always do."""

    unfrozen_image_layers: int = Field(default=0, ge=0)
    """The same for the image encoder, if the data has images. Images are then encoded at every step."""

    teacher: str | None = None
    """A policy, a run or `shipped`, which the supervised phases distill. It labels the uncorrected text."""

    image_encoder: PictureConfig | None = None
    """By default the parent's, or DINOv2. One that differs from the parent's resets the vision weights."""

    text_only: bool = False
    """Ignore the data's images, and drop the parent's vision weights."""

    aligner: AlignerConfig = AlignerConfig()
    actions: ActionsConfig = ActionsConfig()
    warm_start: SupervisedConfig = SupervisedConfig()
    convex: ConvexConfig = ConvexConfig()
    rl: RLConfig = RLConfig()
    divergence: DivergenceConfig = DivergenceConfig()
    selection: SelectionConfig = SelectionConfig()
    episode: EpisodeConfig = EpisodeConfig()
    rewards: RewardConfig = RewardConfig({})
    tracking: TrackingConfig = TrackingConfig()
    checkpoint_minutes: float = Field(default=5.0, gt=0)

    @property
    def parent(self) -> str | None:
        return _resolve_parent(self.start_from, self.network)

    @property
    def is_aligner_only(self) -> bool:
        """Such a run leaves the parent's text-only behavior unchanged, including its threshold."""
        other_epochs = self.warm_start.epochs or self.convex.epochs or self.rl.epochs
        return bool(self.parent and self.aligner.epochs and not (self.text_only or other_epochs))

    @model_validator(mode="before")
    @classmethod
    def _set_fine_tuning_defaults(cls, raw: Any) -> Any:
        """The learning rate for new adapters would cause a trained policy or encoder to forget."""
        if not isinstance(raw, dict):
            return raw
        if parent := _resolve_parent(raw.get("from"), raw.get("network")):
            raw = merge_dicts(_FROZEN_LORA, raw)
        if (with_lowest_rates := merge_dicts(_UNFROZEN_ENCODER_RATES, raw)) == raw:
            return raw  # A stored config states every rate, so its parent need not exist.
        if raw.get("unfrozen_layers") or raw.get("unfrozen_picture_layers") or _has_trained_encoder(parent):
            return with_lowest_rates
        if _has_preference_judge(raw.get("rewards", {})):
            raw = merge_dicts(_PREFERENCE_RATES, raw)
        return merge_dicts(_FINE_TUNING_RATES, raw) if parent else raw

    @model_validator(mode="after")
    def _check_network_has_no_parent(self) -> Self:
        if self.network and self.parent:
            raise ValueError(f"network cannot be set with from={self.parent}, which defines its own")
        return self

    def apply_overrides(self, overrides: Mapping[str, Any]) -> "TrainConfig":
        """A validated copy, with `overrides` given by dotted key."""
        sections = OmegaConf.create()
        for key, value in overrides.items():
            OmegaConf.update(sections, key, value)
        nested = cast(dict[str, Any], OmegaConf.to_object(sections))
        return validate_settings(TrainConfig, merge_dicts(self.model_dump(mode="json"), nested))

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def _resolve_parent(start_from: str | None, network: object) -> str | None:
    name = start_from or ("none" if network else "shipped")
    return None if name == "none" else name


def _has_preference_judge(raw_rewards: Any) -> bool:
    try:
        return bool(get_preference_weights(RewardConfig.model_validate(raw_rewards)))
    except ValidationError:  # Reported with its key when the field is validated.
        return False


def _has_trained_encoder(parent: str | None) -> bool:
    if not isinstance(parent, str):
        return False
    try:
        manifest = Manifest.from_directory(find_policy(parent))
    except AltransError:  # Reported when the run starts.
        return False
    return bool(manifest.unfrozen_layers or manifest.trainable_vision)


def split_arguments(arguments: Sequence[str]) -> tuple[str | None, list[str]]:
    """The recipe, if the first argument is one, and the `key=value` overrides."""
    if arguments and ("=" not in arguments[0] or Path(arguments[0]).suffix in (".yaml", ".yml")):
        return arguments[0], list(arguments[1:])
    return None, list(arguments)


def load_config(
    recipe: Recipe = None, overrides: Sequence[str] = (), options: Mapping[str, Any] | None = None
) -> TrainConfig:
    """`options` take precedence over `overrides`, and those over `recipe`."""
    return validate_settings(TrainConfig, merge_dicts(read_settings(recipe, overrides), options or {}))


def read_settings(recipe: Recipe, overrides: Sequence[str]) -> dict[str, Any]:
    if isinstance(recipe, tuple):
        return merge_dicts(read_settings(recipe[0], []), read_settings(recipe[1], overrides))
    for override in overrides:
        if "=" not in override:
            raise AltransError(f"expected key=value, got '{override}'")
    try:
        text = _read_recipe(recipe) if recipe else "{}"
        # OmegaConf would parse a file of essays as one long key, and the error would quote all of it.
        if not isinstance(yaml.compose(text), yaml.MappingNode | None):
            raise AltransError(f"{recipe}: expected keys and values. To train on it, pass it as --data")
        layers = OmegaConf.create(text), OmegaConf.from_dotlist(list(overrides))
        return merge_dicts(*(cast(dict[str, Any], OmegaConf.to_object(layer)) for layer in layers))
    except (yaml.YAMLError, OmegaConfBaseException, ValueError) as error:
        raise AltransError(f"cannot read the config {recipe or ''}: {error}") from error


def _read_recipe(recipe: str | Path) -> str:
    if Path(recipe).is_file():
        return decode_text(Path(recipe).read_bytes(), recipe)
    entries = files("altrans.configs").iterdir()
    packaged = {entry.name.removesuffix(".yaml"): entry for entry in entries if entry.name.endswith(".yaml")}
    if str(recipe) not in packaged:
        raise AltransError(
            f"no config file or recipe '{recipe}'; {suggest_name(Path(recipe).stem, packaged)}"
        )
    return packaged[str(recipe)].read_text("utf-8")


def diff_configs(old: Settings, new: Settings) -> dict[str, tuple[Any, Any]]:
    """The old and new value of each dotted key that differs."""
    before, after = (flatten_dict(config.model_dump(mode="json")) for config in (old, new))
    return {
        key: (before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)
    }


def flatten_dict(section: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves of nested dicts, by dotted key."""
    leaves: dict[str, Any] = {}
    for key, value in section.items():
        leaves |= (
            flatten_dict(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
        )
    return leaves
