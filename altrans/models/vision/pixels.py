"""Decoding image files to pixel arrays, in parallel."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, pairwise
from pathlib import Path

import joblib
import numpy as np

from altrans.media.pictures import IMAGE_SIZE, read_picture, to_pixels
from altrans.models.vision.feature_transfer import ImageReader
from altrans.text.features import FloatArray

PIXELS_SHAPE = (3, IMAGE_SIZE * IMAGE_SIZE)


def iter_pixel_batches(paths: Sequence[Path], batch_size: int) -> Iterator[FloatArray]:
    """Yield [images, 3, size, size] in [0, 1]. The next batch is decoded while the caller processes this one."""
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:  # Pillow releases the GIL.
        batches = [*batched(paths, batch_size), ()]
        submitted = (pool.map(lambda path: to_pixels(read_picture(path)), batch) for batch in batches)
        for current, _prefetched in pairwise(submitted):
            yield np.stack(list(current))


def create_pixel_reader() -> ImageReader:
    """What a policy with a trainable image encoder observes in place of cached features.

    Each channel is a row, in [-1, 1]. No intensity maps to 0, so a black image is distinct from no image.
    """
    return ImageReader("pixels", _read_pixel_rows)


def _read_pixel_rows(paths: Sequence[Path]) -> FloatArray:  # [images, 3, pixels]
    [pixels] = iter_pixel_batches(paths, len(paths))
    return 2 * pixels.reshape(-1, *PIXELS_SHAPE) - 1
