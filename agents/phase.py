"""The budget, progress and learning-rate schedule shared by the supervised and RL phases."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import Field

from altrans.settings import Settings

_WARMUP_FRACTION = 0.04


class PhaseConfig(Settings):
    """A phase ends after its epochs or its minutes, whichever comes first. With 0 epochs it is skipped."""

    epochs: float = Field(default=2.0, ge=0)
    minutes: float | None = Field(default=None, gt=0)
    learning_rate: float = Field(default=1e-3, gt=0)
    """The peak learning rate, reached after a linear warmup and followed by linear decay to 0."""

    evaluations: int = Field(default=1, ge=1)
    """How many times to evaluate on held-out data, evenly spaced; the last is at the end."""


@dataclass
class TrainingProgress:
    """The progress of a phase, saved in checkpoints. With the seed, it determines the remaining records."""

    pool: int = 0
    batch: int = 0
    updates: int = 0
    sentences: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    set_aside: list[str] = field(default_factory=list)
    """Digests of the records that are excluded because they repeatedly crashed workers."""

    pool_size: int = 1024
    """The number of records that are bucketed by length together."""

    def advance_progress(self, data_progress: float, seconds: float, config: PhaseConfig) -> None:
        self.seconds += seconds
        time_progress = self.seconds / (60 * config.minutes) if config.minutes else 0.0
        self.progress = min(max(data_progress, time_progress, self.progress), 1.0)

    def get_learning_rate(self, config: PhaseConfig) -> float:
        return (
            config.learning_rate * min((self.progress + 1e-3) / _WARMUP_FRACTION, 1.0) * (1 - self.progress)
        )


class Phase(Protocol):
    position: TrainingProgress

    @property
    def optimizer(self) -> Any: ...

    def iter_steps(self) -> Iterator[dict[str, float]]:
        """Train until the budget is spent, yielding metrics. At each yield the policy is up to date."""
        ...
