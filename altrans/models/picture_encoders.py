"""The network that maps pixels to the image features V."""

import math
from typing import Self, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from altrans.media.pictures import IMAGE_SIZE
from altrans.models.hub import translate_load_errors
from altrans.models.picture_config import PictureConfig
from altrans.models.vision.backbones import Backbone, load_backbone
from altrans.models.vision.regions import build_region_features
from altrans.models.vision.siglip import pool_patches


class ImageEncoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone, config: PictureConfig) -> None:
        super().__init__()
        self.network = backbone.network
        self._extract_features, self._input_size = backbone.extract_features, backbone.input_size
        self._grid, self._library = config.grid, config.library
        self.register_buffer("mean", torch.tensor(backbone.mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(backbone.std).view(-1, 1, 1), persistent=False)
        self.requires_grad_(False).eval()
        self.region_count = config.region_count
        # Each library names the width differently, and a forward pass also checks that the network runs.
        self.width: int = self(torch.zeros(1, 3, IMAGE_SIZE, IMAGE_SIZE)).shape[-1]

    def forward(self, pixels: Tensor) -> Tensor:
        """Map pixels [batch, 3, 224, 224] in [0, 1] to V [batch, regions, width], with layer-normalized rows.

        Row 0 is the whole image, and the grid cells follow in row-major order. For DETR, see `build_region_features`.
        """
        if self._input_size != IMAGE_SIZE:
            pixels = functional.interpolate(pixels, size=(self._input_size,) * 2, mode="bicubic")
        features = self._extract_features(self.network, (pixels - self.mean) / self.std)
        if self._library == "detr":
            return build_region_features(features, self._grid**2)
        if self._library == "siglip":
            return pool_patches(self.network, features, self._grid)
        summary, feature_map = _split_features(features.float())
        cells = functional.adaptive_avg_pool2d(feature_map, self._grid).flatten(2).mT  # [batch, cells, width]
        rows = torch.cat([summary.unsqueeze(1), cells], dim=1)
        return functional.layer_norm(rows, rows.shape[-1:])

    @override
    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode inside a network that trains: batch statistics would change V."""
        return super().train(False)


def load_picture_encoder(config: PictureConfig) -> ImageEncoder:
    """The encoder with its pretrained weights. Raises `AltransError` if any are missing."""
    with translate_load_errors(config.encoder):
        return ImageEncoder(load_backbone(config), config)


def _split_features(features: Tensor) -> tuple[Tensor, Tensor]:
    """A backbone's output as a summary [batch, width] and a feature map [batch, width, rows, columns]."""
    if features.ndim == 4:
        return features.mean((2, 3)), features
    token_count = features.shape[1]
    side = math.isqrt(token_count)
    patches = features[:, token_count - side**2 :]
    summary = features[:, 0] if token_count > side**2 else patches.mean(1)
    return summary, patches.mT.unflatten(2, (side, side))
