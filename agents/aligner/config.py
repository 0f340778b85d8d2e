"""The settings of the aligner's training."""

from pydantic import Field

from altrans.agents.phase import PhaseConfig


class AlignerConfig(PhaseConfig):
    """With 0 epochs, a parent's aligner is unchanged, and a policy without one gets none."""

    epochs: float = Field(default=6.0, ge=0)
    minutes: float | None = Field(default=20.0, gt=0)
    learning_rate: float = Field(default=3e-3, gt=0)
    """The peak rate for a new aligner. A parent's aligner is fine-tuned at a tenth of it."""

    batch_images: int = Field(default=32, ge=2)

    size: int = Field(default=384, ge=2)
    """The maximum dimension of a new aligner's embedding space."""

    false_alarms: float = Field(default=0.05, gt=0, lt=1)
    """The threshold is tuned so that this fraction of correct held-out captions gets a visual edit."""
