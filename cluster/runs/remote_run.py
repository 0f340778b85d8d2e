"""A run in an object store. It works in a local copy, whose changes are uploaded with each checkpoint."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import override

from altrans.cluster.runs.run_directory import CHECKPOINT_PATTERN, RunDirectory, list_checkpoints
from altrans.errors import AltransError
from altrans.files import write_atomically
from altrans.storage import RemoteDirectory, get_file_signature, get_local_path, list_visible_files

_OWNER_FILE = ".owner"


def open_run_directory(location: str | Path | None) -> RunDirectory:
    """The run at a path or URI, or else a new one in `runs/`."""
    path = get_local_path(location) if location else None
    return RunDirectory(path) if path or not location else RemoteRunDirectory(str(location))


class RemoteRunDirectory(RunDirectory):
    """An object store has no locks, so the run that started last owns the URI, and any other stops."""

    def __init__(self, uri: str) -> None:
        self._remote = RemoteDirectory(uri)
        super().__init__(self._remote.get_cache_path("runs"))
        self.location = uri
        self._owner_file = self.path / _OWNER_FILE
        self._remote_signatures: dict[Path, tuple[int, int]] = {}

    @override
    def _is_empty(self) -> bool:
        return self._remote.list_files().keys() <= {_OWNER_FILE, self.probe.name, self.aligner.name}

    @override
    def require_config(self) -> None:
        if self.config.name not in self._remote.list_files():
            raise AltransError(f"{self.location} is not a run: it has no {self.config.name}")
        self._remote.download_file(self.config.name, self.config)
        super().require_config()

    @override
    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        with super().acquire_lock():
            if not self._has_unpublished_checkpoint():
                self._remote.mirror_to(self.path)
            yield

    def _has_unpublished_checkpoint(self) -> bool:
        """Whether the local copy is ahead because an upload failed, and no other run has claimed the URI since."""
        names, checkpoints = self._remote.list_files(), list_checkpoints(self.checkpoints)
        if not (checkpoints and {_OWNER_FILE, self.config.name} <= names.keys() and self._is_owner()):
            return False
        return all(
            self.path / name < checkpoints[-1] for name in names if self._is_checkpoint(self.path / name)
        )

    def _is_owner(self) -> bool:
        return self._owner_file.exists() and self._owner_file.read_bytes() == self._remote.read_bytes(
            _OWNER_FILE
        )

    def _is_checkpoint(self, path: Path) -> bool:
        return path.parent == self.checkpoints and path.match(CHECKPOINT_PATTERN)

    @override
    def claim_ownership(self) -> None:
        with write_atomically(self._owner_file) as temporary_path:
            temporary_path.write_text(secrets.token_hex(16))
            self._remote.upload_file(temporary_path, _OWNER_FILE)
        files = self._remote.list_files()
        self._remote_signatures = {
            self.path / name: (info.size, info.mtime_ns) for name, info in files.items()
        }

    @override
    def publish_files(self) -> None:
        """Upload the config first, since it marks a run, and checkpoints after the files that they depend on."""
        if not self._is_owner():
            raise AltransError(f"another run has taken over {self.location}")
        paths = list_visible_files(self.path)
        for path in sorted(paths, key=lambda path: (path != self.config, self._is_checkpoint(path), path)):
            if self._remote_signatures.get(path) != (signature := get_file_signature(path)):
                self._remote.upload_file(path, self._get_remote_name(path))
                self._remote_signatures[path] = signature
        # Every local checkpoint is now verified in the store, so those older than all of them can go.
        oldest = min(filter(self._is_checkpoint, paths), default=None)
        for path in list(filter(self._is_checkpoint, self._remote_signatures)):
            if oldest and path < oldest:
                self._remote.delete_file(self._get_remote_name(path))
                del self._remote_signatures[path]

    def _get_remote_name(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()
