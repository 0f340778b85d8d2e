"""ONNX models that are built on first use and then cached. A subprocess builds them, to keep torch out of this one."""

import logging
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from altrans.console import NOTICE
from altrans.errors import AltransError
from altrans.files import get_cache_directory
from altrans.models.manifest import Manifest, compute_policy_version
from altrans.models.picture_config import PictureConfig
from altrans.models.vision.cache_key import compute_cache_key

logger = logging.getLogger(__name__)

_EXPORT_VERSION = 2
"""Increment it whenever the export of a given policy changes, to invalidate the cached ones."""


def get_cached_export(policy_directory: Path) -> Path:
    """The export omits the image encoder, which is not downloaded until an image is given."""
    Manifest.from_directory(policy_directory)
    name = f"{compute_policy_version(policy_directory)}-{_EXPORT_VERSION}"
    return _get_or_build(name, "policy", str(policy_directory.resolve()), f"the model of {policy_directory}")


def get_cached_image_encoder(config: PictureConfig) -> Path:
    name = f"picture-{compute_cache_key(config)}.onnx"
    return _get_or_build(name, "image_encoder", config.model_dump_json(), f"the image encoder {config.name}")


def _get_or_build(name: str, kind: str, source: str, description: str) -> Path:
    entry = get_cache_directory("exports").resolve() / name
    checksum_path = entry.with_suffix(".crc32")
    if _is_intact(entry, checksum_path):
        return entry
    from filelock import FileLock

    with FileLock(entry.with_suffix(".lock")), tempfile.TemporaryDirectory() as temporary_directory:
        if _is_intact(entry, checksum_path):
            return entry
        reason = (
            " again, because the cached copy is outdated or damaged"
            if entry.exists()
            else ", which happens once"
        )
        logger.log(NOTICE, "altrans: building %s%s", description, reason)
        error_path = Path(temporary_directory, "error.txt")
        module = "altrans.agents.export.cache_builder"
        command = [sys.executable, "-m", module, *map(str, (kind, source, entry, error_path))]
        process = subprocess.run(command, capture_output=True, cwd=Path(__file__).parents[2], check=False)
        if process.returncode:
            cause = (
                error_path.read_text("utf-8") if error_path.exists() else f"exit status {process.returncode}"
            )
            raise AltransError(f"cannot build {description}: {cause}")
        checksum_path.write_bytes(_compute_checksum(entry))
    return entry


def _is_intact(entry: Path, checksum_path: Path) -> bool:
    return (
        entry.exists() and checksum_path.exists() and checksum_path.read_bytes() == _compute_checksum(entry)
    )


def _compute_checksum(entry: Path) -> bytes:
    """Return the CRC-32 of a file or of the visible files in a directory. It runs at every start."""
    checksum = 0
    for path in sorted(entry.glob("[!.]*")) if entry.is_dir() else [entry]:
        with path.open("rb") as file:
            while block := file.read(2**20):
                checksum = zlib.crc32(block, checksum)
    return b"%08x\n" % checksum
