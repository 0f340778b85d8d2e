"""Files and directories in an object store, addressed by URI through `pyarrow.fs`."""

import hashlib
import os
import re
import shutil
import string
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlsplit

from altrans.environment import set_default_environment
from altrans.errors import AltransError
from altrans.files import get_cache_directory, write_atomically

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo

_CHUNK_BYTES = 16 << 20
_TEMPORARY_PREFIX = ".unfinished."


def get_local_path(location: str | Path) -> Path | None:
    """The local path that `location` names, or None if it is a remote URI."""
    if isinstance(location, Path) or not re.match(r"[a-zA-Z][a-zA-Z0-9+]+://", location):
        return Path(location)
    parts = urlsplit(location)
    return Path(unquote(parts.path)) if (parts.scheme, parts.netloc) == ("file", "") else None


def fetch_local_copy(location: str | Path) -> Path:
    """A local path unchanged or, for a URI, an up-to-date copy of its file or directory in the cache."""
    if path := get_local_path(location):
        return path
    remote = RemoteDirectory(str(location))
    copy = remote.get_cache_path("copies")
    if not remote.mirror_to(copy):
        raise AltransError(f"{location}: no such file or directory")
    return copy


class RemoteDirectory:
    """File names are relative to the URI. A transfer either completes, with its size verified, or raises.

    Transfers use streams because `pyarrow.fs.copy_files` returns normally when S3 rejects an upload part.
    """

    def __init__(self, uri: str) -> None:
        if urlsplit(uri).password:  # It would be logged, and stored in configs.
            raise AltransError("a URI must not contain credentials: set them in the environment")
        self.uri = uri
        # Otherwise the AWS SDK queries the instance metadata service for a region, even when given keys.
        set_default_environment(AWS_EC2_METADATA_DISABLED="true")
        from pyarrow import fs

        with self._translate_errors():
            self._filesystem, root = fs.FileSystem.from_uri(quote(uri, safe=string.punctuation))
        self._root = PurePosixPath(root)
        if ".." in self._root.parts:
            raise AltransError(f"{uri}: a URI must not contain '..'")

    def get_cache_path(self, cache_name: str) -> Path:
        digest = hashlib.sha256(f"{os.environ.get('AWS_ENDPOINT_URL')} {self.uri}".encode()).hexdigest()
        return get_cache_directory(cache_name) / digest[:16] / self._root.name

    def list_files(self) -> dict[str, "FileInfo"]:
        """All files, recursively. If the URI names a file, its name is "."."""
        from pyarrow.fs import FileSelector

        with self._translate_errors():
            entries = [self._filesystem.get_file_info(str(self._root))]
            if not entries[0].is_file:
                selector = FileSelector(str(self._root), allow_not_found=True, recursive=True)
                entries = self._filesystem.get_file_info(selector)
        files = {PurePosixPath(info.path).relative_to(self._root): info for info in entries if info.is_file}
        return {
            str(name): info
            for name, info in files.items()
            if ".." not in name.parts and not name.name.startswith(_TEMPORARY_PREFIX)
        }

    def mirror_to(self, directory: Path) -> bool:
        """Download changed files, and only then delete stale ones. Returns whether the URI has any file."""
        files = {directory / name: (name, info) for name, info in self.list_files().items()}
        for path, (name, info) in files.items():
            if not path.exists() or get_file_signature(path) != (info.size, info.mtime_ns):
                self.download_file(name, path)
                os.utime(path, ns=(info.mtime_ns, info.mtime_ns))
        for path in list_visible_files(directory):
            if path not in files:
                path.unlink(missing_ok=True)
        return bool(files)

    def read_bytes(self, name: str) -> bytes:
        with self._translate_errors(), self._filesystem.open_input_file(str(self._root / name)) as source:
            return source.read()

    def download_file(self, name: str, path: Path) -> None:
        with write_atomically(path) as temporary_path, self._translate_errors(f"cannot download {name}: "):
            with self._filesystem.open_input_file(str(self._root / name)) as source:
                expected_size = source.size()
                with temporary_path.open("wb") as output:
                    shutil.copyfileobj(source, output, _CHUNK_BYTES)
            _check_size(temporary_path.stat().st_size, expected_size)

    def upload_file(self, path: Path, name: str) -> None:
        """On failure the store keeps the previous version of `name`, or no version if there was none."""
        filesystem, destination = self._filesystem, self._root / name
        with self._translate_errors(f"cannot upload {name}: "), path.open("rb") as source:
            # Closing an interrupted stream commits a truncated object, so never stream over an existing one.
            is_new = not filesystem.get_file_info(str(destination)).is_file
            target = str(
                destination if is_new else destination.with_name(_TEMPORARY_PREFIX + destination.name)
            )
            is_verified = False
            try:
                with filesystem.open_output_stream(target, compression=None) as output:
                    shutil.copyfileobj(source, output, _CHUNK_BYTES)
                _check_size(filesystem.get_file_info(target).size, source.tell())
                if not is_new:
                    filesystem.copy_file(target, str(destination))
                    _check_size(filesystem.get_file_info(str(destination)).size, source.tell())
                is_verified = True
            finally:
                if not (is_new and is_verified):
                    with suppress(OSError):
                        filesystem.delete_file(target)

    def delete_file(self, name: str) -> None:
        with self._translate_errors(f"cannot delete {name}: "):
            self._filesystem.delete_file(str(self._root / name))

    @contextmanager
    def _translate_errors(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, NotImplementedError) as error:
            raise AltransError(f"{self.uri}: {prefix}{error}") from error


def _check_size(size: int | None, expected_size: int) -> None:
    if size != expected_size:
        raise OSError(f"expected {expected_size:,} bytes, but {size or 0:,} arrived")


def list_visible_files(directory: Path) -> list[Path]:
    """All files below `directory`, except hidden files and the contents of hidden directories."""
    return [
        path
        for path in directory.rglob("*")
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    ]


def get_file_signature(path: Path) -> tuple[int, int]:
    """The size and modification time, for change detection."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns
