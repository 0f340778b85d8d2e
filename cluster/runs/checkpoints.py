"""Checkpoints: the state from which a run resumes. Each is one file, written atomically."""

import os
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from altrans.cluster.runs.results import migrate_evaluation
from altrans.cluster.runs.run_directory import list_checkpoints
from altrans.errors import AltransError
from altrans.files import write_atomically

FORMAT_VERSION = 3
"""Format 1 had no `best_policy`. The evaluations of formats 1 and 2 had no `progress`."""

_MAX_CHECKPOINTS = 2


@dataclass
class RunState:
    """The field names are the keys of the checkpoint file."""

    fingerprint: str
    """Fingerprint of the corpus."""

    manifest: str
    """The policy's manifest, as JSON."""

    weights: dict[str, Tensor]
    reference: dict[str, Tensor] | None = None
    """Weights of the reference policy in the KL penalty."""

    phases_done: list[str] = field(default_factory=list)
    position: dict[str, Any] | None = None
    """The `TrainingProgress` of the current phase, or None between phases."""

    optimiser: dict[str, Any] | None = None
    """The optimizer state of the current phase."""

    sentences: int = 0
    """Sentences trained on in the completed phases."""

    seconds: float = 0.0
    metrics_bytes: int = 0
    evaluations: list[dict[str, Any]] = field(default_factory=list)
    number: int = 0

    best_policy: dict[str, bytes] = field(default_factory=dict)
    """The files of the best policy among `evaluations`."""

    judge_statistics: dict[str, dict[str, float]] = field(default_factory=dict)


def save_checkpoint(directory: Path, state: RunState) -> None:
    """Write the next checkpoint, and prune older ones only once it is durable."""
    if any(weight.isnan().any() for weight in state.weights.values()):
        raise AltransError("the policy's weights contain NaN: start a new run with a lower learning rate")
    number = state.number + 1
    with write_atomically(directory / f"{number:06}.pt") as temporary_path, temporary_path.open("wb") as file:
        torch.save({**vars(state), "format": FORMAT_VERSION, "number": number}, file)
        file.flush()
        os.fsync(file.fileno())
    state.number = number
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    for path in list_checkpoints(directory)[:-_MAX_CHECKPOINTS]:
        path.unlink()


def read_latest_checkpoint(directory: Path) -> RunState | None:
    paths = list_checkpoints(directory)
    return read_checkpoint(paths[-1]) if paths else None


def read_checkpoint(path: Path) -> RunState:
    """A checkpoint holds only tensors and plain data, so loading it executes no code."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
        raise AltransError(f"{path} is damaged; delete it to resume from the previous checkpoint") from error
    if (version := stored.pop("format", None)) not in range(1, FORMAT_VERSION + 1):
        raise AltransError(f"{path} has format {version}; this altrans reads 1 to {FORMAT_VERSION}")
    if version < FORMAT_VERSION:
        stored.pop("results_format", None)
        stored["evaluations"] = list(map(migrate_evaluation, stored["evaluations"]))
    return RunState(**stored)
