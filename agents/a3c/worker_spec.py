"""What a worker or a learner needs to build itself on any node."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import nn

from altrans.agents.a3c.artifact_sync import ArtifactSync
from altrans.agents.policy import Policy, Weights
from altrans.agents.rl.config import RLConfig
from altrans.envs.config import EpisodeConfig
from altrans.models.manifest import Manifest
from altrans.rewards.config import RewardConfig


class InitialWeights(NamedTuple):
    """Sent to each node once."""

    policy: dict[str, np.ndarray]
    reference: dict[str, np.ndarray]
    """The weights of the KL reference that differ from the policy's."""

    @classmethod
    def from_tensors(cls, policy: Weights, reference: Weights) -> Self:
        differing = {
            name: reference[name].numpy() for name in policy if not policy[name].equal(reference[name])
        }
        return cls({name: weight.numpy() for name, weight in policy.items()}, differing)

    def to_fp16(self) -> "InitialWeights":
        policy, reference = (
            {name: array.astype(np.float16) for name, array in part.items()} for part in self
        )
        return InitialWeights(policy, reference)


@dataclass(frozen=True)
class WorkerSpec:
    manifest: Manifest
    episode: EpisodeConfig
    rewards: RewardConfig
    rl: RLConfig
    artifacts: ArtifactSync
    trainable_names: frozenset[str]

    def load_policy(self, initial: InitialWeights, device: str) -> tuple[Policy, Weights, list[nn.Parameter]]:
        """Returns the policy with only `trainable_names` unfrozen, the KL reference, and all its own parameters."""
        policy = Policy(self.artifacts.localize_manifest(self.manifest), device)
        policy.set_weights({name: torch.tensor(array) for name, array in initial.policy.items()})
        policy.network.encoder.merge_lora()
        parameters = policy.network.trainable()
        for name, parameter in parameters.items():
            parameter.requires_grad_(name in self.trainable_names)
        arrays = {name: initial.policy[name] for name in self.trainable_names} | initial.reference
        reference = {name: torch.tensor(array, dtype=torch.float32) for name, array in arrays.items()}
        return policy, reference, list(parameters.values())

    def __deepcopy__(self, _memo: Any) -> Self:
        """It is immutable, and RLlib copies its config, with thousands of actions, at every iteration."""
        return self
