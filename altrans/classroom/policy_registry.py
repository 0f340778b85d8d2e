"""The sequence of policies promoted from one base policy. A server serves the last one."""

import shutil
from pathlib import Path

from filelock import FileLock

from altrans.errors import AltransError
from altrans.files import write_atomically
from altrans.models.manifest import Manifest, compute_policy_version


class PolicyRegistry:
    def __init__(self, classroom_directory: Path, base_policy: Path) -> None:
        Manifest.from_directory(base_policy)
        self._base_policy = base_policy
        self._directory = classroom_directory / "policies" / compute_policy_version(base_policy)
        self._history_path = self._directory / "history.txt"

    def get_current_policy(self) -> Path:
        versions = self._read_history()
        return self._directory / versions[-1] if versions else self._base_policy

    def promote_policy(self, export_directory: Path, expected_current: Path) -> Path:
        """The export is copied completely before the history refers to it."""
        version = compute_policy_version(export_directory)
        with self._create_lock():
            if (current := self.get_current_policy()) != expected_current:
                raise AltransError(
                    f"the current policy changed to {current} during retraining; nothing was promoted"
                )
            with write_atomically(self._directory / version) as temporary_path:
                shutil.copytree(export_directory, temporary_path)
            self._write_history([*self._read_history(), version])
        return self._directory / version

    def revert_promotion(self) -> Path:
        """Return the restored policy. The reverted policy's directory is not deleted."""
        with self._create_lock():
            if not (versions := self._read_history()):
                raise AltransError(
                    f"nothing to roll back: no policy has been promoted from {self._base_policy}"
                )
            self._write_history(versions[:-1])
            return self.get_current_policy()

    def _create_lock(self) -> FileLock:
        self._directory.mkdir(parents=True, exist_ok=True)
        return FileLock(self._directory / ".lock")

    def _read_history(self) -> list[str]:
        return self._history_path.read_text().split() if self._history_path.exists() else []

    def _write_history(self, versions: list[str]) -> None:
        with write_atomically(self._history_path) as temporary_path:
            temporary_path.write_text("".join(f"{version}\n" for version in versions))
