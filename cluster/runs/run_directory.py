"""A run's directory. It is never overwritten, nor used by two runs at once."""

import json
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from altrans.cluster.config import TrainConfig, diff_configs, load_config, read_settings
from altrans.errors import AltransError
from altrans.files import find_unfinished_writes, write_atomically
from altrans.settings import Settings
from altrans.versioned import read_versioned_model

CHECKPOINT_PATTERN = "[0-9]" * 6 + ".pt"

_MUTABLE_ON_RESUME = {
    *("rl.workers", "rl.learners", "rl.feed", "rl.gpus_per_learner", "rl.gpus_per_worker"),
    *("selection.max_f_half_drop", "rl.max_kl", "divergence.min_changed_ratio", "divergence.max_f_half_drop"),
    *("rl.max_staleness", "rl.task_minutes", "rl.wait_minutes", "checkpoint_minutes"),
    *("rl.transfer_bits", "warm_start.data_workers", "convex.data_workers"),
    *("tracking.mlflow", "tracking.wandb", "tracking.project", "tracking.group"),
    *("data", "valid"),  # Data may move; its fingerprint is checked against the checkpoint.
}
_RESOLVED_CONFIG_KEYS = {"seed", "held_out", "actions", "convex", "episode", "checkpoint_minutes"}
"""Every release has written these keys. They distinguish a run's `config.yaml` from a user's own."""

_MAX_LISTED_FILES = 3


def is_in_job_working_directory(path: Path) -> bool:
    """A Ray job runs in a temporary copy of its working directory."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ and "runtime_resources" in path.resolve().parts


def list_checkpoints(directory: Path) -> list[Path]:
    """Oldest first. Other files, such as a user's copy named `best.pt`, are never loaded or pruned."""
    return sorted(directory.glob(CHECKPOINT_PATTERN))


def find_forbidden_changes(stored: TrainConfig, config: TrainConfig) -> dict[str, tuple[Any, Any]]:
    """The old and new value of each setting that differs but must not change on resume."""
    changes = {
        key: pair for key, pair in diff_configs(stored, config).items() if key not in _MUTABLE_ON_RESUME
    }
    for old, new in zip(stored.data, config.data, strict=False):
        if old.weight != new.weight and len(stored.data) == len(config.data):
            changes[f"the weight of {new.path}"] = old.weight, new.weight
    return changes


class DataManifest(Settings):
    """`data.json`: a fingerprint of each file that a run read, so that an error can name the changed file."""

    format: Literal[1] = 1
    files: dict[str, str]

    def describe_changes(self, current: Mapping[str, str]) -> str:
        """How `current` differs, given that the corpus does. A file that was only renamed is not listed."""
        old_digests, new_digests = set(self.files.values()), set(current.values())
        changes = [
            f"{name} {'differs' if name in self.files else 'is new'}"
            for name, digest in current.items()
            if digest not in old_digests
        ] + [
            f"{name} is missing"
            for name, digest in self.files.items()
            if digest not in new_digests and (name not in current or current[name] in old_digests)
        ]
        if (unlisted_count := len(changes) - _MAX_LISTED_FILES) > 0:
            changes[_MAX_LISTED_FILES:] = [f"and {unlisted_count:,} more"]
        return ", ".join(changes) or "the files have a different order or role"


class RunDirectory:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or Path("runs") / f"{datetime.now():%Y%m%d-%H%M%S}"
        self.location = str(self.path)
        """The path or URI that the user gave."""

        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.jsonl"
        self.checkpoints = self.path / "checkpoints"
        self.results = self.path / "results.json"
        self.data_manifest = self.path / "data.json"
        self.test = self.path / "test.jsonl"
        self.policy = self.path / "policy"
        self.probe = self.path / "word_probe.safetensors"
        self.aligner = self.path / "aligner.safetensors"
        self.report = self.path / "report.html"
        self._lock_file = self.path / ".lock"

    @property
    def resume_command(self) -> str:
        return f"altrans train --out {shlex.quote(self.location)} --resume"

    def check_usable(self, config: TrainConfig, resume: bool) -> None:
        """Raise if a run with `config` may not use this directory. Nothing is created."""
        if resume:
            self.require_config()
            self.reject_changes(find_forbidden_changes(load_config(self.config), config))
        elif not self._is_empty():
            raise AltransError(
                f"{self.location} already exists: name another --out, or add --resume to continue it"
            )
        if is_in_job_working_directory(self.path):
            raise AltransError(
                f"{self.location} would be deleted with this job's working directory: "
                "set --out to a persistent path or a URI"
            )

    def _is_empty(self) -> bool:
        ignored = {self._lock_file, self.probe, self.aligner, *find_unfinished_writes(self.path)}
        return not self.path.is_file() and ignored.issuperset(self.path.glob("*"))

    def require_config(self) -> None:
        if not self.config.is_file():
            raise AltransError(f"{self.location} is not a run: it has no {self.config.name}")
        if not read_settings(self.config, []).keys() >= _RESOLVED_CONFIG_KEYS:
            raise AltransError(f"{self.location} is not a run: its {self.config.name} was not written by one")

    def reject_changes(self, changes: Mapping[str, tuple[Any, Any]]) -> None:
        if changes:
            details = "; ".join(f"{key} was {old}, and is now {new}" for key, (old, new) in changes.items())
            raise AltransError(f"cannot resume {self.location}: {details}")

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._lock_file).acquire(blocking=False)
        except Timeout:
            raise AltransError(f"{self.location} is in use by another run") from None
        with lock:
            for leftover in (*find_unfinished_writes(self.path), *find_unfinished_writes(self.checkpoints)):
                shutil.rmtree(leftover)
            yield

    def claim_ownership(self) -> None:
        """Called after all checks and before the first write. The lock suffices for a local directory."""

    def publish_files(self) -> None:
        """Called whenever the directory can be resumed from. A local directory has nothing to upload."""

    def fsync_files(self) -> None:
        """Flush the files that a checkpoint depends on, so that it survives a power failure with them."""
        paths = self.config, self.data_manifest, self.metrics, self.results, self.probe, self.aligner
        for path in filter(Path.exists, paths):
            with path.open("rb") as file:
                os.fsync(file.fileno())

    def write_config(self, config_yaml: str) -> None:
        with write_atomically(self.config) as temporary_path:
            temporary_path.write_text(config_yaml, "utf-8")

    def write_data_manifest(self, file_fingerprints: dict[str, str]) -> None:
        with write_atomically(self.data_manifest) as temporary_path:
            temporary_path.write_text(
                DataManifest(files=file_fingerprints).model_dump_json(indent=1), "utf-8"
            )

    def describe_data_changes(self, file_fingerprints: Mapping[str, str]) -> str:
        if not self.data_manifest.exists():  # The first release wrote none.
            return "the training or held-out files differ"
        return read_versioned_model(DataManifest, self.data_manifest).describe_changes(file_fingerprints)

    def read_policy_files(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in self.policy.glob("*") if path.is_file()}

    def restore_policy(self, files: Mapping[str, bytes]) -> None:
        """Restore a checkpoint's best policy, since `policy/` may hold a later or partly uploaded one."""
        if files and not files.items() <= self.read_policy_files().items():
            with write_atomically(self.policy) as temporary_path:
                temporary_path.mkdir()
                for name, content in files.items():
                    (temporary_path / Path(name).name).write_bytes(content)

    def read_metrics(self) -> list[dict[str, Any]]:
        """All complete rows. A crash may have truncated the last line."""
        return [json.loads(line) for line in self.metrics.read_text("utf-8").split("\n")[:-1]]
