"""Pretrained image networks from several libraries, behind one interface. Only the selected library is imported."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from altrans.errors import suggest_name
from altrans.media.pictures import IMAGE_SIZE
from altrans.models.hub import (
    PROCESSOR,
    WEIGHTS,
    FileGroup,
    fetch_model,
    resolve_revision,
)
from altrans.models.picture_config import EncoderLibrary, PictureConfig
from altrans.models.vision.cache_key import find_hub_repository

logger = logging.getLogger(__name__)

_CHECKPOINT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")
_OPEN_CLIP_CONFIG = FileGroup(("open_clip_config.json",))
_OPEN_CLIP_WEIGHTS = FileGroup(
    ("open_clip_model.safetensors",), fallback=FileGroup(("open_clip_pytorch_model.bin",))
)
_DETR_INPUT_SIZE = 480
"""The smallest size that DETR was trained at. Its usual 800 would only upsample the same pixels further."""


@dataclass(frozen=True, slots=True)
class Backbone:
    network: nn.Module

    extract_features: Callable[[Any, Tensor], Any]
    """Maps the network and normalized pixels to [batch, tokens, width] or [batch, width, rows, columns].

    Tokens end with a square of patches. If others precede it, the first is the class token.
    A detector returns its own output class instead.
    """

    mean: Sequence[float] = (0.485, 0.456, 0.406)  # ImageNet's.
    std: Sequence[float] = (0.229, 0.224, 0.225)
    input_size: int = IMAGE_SIZE


def load_backbone(config: PictureConfig) -> Backbone:
    if config.weights is not None and not config.weights.exists():
        raise FileNotFoundError(f"{config.weights} does not exist")
    return _LOADERS[config.library](config)


def load_open_clip(
    architecture: str, pretrained: str, weights: Path | None = None, revision: str | None = None
) -> Any:
    """The image and text model. `pretrained` is a tag or a file. With `weights`, a tag only selects the config."""
    import open_clip

    if ":" not in architecture and architecture not in open_clip.list_models():
        raise ValueError(f"unknown architecture; {suggest_name(architecture, open_clip.list_models())}")
    published = open_clip.get_pretrained_cfg(architecture, pretrained)
    repository, _, file_name = published.get("hf_hub", "").rpartition("/")
    if repository and weights is None:
        group = FileGroup((file_name,)) if file_name else _OPEN_CLIP_WEIGHTS
        weights = _find_checkpoint(
            fetch_model(repository, group, revision=revision), file_name or "open_clip*"
        )
    elif architecture.startswith("hf-hub:"):
        repository = architecture.removeprefix("hf-hub:")
        directory = fetch_model(repository, _OPEN_CLIP_CONFIG, _OPEN_CLIP_WEIGHTS, revision=revision)
        architecture = f"local-dir:{directory}"
    return open_clip.create_model(
        architecture,
        pretrained=str(weights or pretrained),
        require_pretrained=True,
        force_quick_gelu=published.get("quick_gelu", False),
        force_preprocess_cfg=published,
    ).eval()


def _load_transformers_backbone(config: PictureConfig, class_name: str = "AutoModel") -> Backbone:
    import transformers

    from altrans.models.pretrained import fetch_pretrained

    directory = fetch_pretrained(config.source, WEIGHTS, revision=config.revision)
    network, report = getattr(transformers, class_name).from_pretrained(
        directory, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
    )
    # transformers initializes missing tensors randomly. A classifier's checkpoint lacks only the unused pooler.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its weights lack {len(missing)} tensors, such as {missing[0]}")
    if class_name == "AutoModel":
        network = getattr(network, "vision_model", network)
    if network.main_input_name != "pixel_values":
        raise ValueError(f"its input is {network.main_input_name}, not pixel_values")
    preprocessing = _read_preprocessing(fetch_model(config.source, PROCESSOR, revision=config.revision))
    return Backbone(
        network, lambda model, pixels: model(pixel_values=pixels).last_hidden_state, **preprocessing
    )


def _load_detr_backbone(config: PictureConfig) -> Backbone:
    backbone: Any = _load_transformers_backbone(config, "AutoModelForObjectDetection")
    if (
        model_type := backbone.network.config.model_type
    ) != "detr":  # Its successors use sigmoid class scores.
        raise ValueError(f"it is a {model_type} model, not DETR")
    return replace(backbone, extract_features=nn.Module.__call__, input_size=_DETR_INPUT_SIZE)


def _read_preprocessing(directory: Path) -> dict[str, Any]:
    from transformers import ImageProcessingMixin

    if not any(directory.glob("*processor_config.json")):
        logger.warning("%s has no preprocessor_config.json: assuming ImageNet's mean and std", directory)
        return {}
    settings, _ = ImageProcessingMixin.get_image_processor_dict(directory)
    size = (settings.get("do_center_crop") and settings.get("crop_size")) or settings.get("size", IMAGE_SIZE)
    input_size = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
    if not settings.get("do_normalize", True):
        return {"mean": (0, 0, 0), "std": (1, 1, 1), "input_size": input_size}
    return {"mean": settings["image_mean"], "std": settings["image_std"], "input_size": input_size}


def _find_checkpoint(weights: Path | None, pattern: str = "*") -> Path | None:
    """`weights` if it is a file, or else the directory's only checkpoint in the safest format present."""
    if weights is None or not weights.is_dir():
        return weights
    by_format = ([p for p in weights.glob(pattern) if p.suffix == suffix] for suffix in _CHECKPOINT_SUFFIXES)
    checkpoints = next(filter(None, by_format), [])
    if len(checkpoints) != 1:
        raise ValueError(f"{weights} holds {len(checkpoints)} checkpoints: name the file")
    return checkpoints[0]


def _load_timm_backbone(config: PictureConfig) -> Backbone:
    import timm

    if repository := find_hub_repository(config):
        # timm converts some hub checkpoints as it loads them, so it gets the commit and not a file.
        source = f"{repository}@{resolve_revision(repository, config.revision)}"
        name = f"hf-hub:{source}" if ":" in config.name else config.name
        network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"hf_hub_id": source})
    else:
        checkpoint = _find_checkpoint(config.weights)
        network = timm.create_model(config.name, pretrained=checkpoint is None, checkpoint_path=checkpoint)
    published = network.pretrained_cfg
    input_size = published["input_size"][-1]
    return Backbone(network, _extract_timm_features, published["mean"], published["std"], input_size)


def _extract_timm_features(network: Any, pixels: Tensor) -> Tensor:
    features = network.forward_features(pixels)
    return features.permute(0, 3, 1, 2) if getattr(network, "output_fmt", "") == "NHWC" else features


def _load_vgg19_backbone(config: PictureConfig) -> Backbone:
    from safetensors.torch import load_file
    from torchvision.models import vgg

    if (weights := _find_checkpoint(config.weights)) is None:
        state = vgg.VGG19_Weights.IMAGENET1K_V1.get_state_dict(check_hash=True, weights_only=True)
    elif weights.suffix == ".safetensors":
        state = load_file(weights)
    else:
        state = torch.load(weights, map_location="cpu", weights_only=True)
    # The classifier holds six sevenths of VGG19's parameters and no spatial features, so it is not built.
    network = nn.ModuleDict({"features": vgg.make_layers(vgg.cfgs["E"])})
    network.load_state_dict({key: value for key, value in state.items() if key.startswith("features.")})
    return Backbone(network["features"], nn.Module.__call__)


def _load_open_clip_backbone(config: PictureConfig) -> Backbone:
    (architecture, _, pretrained), weights = config.name.partition("/"), config.weights
    if weights and (weights / "open_clip_config.json").is_file():
        architecture, pretrained, weights = f"local-dir:{weights}", "", None
    elif config.name.startswith("hf-hub:"):
        if weights:
            raise ValueError(f"{weights} is not a directory with an open_clip_config.json")
        architecture, pretrained = config.name, ""
    elif not pretrained and weights is None:
        raise ValueError("name its weights, as in open_clip:ViT-B-32/openai")
    network = load_open_clip(architecture, pretrained, _find_checkpoint(weights), config.revision).visual
    published = network.preprocess_cfg
    input_size = published["size"] if isinstance(published["size"], int) else published["size"][0]
    return Backbone(network, _extract_open_clip_features, published["mean"], published["std"], input_size)


def _extract_open_clip_features(network: Any, pixels: Tensor) -> Tensor:
    last_layer = network.forward_intermediates(
        pixels, indices=1, normalize_intermediates=True, intermediates_only=True, output_extra_tokens=True
    )
    [feature_map] = last_layer["image_intermediates"]
    [prefix] = last_layer.get("image_intermediates_prefix", [None])
    return feature_map if prefix is None else torch.cat([prefix, feature_map.flatten(2).mT], dim=1)


_LOADERS: dict[EncoderLibrary, Callable[[PictureConfig], Backbone]] = {
    "transformers": _load_transformers_backbone,
    "timm": _load_timm_backbone,
    "torchvision": _load_vgg19_backbone,
    "open_clip": _load_open_clip_backbone,
    "detr": _load_detr_backbone,
    "siglip": lambda config: _load_transformers_backbone(config, "SiglipVisionModel"),
}
