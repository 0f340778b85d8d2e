"""Sends image features to processes that cannot open the image files, since nodes share no disk."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from altrans.models.vision.source import ImageSource
from altrans.text.features import FloatArray

FeatureBatch = dict[str, dict[Path, FloatArray]]
"""Features by reader name, and then by image path."""


class ImageReader:
    """An `ImageSource` whose results can be computed in another process. Readers of one name must agree."""

    def __init__(self, name: str, read: ImageSource) -> None:
        self.name, self._read = name, read
        self.preloaded: dict[Path, FloatArray] = {}

    def __call__(self, paths: Sequence[Path]) -> FloatArray:
        if paths and self.preloaded:
            return np.stack([self.preloaded[path] for path in paths])
        return self._read(paths)


def pack_features(readers: Iterable[ImageReader], paths: Sequence[Path]) -> FeatureBatch:
    """Compute the features of `paths` once for each distinct reader name."""
    by_name = {reader.name: reader for reader in readers if paths}
    return {name: dict(zip(paths, reader(paths), strict=True)) for name, reader in by_name.items()}


@contextmanager
def use_feature_batch(readers: Sequence[ImageReader], features: FeatureBatch) -> Iterator[None]:
    """Within the block, `readers` return `features` and open no files."""
    for reader in readers:
        reader.preloaded = features.get(reader.name, {})
    try:
        yield
    finally:
        for reader in readers:
            reader.preloaded = {}
