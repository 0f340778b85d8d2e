"""Image features, computed once and then read from a memory or disk cache."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from altrans.caching import lookup_batch
from altrans.files import get_cache_directory, write_atomically
from altrans.media.pictures import read_image_bytes
from altrans.models.picture_config import PictureConfig
from altrans.models.vision.cache_key import compute_cache_key
from altrans.models.vision.feature_transfer import ImageReader
from altrans.models.vision.pixels import iter_pixel_batches

if TYPE_CHECKING:
    from altrans.models.picture_encoders import ImageEncoder

_BATCH_IMAGES = 16
_MEMORY_CACHE_BYTES = 128_000_000


class PictureFeatures(ImageReader):
    """Maps image paths to V [images, regions, width]. The encoder and torch are loaded only on a cache miss.

    Processes may share the disk cache, since entries are written atomically. `device` defaults to a visible GPU.
    """

    def __init__(self, config: PictureConfig, *, device: str | None = None) -> None:
        super().__init__(config.model_dump_json(), self._load_features)
        self.config, self._device = config, device
        self._cache_root = get_cache_directory("pictures")
        self._memory: LRUCache[str, np.ndarray] = LRUCache(_MEMORY_CACHE_BYTES, lambda rows: rows.nbytes)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """(regions, width)."""
        shape = self._read_entry("shape")
        region_count, width = (self._encoder.region_count, self._encoder.width) if shape is None else shape
        return int(region_count), int(width)

    @cached_property
    def _cache_directory(self) -> Path:
        """Lazy, since the key may need the hub, and a worker that is sent its features never reads the cache."""
        return self._cache_root / compute_cache_key(self.config)

    @cached_property
    def _encoder(self) -> "ImageEncoder":
        from altrans.models.device import select_device
        from altrans.models.picture_encoders import load_picture_encoder

        encoder = load_picture_encoder(self.config).to(self._device or select_device())
        self._write_entry("shape", np.array([encoder.region_count, encoder.width]))
        return encoder

    def _load_features(self, paths: Sequence[Path]) -> NDArray[np.float32]:
        if not paths:
            return np.empty((0, *self.shape), np.float32)
        digests = [_compute_image_digest(Path(path)) for path in paths]
        files = dict(zip(digests, paths, strict=True))
        return np.stack(lookup_batch(self._memory, digests, lambda keys: self._read_or_encode(keys, files)))

    def _read_or_encode(self, digests: Sequence[str], files: Mapping[str, Path]) -> list[np.ndarray]:
        features = {digest: rows for digest in digests if (rows := self._read_entry(digest)) is not None}
        if missing := [digest for digest in digests if digest not in features]:
            for digest, rows in zip(
                missing, self._encode_images([files[key] for key in missing]), strict=True
            ):
                self._write_entry(digest, rows)
                features[digest] = rows.copy()  # A view would keep its whole batch in the memory cache.
        return [features[digest] for digest in digests]

    def _encode_images(self, paths: Sequence[Path]) -> Iterator[np.ndarray]:
        import torch

        from altrans.models.device import scale_batch_size, select_dtype

        device = self._encoder.mean.device
        dtype = select_dtype(device)
        for pixels in iter_pixel_batches(paths, scale_batch_size(_BATCH_IMAGES, device)):
            with torch.no_grad(), torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                features = self._encoder(torch.from_numpy(pixels).to(device))
            yield from features.float().cpu().numpy()

    def _read_entry(self, name: str) -> np.ndarray | None:
        try:
            return np.load(self._cache_directory / f"{name}.npy")
        except (FileNotFoundError, ValueError, EOFError):  # A corrupt entry is recomputed.
            return None

    def _write_entry(self, name: str, array: np.ndarray) -> None:
        with write_atomically(self._cache_directory / f"{name}.npy") as temporary_path:
            np.save(temporary_path, array)


def _compute_image_digest(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:  # `read_image_bytes` raises the error that names the cause.
        return _hash_file.__wrapped__(path, ())
    return _hash_file(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=1 << 17)
def _hash_file(path: Path, signature: tuple[int, ...]) -> str:
    """`signature` is only part of the cache key, so that a rewritten file is hashed again."""
    return hashlib.sha256(read_image_bytes(path)).hexdigest()[:32]
