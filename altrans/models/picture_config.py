"""The image encoder's configuration. Imports no torch, so that an exported checker can read it."""

from pathlib import Path
from typing import Any, Literal, cast, get_args

from pydantic import Field, field_validator, model_validator

from altrans.errors import suggest_name
from altrans.settings import Settings

EncoderLibrary = Literal["transformers", "timm", "torchvision", "open_clip", "detr", "siglip"]

_DETR_GRID = 4


class PictureConfig(Settings):
    encoder: str = "facebook/dinov2-small"
    """A transformers name or directory, `timm:NAME`, `torchvision:vgg19`, `open_clip:ARCH/PRETRAINED`, `detr:NAME`
    or `siglip:NAME`."""

    weights: Path | None = None
    """Local weights in place of a download: a directory for transformers, DETR and SigLIP, else a file."""

    revision: str | None = Field(default=None, exclude_if=lambda revision: revision is None)
    """The hub model's commit. The default is the commit that altrans pins for it, or else the latest."""

    grid: int = Field(default=2, ge=1, le=16)
    """The feature map is average-pooled to `grid` x `grid` cells. DETR keeps that many detections instead."""

    @property
    def library(self) -> EncoderLibrary:
        return cast(EncoderLibrary, _split_encoder(self.encoder)[0])

    @property
    def name(self) -> str:
        """The encoder without its library's prefix."""
        return _split_encoder(self.encoder)[1]

    @property
    def source(self) -> str:
        """The setting that may be a path to local weights. A timm or torchvision name never is."""
        sources = {"timm": "", "torchvision": "", "open_clip": self.name.partition("/")[2]}
        return str(self.weights or sources.get(self.library, self.name))

    @property
    def region_count(self) -> int:
        return 1 + self.grid**2

    @model_validator(mode="before")
    @classmethod
    def _set_default_detr_grid(cls, raw_value: Any) -> Any:
        is_detr = isinstance(raw_value, dict) and _split_encoder(str(raw_value.get("encoder")))[0] == "detr"
        return {"grid": _DETR_GRID, **raw_value} if is_detr else raw_value

    @field_validator("encoder")
    @classmethod
    def _check_encoder(cls, encoder: str) -> str:
        library, name = _split_encoder(encoder)
        if library not in get_args(EncoderLibrary):
            raise ValueError(
                f"unknown library '{library}'; {suggest_name(library, get_args(EncoderLibrary))}"
            )
        if not name:
            raise ValueError(f"'{encoder}' names no model")
        if library == "torchvision" and name != "vgg19":
            raise ValueError(f"the only supported torchvision model is vgg19; try 'timm:{name}'")
        return encoder


def _split_encoder(encoder: str) -> tuple[str, str]:
    prefix, colon, name = encoder.partition(":")
    is_prefix = colon and prefix.isidentifier() and len(prefix) > 1  # One letter is a Windows drive.
    return (prefix, name) if is_prefix else ("transformers", encoder)
