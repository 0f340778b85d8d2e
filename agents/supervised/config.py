"""The settings of the warm start and of its convex fine-tune."""

from pydantic import Field, model_validator

from altrans.agents.phase import PhaseConfig
from altrans.data.corruption.generator import UNCHANGED_FRACTION
from altrans.settings import Settings


class LossConfig(Settings):
    """Weights of the losses −H(S), where S is a sentence's log-likelihood per slot."""

    likelihood: float = Field(default=1.0, ge=0)
    """H(S) = S."""

    exponential: float = Field(default=0.0, ge=0)
    """H(S) = exp(nS) / n."""

    power: float = Field(default=0.0, ge=0)
    """H(S) = −(−S)^m / m."""

    n: float = Field(default=2.0, gt=0)
    m: float = Field(default=0.5, gt=0, le=1)
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _check_weights(self) -> "LossConfig":
        if not (self.likelihood or self.exponential or self.power):
            raise ValueError("likelihood, exponential and power cannot all be 0")
        return self


class SupervisedConfig(PhaseConfig):
    batch_tokens: int | None = Field(default=None, ge=16)
    """Tokens per batch, including padding. By default 768 on a CPU; on a GPU, up to 16 times that on large data."""

    batch_sentences: int | None = Field(default=None, ge=1)
    """If set, the number of sentences per batch; it overrides the token limit."""

    weight_decay: float = Field(default=0.01, ge=0)
    """AdamW weight decay. At 0 the optimizer is Adam."""

    later_pass_fraction: float = Field(default=0.2, ge=0, le=1)
    """The fraction of sentences that also yield a partially corrected example."""

    unchanged_fraction: float = Field(default=0.6, ge=0, le=1)
    """The fraction of error-free sentences that are trained on. They are the least informative."""

    clean_fraction: float = Field(default=UNCHANGED_FRACTION, ge=0, le=1)
    """The fraction of clean sentences in which no error is generated."""

    augment_fraction: float = Field(default=0.0, ge=0, le=1)
    """The fraction of corrected and uncorrected drafts in which further errors are generated."""

    teacher_weight: float = Field(default=0.0, ge=0, le=1)
    """The weight of the teacher's distribution where a correction is known. On uncorrected text it is 1."""

    train_lora: bool = True
    """Whether the network's LoRA updates train. Frozen, they are merged into the encoder and cost nothing."""

    data_workers: int | None = Field(default=None, ge=0)
    """Processes that prepare batches. By default none on a CPU, and all cores but two with a GPU."""

    loss: LossConfig = LossConfig()


class ConvexLossConfig(LossConfig):
    likelihood: float = Field(default=0.0, ge=0)
    exponential: float = Field(default=1.0, ge=0)


class ConvexConfig(SupervisedConfig):
    """A fine-tune, because the convex losses' gradients vanish from a cold start."""

    epochs: float = Field(default=0.0, ge=0)
    learning_rate: float = Field(default=1e-4, gt=0)
    loss: ConvexLossConfig = ConvexLossConfig()
