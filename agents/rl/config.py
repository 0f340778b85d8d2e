"""The settings of the RL phase."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from altrans.agents.phase import PhaseConfig

Resources = dict[str, float]

_STALENESS_PER_WORKER = {"gradients": 4, "trajectories": 16}

_UNLIMITED_EPOCHS = 10_000


class RLConfig(PhaseConfig):
    epochs: float = Field(default=1.0, ge=0)
    """If only `minutes` is set, the phase lasts that long."""

    learning_rate: float = Field(default=2e-4, gt=0)
    evaluations: int = Field(default=3, ge=1)

    workers: int = Field(default=2, ge=1)
    """Ray workers. Each reserves one CPU and runs its own environments and judges."""

    gpus_per_worker: float = Field(default=0.0, ge=0, le=1)
    """The fraction of a GPU that each worker reserves for its policy and judges."""

    feed: Literal["gradients", "trajectories"] = "gradients"
    """What workers send: gradients (A3C), or trajectories for the learners to replay."""

    learners: int = Field(default=1, ge=1)
    """The number of data-parallel learners. More than one needs the trajectories feed."""

    gpus_per_learner: float | None = Field(default=None, ge=0, le=1)
    """By default the global network uses a GPU if the driver has one, or if the cluster has a free one."""

    transfer_bits: Literal[2, 4, 8] = 2
    """Bits for each value of a gradient or weight update sent between nodes. Within a node they are exact."""

    task_minutes: float = Field(default=10.0, gt=0)
    """The timeout for one batch, after which the worker is replaced. Loading models does not count."""

    wait_minutes: float = Field(default=15.0, gt=0)
    """The timeout for a cluster to scale up until it fits the learners and one worker."""

    max_steps: int | None = Field(default=None, ge=1)
    """Truncate the workers' episodes before `episode.max_steps`. Later steps mostly repeat the first's signal."""

    later_step_fraction: float = Field(default=0.3, ge=0, le=1)
    """With the expected estimator, the fraction of unfinished episodes that continue after each step."""

    trained_layers: int | None = Field(default=None, ge=1)
    """If set, only the adapters of this many last layers train. The others then run once, with no backward pass."""

    episodes_per_update: int = Field(default=16, ge=1)
    """A worker's batch size. An update takes one batch for every four workers."""

    max_staleness: int | None = Field(default=None, ge=0)
    """Drop a batch whose weights are more than this many batches old: by default 4 per worker, 16 for trajectories."""

    estimator: Literal["expected", "sampled"] = "expected"
    """The expectation over each word's most probable edits, all judged, or one sampled action per word."""

    candidates: int = Field(default=3, ge=1)
    min_probability: float = Field(default=0.2, ge=0, le=1)
    """The expected estimator judges a word's `candidates` best edits if they are this probable. It samples all
    other edits in proportion to their probability, with importance weights."""

    exploration: float = Field(default=0.3, ge=0, lt=1)
    """The largest fraction of a worker's time spent searching for improbable edits that a preference judge rewards."""

    center_edit_types: bool = False
    """Subtract the running mean reward of its edit type from each judged edit's reward."""

    credit: Literal["edit", "sentence"] = "edit"
    """A sampled action's reward: its own counterfactual credit, or the sentence's return as in the paper."""

    value_weight: float = Field(default=0.5, ge=0)
    """The weight of the value loss. At 0, sampled actions have no baseline."""

    kl_weight: float = Field(default=1.0, ge=0)
    """β. The optimal policy is proportional to π₀·exp(R/β), where π₀ is the warm start."""

    kl_target: float | None = Field(default=0.03, gt=0)
    """β rises above `kl_weight` while the KL divergence per word exceeds this. Setting `kl_weight` alone fixes β."""

    max_kl: float | None = Field(default=1.0, gt=0)
    """The run stops if the KL divergence from the warm start exceeds this many nats per word."""

    entropy_weight: float = Field(default=0.0, ge=0)
    gradient_clip: float = Field(default=1.0, gt=0)

    shuffle_rewards: bool = False
    """A control experiment: permute the rewards among each batch's edits."""

    @property
    def staleness_limit(self) -> int:
        default = _STALENESS_PER_WORKER[self.feed] * self.workers
        return default if self.max_staleness is None else self.max_staleness

    @property
    def worker_resources(self) -> Resources:
        return {"CPU": 1, "GPU": self.gpus_per_worker}

    def get_learner_resources(self, gpus: float) -> list[Resources]:
        """What each learner reserves. A single learner that reserves no GPU runs in the driver's process."""
        return [{"CPU": 0 if gpus else 1, "GPU": gpus}] * self.learners if gpus or self.learners > 1 else []

    @property
    def bundles(self) -> list[Resources]:
        """The placement group bundles that a Tune trial must reserve: the workers', then the learners'."""
        return [self.worker_resources] * self.workers + self.get_learner_resources(self.gpus_per_learner or 0)

    @property
    def cpu_count(self) -> int:
        return int(sum(bundle["CPU"] for bundle in self.bundles))

    @model_validator(mode="before")
    @classmethod
    def _apply_dependent_defaults(cls, raw_value: Any) -> Any:
        if isinstance(raw_value, dict) and "kl_weight" in raw_value:
            raw_value = {"kl_target": None} | raw_value
        if isinstance(raw_value, dict) and raw_value.get("minutes"):
            raw_value = {"epochs": _UNLIMITED_EPOCHS} | raw_value
        return raw_value

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.learners > 1 and self.feed != "trajectories":
            raise ValueError(f"learners={self.learners} needs feed=trajectories, got feed={self.feed}")
        if self.center_edit_types and self.estimator != "expected":
            raise ValueError(f"centre_kinds=true needs estimator=expected, got estimator={self.estimator}")
        if self.credit == "sentence" and self.estimator != "sampled":
            raise ValueError(f"credit=sentence needs estimator=sampled, got estimator={self.estimator}")
        return self
