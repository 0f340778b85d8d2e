"""The cache key of an image encoder's features and ONNX export."""

import hashlib
import json
from pathlib import Path

from altrans.models.hub import resolve_revision, translate_load_errors
from altrans.models.picture_config import PictureConfig

_CACHE_VERSION = 1
"""Increment this when a change to decoding or encoding changes the features."""


def compute_cache_key(config: PictureConfig) -> str:
    """A digest of everything that determines the features: a hub model's commit, or the content of local weights."""
    if _has_local_weights(config):
        source = Path(config.source)
        files = sorted(source.iterdir()) if source.is_dir() else [source]
        version = [_hash_file(file) for file in files if file.is_file()]
    else:
        repository = find_hub_repository(config)
        version = [resolve_revision(repository, config.revision) or ""] if repository else []
    identity = json.dumps([_CACHE_VERSION, config.encoder, config.grid, version])
    return hashlib.sha256(identity.encode()).hexdigest()[:24]


def find_hub_repository(config: PictureConfig) -> str | None:
    """None for local weights, and for weights from a URL, which holds their checksum."""
    if _has_local_weights(config) or config.library == "torchvision":
        return None
    if config.name.startswith(("hf-hub:", "hf_hub:")):
        return config.name.partition(":")[2]
    with translate_load_errors(config.encoder):
        if config.library == "timm":
            import timm

            return getattr(timm.get_pretrained_cfg(config.name), "hf_hub_id", None)
        if config.library == "open_clip":
            import open_clip

            architecture, _, tag = config.name.partition("/")
            return (
                open_clip.get_pretrained_cfg(architecture, tag).get("hf_hub", "").rpartition("/")[0] or None
            )
    return config.name


def _has_local_weights(config: PictureConfig) -> bool:
    return config.weights is not None or (bool(config.source) and Path(config.source).exists())


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
