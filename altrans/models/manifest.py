"""`policy.json`: everything that determines a policy's output apart from its weights, and its model card."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import Field

from altrans.data.licenses import ProvenanceEntry, permits_commercial_use
from altrans.errors import AltransError
from altrans.models.aligner.spec import AlignerSpec
from altrans.models.picture_config import PictureConfig
from altrans.settings import Settings
from altrans.storage import fetch_local_copy
from altrans.text.actions import ActionVocabulary
from altrans.text.style import PolicyStyle
from altrans.versioned import read_versioned_model

MANIFEST_FILE = "policy.json"
WEIGHTS_FILE = "weights.safetensors"
TOKENIZER_FILE = "tokenizer.json"
MODEL_FILE = "model.onnx"
IMAGE_MODEL_FILE = "picture.onnx"
ALIGNER_MODEL_FILE = "aligner.onnx"
MODEL_CARD_FILE = "README.md"
SHIPPED_POLICY_DIRECTORY = Path(__file__).parents[1] / "weights" / "policy"

_CARD_METRICS = {"sentences": "Sentences", "precision": "Precision", "recall": "Recall", "f_half": "F0.5"}


class NetworkConfig(Settings):
    encoder: str = "distilbert/distilroberta-base"
    """A BERT-family model: its name on the Hugging Face hub, or a directory."""

    revision: str | None = None
    """The encoder's commit. A policy records the one that it was trained on."""

    adapter_size: int = Field(default=64, ge=1)
    head_size: int = Field(default=128, ge=1)
    lora_rank: int = Field(default=0, ge=0)
    """The rank of LoRA updates to every linear layer of the encoder; 0 for none. Export merges them."""


class VisionConfig(Settings):
    """The image features V that a policy was trained on."""

    config: PictureConfig
    region_count: int
    width: int
    aligner: AlignerSpec | None = None
    """Without an aligner, V reaches the heads through gated cross-attention."""

    unfrozen_layers: int = Field(default=0, ge=0)
    """The number of final image encoder layers that are stored in the policy's weights."""


class Manifest(Settings):
    format: Literal[1, 2] = 2
    """Format 2 adds `lora_rank`, span phrases and `style`."""

    network: NetworkConfig
    unfrozen_layers: int = Field(default=0, ge=0)
    """The number of final text encoder layers that are stored in the policy's weights."""

    vision: VisionConfig | None = None
    threshold: float = Field(default=0.5, gt=0, le=1)
    passes: int = Field(default=3, ge=1)
    provenance: tuple[ProvenanceEntry, ...] = ()
    held_out: dict[str, float] = Field(default_factory=dict)
    """Metrics on the held-out data of the run that produced the policy."""

    style: PolicyStyle = PolicyStyle()
    substitutes: tuple[str, ...] = ()
    inserts: tuple[str, ...] = ()

    @cached_property
    def vocabulary(self) -> ActionVocabulary:
        visual_words = tuple(self.aligner.lexicon.visual_words) if self.aligner else ()
        return ActionVocabulary(self.substitutes, self.inserts, visual_words)

    @property
    def aligner(self) -> AlignerSpec | None:
        return self.vision.aligner if self.vision else None

    @property
    def trainable_vision(self) -> VisionConfig | None:
        """`vision` if the image encoder is trained. Only then is that encoder part of the network."""
        return self.vision if self.vision and self.vision.unfrozen_layers else None

    def replace_fields(self, **changes: object) -> "Manifest":
        """A validated copy in the current format. `model_copy` would keep the cached `vocabulary`."""
        fields = {name: getattr(self, name) for name in Manifest.model_fields if name != "format"}
        return Manifest.model_validate(fields | changes)

    def write_to_directory(self, directory: Path) -> None:
        (directory / MANIFEST_FILE).write_text(self.model_dump_json(indent=1) + "\n", "utf-8")

    @classmethod
    def from_directory(cls, directory: Path) -> "Manifest":
        return read_versioned_model(cls, directory / MANIFEST_FILE)


def find_policy(name: str | Path | None) -> Path:
    """The policy directory, given that directory or its run's. None and "shipped" select the shipped policy."""
    if name is None or name == "shipped":
        return SHIPPED_POLICY_DIRECTORY
    root = fetch_local_copy(name)
    for directory in (root, root / "policy"):
        if (directory / MANIFEST_FILE).is_file():
            return directory
    raise AltransError(f"no policy at '{name}': expected {MANIFEST_FILE} or policy/{MANIFEST_FILE} in it")


def compute_policy_version(directory: Path) -> str:
    """A short digest of the manifest and the weights."""
    content = (directory / MANIFEST_FILE).read_bytes() + (directory / WEIGHTS_FILE).read_bytes()
    return hashlib.sha256(content).hexdigest()[:12]


def format_license_restrictions(manifest: Manifest) -> str:
    """The provenance entries that prevent commercial use, with their licenses. Empty if there are none."""
    return ", ".join(
        f"{e.name} ({e.license})" for e in manifest.provenance if not permits_commercial_use(e.license)
    )


def render_model_card(manifest: Manifest) -> str:
    network, vision = manifest.network, manifest.vision
    restrictions = format_license_restrictions(manifest)
    lines = [
        "# An altrans policy",
        "",
        "A sequence tagger that corrects English sentences by keeping, deleting, inserting and substituting words.",
        f"Its weights are adapters{', LoRA updates' * bool(network.lora_rank)} and heads "
        f"over `{network.encoder}` (revision `{network.revision or 'local'}`).",
        f"It has {manifest.vocabulary.first_visual_action} text actions, applies an edit whose probability reaches "
        f"{manifest.threshold:.2f}, and decodes in up to {manifest.passes} passes.",
        f"Its image encoder is `{vision.config.encoder}`." if vision else "It has no image encoder.",
        "",
        "## License",
        "",
        f"**Not for commercial use**, because of: {restrictions}."
        if restrictions
        else "All of its training data and pretrained models allow commercial use.",
        "",
        "| Source | Role | License |",
        "|---|---|---|",
        *(f"| {entry.name} | {entry.role} | {entry.license} |" for entry in manifest.provenance),
    ]
    if any(entry.license == "share-alike" for entry in manifest.provenance):
        lines += ["", "Share-alike sources may require that works derived from them carry the same license."]
    if "f_half" in manifest.held_out:
        lines += _render_metrics_section(manifest.held_out)
    if manifest.aligner:
        lines += _render_aligner_section(manifest.aligner)
    return "\n".join(lines) + "\n"


def _render_metrics_section(metrics: dict[str, float]) -> list[str]:
    method = "Edits are matched word by word against held-out data. The threshold was tuned on the same data."
    if min_precision := metrics.get("min_precision"):
        method += f"\nIt was set for a precision of at least {min_precision:g}; the metrics are the export's."
    return [
        "",
        "## Held-out metrics",
        "",
        method,
        "",
        f"| {' | '.join(_CARD_METRICS.values())} |",
        "|---" * len(_CARD_METRICS) + "|",
        f"| {' | '.join(f'{round(metrics[name], 1):g}' for name in _CARD_METRICS)} |",
    ]


def _render_aligner_section(spec: AlignerSpec) -> list[str]:
    lines = [
        "",
        "## Images",
        "",
        f"Its aligner replaces a word if the probability that the image contradicts it reaches {spec.threshold:.2f}.",
        f"Word categories that it replaces: {', '.join(spec.kinds) or 'none'}.",
    ]
    if metrics := spec.held_out:
        lines += [
            f"It was tuned on {metrics['captions']:.0f} held-out captions, and edits {metrics['false_alarms']:.1f}%.",
            "With one word of each corrupted:",
            "",
            "| Category | Restored, % | With shuffled images |",
            "|---|---|---|",
            *(
                f"| {kind} | {metrics[f'restored/{kind}']:.1f} | {metrics[f'restored_shuffled/{kind}']:.1f} |"
                for kind in spec.kinds
                if f"restored/{kind}" in metrics
            ),
        ]
    return lines
