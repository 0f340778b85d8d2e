"""Copies local models and judges' files through Ray to the nodes that lack them."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import ray
from filelock import FileLock
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from altrans.agents.a3c.placement import get_node_id
from altrans.files import get_cache_directory, write_atomically
from altrans.models.manifest import Manifest
from altrans.rewards.config import RewardConfig
from altrans.storage import get_file_signature

_CHUNK_BYTES = 32_000_000
_PATH_KEYS = ("aligner", "calibration", "encoder", "model", "pretrained", "probe", "rules", "weights")
"""Under any other key, a value is treated as a path only if it has a slash, since "data" may be a plain string."""


@dataclass(frozen=True)
class ArtifactSync:
    """It holds only paths. Their content is read on the driver's node when another node requests it."""

    driver_node: str
    paths: dict[str, Path]
    """The absolute path on the driver's node of each option value."""

    @classmethod
    def from_configs(cls, manifest: Manifest, rewards: RewardConfig) -> Self:
        """Call it on the driver, with Ray running."""
        settings = [manifest.network.model_dump()]
        settings += [judge.options for judge in rewards.get_active_judges().values()]
        if vision := manifest.trainable_vision:
            settings.append({"weights": vision.config.source})
        paths = {
            name: Path(name).absolute() for options in settings for _, name in _iter_path_options(options)
        }
        return cls(get_node_id(), {name: path for name, path in paths.items() if os.path.exists(path)})  # noqa: PTH110

    def localize_manifest(self, manifest: Manifest) -> Manifest:
        """The manifest, with encoders that this process can load."""
        if (vision := manifest.trainable_vision) and (path := self.paths.get(vision.config.source)):
            config = vision.config.model_copy(update={"weights": self._localize_path(path)})
            manifest = manifest.replace_fields(vision=vision.model_copy(update={"config": config}))
        return manifest.replace_fields(network=self._localize_options(manifest.network.model_dump()))

    def localize_rewards(self, rewards: RewardConfig) -> RewardConfig:
        """The reward config, with files that this process can read."""
        terms = rewards.model_dump()
        for (term, name), judge in rewards.get_active_judges().items():
            terms[term]["judges"][name]["options"] = self._localize_options(judge.options)
        return RewardConfig.model_validate(terms)

    def _localize_options(self, options: dict[str, Any]) -> dict[str, Any]:
        paths = ((key, self.paths[name]) for key, name in _iter_path_options(options) if name in self.paths)
        return options | {key: str(self._localize_path(path)) for key, path in paths}

    def _localize_path(self, path: Path) -> Path:
        """The path itself if this node has the driver's version of it, otherwise a copy in this node's cache."""
        if get_node_id() == self.driver_node:
            return path
        if (files := self._call_on_driver(_list_files, path)) == _list_files(path):
            return path
        digest = hashlib.sha256(repr((path, files)).encode()).hexdigest()[:16]
        copy = get_cache_directory("artifacts") / digest / path.name
        with FileLock(copy.parent.with_suffix(".lock")):
            if not copy.exists():
                with write_atomically(copy) as temporary_path:
                    for name, (size, _) in files.items():
                        self._download_file(path / name, size, temporary_path / name)
        return copy

    def _download_file(self, source: Path, size: int, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            for start in range(0, size, _CHUNK_BYTES):
                file.write(self._call_on_driver(_read_chunk, source, start))

    def _call_on_driver(self, function: Any, *arguments: Any) -> Any:
        strategy = NodeAffinitySchedulingStrategy(self.driver_node, soft=False)
        return ray.get(
            ray.remote(function).options(num_cpus=0, scheduling_strategy=strategy).remote(*arguments)
        )


def _iter_path_options(options: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The options that may name a file or directory."""
    for key, value in options.items():
        if not (value and isinstance(value, str)):
            continue
        if key in _PATH_KEYS or (os.sep in value and value.strip("./")):
            yield key, value


def _list_files(path: Path) -> dict[str, tuple[int, int]]:
    files = [path] if path.is_file() else sorted(filter(Path.is_file, path.rglob("*")))
    return {str(file.relative_to(path)): get_file_signature(file) for file in files}


def _read_chunk(path: Path, start: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(_CHUNK_BYTES)
