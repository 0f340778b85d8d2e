"""File plumbing: the cache directory, text decoding, atomic writes and the writing of users' output paths."""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile

from platformdirs import user_cache_path

from altrans.errors import AltransError

_STAGING_SUFFIX = ".unfinished"
_DISK_FULL_MESSAGES = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)))
_MAX_UNPACKED_MIB = 64


def get_cache_directory(name: str) -> Path:
    """Create and return a directory under `ALTRANS_CACHE` or the user's cache. Its content can be rebuilt."""
    directory = Path(os.environ.get("ALTRANS_CACHE") or user_cache_path("altrans")) / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def decode_text(content: bytes, name: object, *, keep_bom: bool = False, first_line: int = 1) -> str:
    """Decode UTF-8, leaving line endings unchanged. Errors give `name` and a line counted from `first_line`."""
    try:
        text = content.decode("utf-8" if keep_bom else "utf-8-sig")
    except UnicodeDecodeError as error:
        prefix = error.object[: error.start]
    else:
        if "\0" not in text:  # NUL is valid UTF-8, but occurs only in binary and UTF-16 files.
            return text
        prefix = content.partition(b"\0")[0]
    line_number = first_line + len((prefix + b".").splitlines()) - 1
    raise AltransError(f"{name}:{line_number}: is not UTF-8 text; save it as UTF-8")


def check_unpacked_size(archive: ZipFile) -> None:
    """Enforce the size limit of Word and Excel files, which are zip archives."""
    if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_MIB * 2**20:
        raise AltransError(f"it unpacks to more than the limit of {_MAX_UNPACKED_MIB} MiB")


@contextmanager
def write_atomically(destination: Path) -> Iterator[Path]:
    """Yield a path at which to create a file or directory that replaces `destination` if the block succeeds.

    This is for paths that altrans manages. For a path that the user names, call `write_output`.
    """
    with _stage_path(destination) as temporary_path:
        yield temporary_path
        if destination.is_dir():
            destination.rename(f"{temporary_path}.old")
        temporary_path.replace(destination)


def check_output_path(destination: Path, *, overwrite: bool = False, is_directory: bool = False) -> None:
    """Raise if `write_output` would refuse `destination`. Call it before any long computation."""
    parent = next(
        (parent for parent in resolve_path(destination).parents if os.path.lexists(parent)), destination
    )
    if not (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK)):
        raise AltransError(f"{destination} cannot be written: {parent} is not a writable directory")
    if not os.path.lexists(destination):
        return
    if is_directory and destination.is_dir() and not any(destination.iterdir()):
        return
    if is_directory or not overwrite:
        raise AltransError(f"{destination} already exists; choose another output path")
    status = destination.stat()
    if not stat.S_ISREG(status.st_mode):
        raise AltransError(f"{destination} is not a regular file")
    if not (status.st_mode & 0o222 and os.access(destination, os.W_OK)):
        raise AltransError(f"{destination} is read-only")
    if status.st_nlink > 1:
        raise AltransError(
            f"{destination} has {status.st_nlink} hard links, which an atomic write would separate; "
            "write to another path"
        )


@contextmanager
def write_output(
    destination: Path,
    *,
    overwrite: bool = False,
    is_directory: bool = False,
    expected_content: bytes | None = None,
    sources: Iterable[Path] = (),
) -> Iterator[Path]:
    """Yield a path at which to create a user's output, and move it to `destination` if the block succeeds.

    Nothing is replaced except an empty directory or, with `overwrite`, a file. That file is reached through
    symbolic links, keeps its owner, group, mode and extended attributes, and must still hold
    `expected_content` if that is given. The output is no more readable than any of `sources`.
    """
    check_output_path(destination, overwrite=overwrite, is_directory=is_directory)
    real_path = resolve_path(destination)
    with _stage_path(real_path) as temporary_path:
        yield temporary_path
        if not is_directory:
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
        check_output_path(destination, overwrite=overwrite, is_directory=is_directory)
        if real_path.exists():
            _copy_metadata(real_path, temporary_path)
        _restrict_permissions(temporary_path, sources)
        if expected_content is not None and not (
            real_path.exists() and real_path.read_bytes() == expected_content
        ):
            raise AltransError(f"{destination} changed after it was read, so it was not written; try again")
        if not (overwrite or is_directory):
            real_path.touch(0o600, exist_ok=False)  # Fails if another process has created it since the check.
        temporary_path.replace(real_path)


def resolve_path(path: Path) -> Path:
    """Like `Path.resolve`, which before Python 3.13 raises `RuntimeError` on a symbolic link loop."""
    return Path(os.path.realpath(path))


def find_unfinished_writes(directory: Path) -> list[Path]:
    """Return the staging directories that killed processes left in `directory`."""
    return list(directory.glob(f".*{_STAGING_SUFFIX}"))


def find_disk_full_error(error: BaseException | None) -> str | None:
    """Return the OS message for a full disk if it occurs in the chain of `error`, which libraries often wrap."""
    while error:
        if message := next((message for message in _DISK_FULL_MESSAGES if message in str(error)), None):
            return message
        error = error.__cause__ or error.__context__
    return None


@contextmanager
def _stage_path(destination: Path) -> Iterator[Path]:
    """Yield a path with the name of `destination`, in a private sibling directory that is removed afterwards."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{destination.name[:40]}."  # Truncated, so that it fits the limit on a file name's length.
    directory = Path(tempfile.mkdtemp(_STAGING_SUFFIX, prefix, destination.parent))
    try:
        yield directory / destination.name
    finally:
        shutil.rmtree(directory)


def _copy_metadata(original: Path, replacement: Path) -> None:
    old, new = original.stat(), replacement.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.chown(replacement, old.st_uid, old.st_gid)
        except PermissionError:
            raise AltransError(
                f"{original} would lose its owner {old.st_uid}:{old.st_gid}; write to another path"
            ) from None
    shutil.copystat(original, replacement)
    os.utime(replacement)


def _restrict_permissions(output: Path, sources: Iterable[Path]) -> None:
    """Remove access for the group and for others, unless they can read every source."""
    status, denied_bits = output.stat(), 0
    for source in map(resolve_path, sources):
        # A directory above the source restricts access to it too, unless it is also above the output.
        directories = [parent for parent in source.parents if parent not in output.parents]
        for path, other_bit in [(source, stat.S_IROTH), *((parent, stat.S_IXOTH) for parent in directories)]:
            source_status = path.stat()
            group_bit = other_bit << 3 if source_status.st_gid == status.st_gid else other_bit
            denied_bits |= 0 if source_status.st_mode & other_bit else stat.S_IRWXO
            denied_bits |= 0 if source_status.st_mode & group_bit else stat.S_IRWXG
    if status.st_mode & denied_bits:
        output.chmod(stat.S_IMODE(status.st_mode) & ~denied_bits)
