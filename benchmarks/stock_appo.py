"""RLlib's own APPO on the batched environment, with the same policy network: the baseline of `training.py`.

It gets every optimization that its settings allow: judges are called once for all of a runner's episodes, the
network sees no padding, only trainable weights are broadcast, and each sample is trained on exactly once.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.appo import APPO, APPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID, Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchMultiCategorical
from ray.rllib.core.rl_module.apis import (
    TARGET_NETWORK_ACTION_DIST_INPUTS,
    TargetNetworkAPI,
    ValueFunctionAPI,
)
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.tune.registry import register_env
from torch import Tensor, nn

from altrans.agents.network import PolicyNetwork
from altrans.agents.policy import Policy
from altrans.envs.observations import SLOT_COUNT, decode_observation
from altrans.envs.task import EditTask
from altrans.envs.vector_env import BatchedWritingEditEnv
from altrans.text.actions import KEEP
from altrans.text.features import collate_windows

ENV_COUNT = 16
_FRAGMENT_STEPS = 3
_MASKED_LOGIT = -1e4


class StockModule(TorchRLModule, ValueFunctionAPI, TargetNetworkAPI):
    def setup(self) -> None:
        self.policy = self._create_policy()
        sizes = self.action_space.nvec.tolist()
        self.action_dist_cls = TorchMultiCategorical.get_partial_dist_cls(input_lens=sizes)
        self.thread_count = 1
        self.updates: list[tuple[float, int]] = []
        """The start time and step count of each update."""

    def _create_policy(self) -> Policy:
        policy = Policy(self.model_config["manifest"])
        policy.set_flat_weights(self.model_config["weights"])
        return policy

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        return iter(self.policy.network.trainable().values())

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {"weights": self.policy.get_flat_weights()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.policy.set_flat_weights(state["weights"])

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        return {Columns.ACTION_DIST_INPUTS: _compute_padded_logits(self.policy.network, batch)[0]}

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        torch.set_num_threads(self.thread_count)
        self.updates.append((time.monotonic(), int(batch[Columns.LOSS_MASK].sum())))
        logits, values = _compute_padded_logits(self.policy.network, batch)
        return {Columns.ACTION_DIST_INPUTS: logits, Columns.EMBEDDINGS: values}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        return embeddings

    def make_target_networks(self) -> None:
        self._target = self._create_policy()

    def get_target_network_pairs(self) -> list[Any]:
        networks = self.policy.network, self._target.network
        return [tuple(nn.ParameterList(network.trainable().values()) for network in networks)]

    @torch.no_grad()
    def forward_target(self, batch: dict[str, Any]) -> dict[str, Tensor]:
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: _compute_padded_logits(self._target.network, batch)[0]}


def _compute_padded_logits(network: PolicyNetwork, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """The logits that the action space requires, [steps, slots · actions], and each step's value."""
    observations = {name: array.numpy() for name, array in batch[Columns.OBS].items()}
    steps = len(observations["pieces"])
    windows, images = zip(*(decode_observation(observations, row) for row in range(steps)), strict=True)
    inputs = network.move_to_device(collate_windows(windows, images))
    log_probs, values = network(inputs)
    logits = torch.full((steps, SLOT_COUNT, log_probs.shape[1]), _MASKED_LOGIT)
    logits[..., KEEP] = 0
    logits[inputs.window_indices, np.concatenate([window.slots for window in windows])] = log_probs
    return logits.flatten(1), torch.zeros(steps).index_add(0, inputs.window_indices, values)


def build_stock_appo(
    policy: Policy, create_task: Callable[[], EditTask], learning_rate: float
) -> tuple[APPO, StockModule]:
    """One runner, and the learner in this process. The learner is the bottleneck, so a second runner would be idle."""
    settings = {"manifest": policy.manifest, "weights": policy.get_flat_weights()}
    register_env("writing", lambda context: BatchedWritingEditEnv(context["num_envs"], create_task()))
    algorithm = (
        APPOConfig()
        .environment("writing", disable_env_checking=True)
        .env_runners(
            num_env_runners=1,
            num_envs_per_env_runner=ENV_COUNT,
            gym_env_vectorize_mode="vector_entry_point",
            rollout_fragment_length=_FRAGMENT_STEPS,
            create_local_env_runner=False,
            max_requests_in_flight_per_env_runner=1,
        )
        .learners(num_learners=0)
        .training(
            lr=learning_rate,
            gamma=1.0,
            entropy_coeff=0.0,
            train_batch_size_per_learner=ENV_COUNT * _FRAGMENT_STEPS,
            use_circular_buffer=False,
            simple_queue_size=2,
            circular_buffer_num_batches=1,  # Without that buffer, these two set only the target network's lag.
            circular_buffer_iterations_per_batch=1,
            timeout_s_sampler_manager=0.05,  # At 0 it busy-waits, and takes the GIL from its learner.
        )
        .rl_module(rl_module_spec=RLModuleSpec(StockModule, model_config=settings))
        .reporting(min_time_s_per_iteration=0.5, metrics_num_episodes_for_smoothing=1000)
        .debugging(seed=0, log_sys_usage=False)
        .build_algo()
    )
    [learner] = algorithm.learner_group.foreach_learner(lambda learner: learner).result_or_errors
    return algorithm, learner.get().module[DEFAULT_MODULE_ID]
