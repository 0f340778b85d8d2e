"""The image area that each row of V covers. Imports no torch, so that an exported checker can use it."""

import numpy as np
from numpy.typing import NDArray

from altrans.models.picture_config import PictureConfig

BOX_COLUMNS = slice(-5, -1)
"""A detection's center x, center y, width and height, in [0, 1]."""

CONFIDENCE_COLUMN = -1

_MAP_SIZE = 32


def build_attention_grid(
    weights: NDArray[np.floating], features: NDArray[np.floating], config: PictureConfig
) -> np.ndarray:
    """Map the `weights` of `features[1:]` to a grid over the image. A detection's weight is uniform over its box."""
    if config.library != "detr":
        return weights.reshape(config.grid, config.grid)
    centers, sizes = np.split(features[1:, BOX_COLUMNS, None], 2, axis=1)  # [regions, (x, y), 1]
    cells = (np.arange(_MAP_SIZE) + 0.5) / _MAP_SIZE
    inside = np.abs(cells - centers) <= np.maximum(sizes, 1 / _MAP_SIZE) / 2  # [regions, (x, y), cells]
    boxes = inside[:, 1, :, None] & inside[:, 0, None, :]
    return np.tensordot(weights / boxes.sum((1, 2)).clip(min=1), boxes, 1)
