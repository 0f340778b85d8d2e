"""Rendering attention maps over their images."""

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

_MIN_BRIGHTNESS = 0.2
_CONTOUR_LEVEL = 0.6
"""A fraction of the peak weight. Brightness alone does not show on a dark object."""

_MAX_COLUMNS = 3
_PANEL_INCHES = 5.0
_TITLE_INCHES = 0.45


class AttentionMap(NamedTuple):
    title: str
    image: Image.Image
    weights: NDArray[np.floating]
    """[rows, columns], non-negative. They cover the whole image, which is resized for the encoder but not cropped."""


def overlay_attention(image: Image.Image, weights: NDArray[np.floating]) -> Image.Image:
    """Brightness is linear in the weight, so a uniform map shows no spurious peak."""
    brightness = _MIN_BRIGHTNESS + (1 - _MIN_BRIGHTNESS) * _upsample_weights(weights, image.size)
    return Image.fromarray(
        (np.asarray(image.convert("RGB")) * brightness[..., None]).round().astype(np.uint8)
    )


def draw_attention_maps(maps: Sequence[AttentionMap]) -> bytes:
    """Return a PNG file with a titled panel for each map, in row-major order."""
    column_count = min(len(maps), _MAX_COLUMNS)
    row_count = math.ceil(len(maps) / column_count)
    panel_height = min(max(image.height / image.width for _, image, _ in maps), 2) * _PANEL_INCHES
    size = (column_count * _PANEL_INCHES, row_count * (panel_height + _TITLE_INCHES))
    figure = Figure(size, dpi=100, layout="constrained")
    for number, (title, image, weights) in enumerate(maps, 1):
        panel = figure.add_subplot(row_count, column_count, number)
        panel.imshow(overlay_attention(image, weights))
        if (levels := _upsample_weights(weights, image.size)).min() < _CONTOUR_LEVEL < levels.max():
            panel.contour(levels, [_CONTOUR_LEVEL], colors="gold")
        panel.set_title(title, fontsize=14, parse_math=False)
        panel.set_axis_off()
    figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()


def _upsample_weights(weights: NDArray[np.floating], size: tuple[int, int]) -> NDArray[np.float32]:
    """Return each pixel's weight as a fraction of the peak."""
    normalized = Image.fromarray((weights / (weights.max() or 1)).astype(np.float32))
    return np.asarray(normalized.resize(size, Image.Resampling.BILINEAR))
