"""A worker of the paper's figure 4: a replica of the policy with its own environments and judges."""

import math
import pickle
import traceback
import zlib
from collections.abc import Sequence
from typing import Any

import ray
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env.env_runner import EnvRunner

from altrans.agents.a3c.placement import get_node_id, select_actor_device
from altrans.agents.a3c.score_cache import find_score_cache
from altrans.agents.a3c.weight_sync import WeightReplica, WeightUpdate
from altrans.agents.a3c.work_queue import WorkItem
from altrans.agents.a3c.worker_spec import InitialWeights, WorkerSpec
from altrans.agents.rl.actor import Actor, WorkerOutput
from altrans.agents.rl.compression import Quantizer
from altrans.agents.rl.global_weights import sum_gradients
from altrans.agents.rl.objective import Gradient
from altrans.envs.transition import TransitionModel
from altrans.errors import AltransError
from altrans.models.vision.feature_transfer import ImageReader, use_feature_batch
from altrans.rewards.model import RewardModel

PackedOutput = Gradient | bytes
"""A node's outputs, prepared for the network: their quantized sum, or their compressed trajectories."""


class Worker(EnvRunner):
    """An exception is returned as an `AltransError`, which stops the run. Ray's own errors mean a lost worker.

    Large results are a second return value, which stays on this node until a learner fetches it.
    """

    def get_node_id(self) -> str:
        return get_node_id()

    def prepare(self, initial: InitialWeights) -> AltransError | None:
        """Load the policy and the judges."""
        spec: WorkerSpec = self.config.worker_spec
        try:
            policy, reference, _ = spec.load_policy(initial, select_actor_device(spec.rl.gpus_per_worker))
            rewards = RewardModel(spec.artifacts.localize_rewards(spec.rewards), find_score_cache())
            image_source = policy.create_image_source()
            editor = TransitionModel(
                policy.featurizer,
                policy.manifest.vocabulary,
                rewards,
                image_source,
                spec.episode,
                policy.image_shape,
            )
            policy.featurizer.encode_windows("This loads the dictionary before any timeout applies.")
            parameters = list(policy.network.trainable().values())
            self._replica = WeightReplica(parameters, spec.rl.transfer_bits)
            self._quantizer = Quantizer(parameters, spec.rl.transfer_bits, seed=self.worker_index)
            self._image_readers = [
                r for r in (image_source, *rewards.image_readers) if isinstance(r, ImageReader)
            ]
            self._actor = Actor(policy, reference, editor, spec.rl)
        except Exception as error:
            return self._wrap_error(error)
        return None

    @ray.method(num_returns=2)
    def sample(
        self, item: WorkItem, *updates: WeightUpdate
    ) -> tuple[dict[str, float] | AltransError, WorkerOutput | None]:
        """Synchronize the weights and run one batch of episodes. Returns the metrics and the output."""
        try:
            self._replica.apply_updates(updates)
            with use_feature_batch(self._image_readers, item.image_features):
                metrics, output = self._actor.rollout(item.records, item.seed)
        except Exception as error:
            return self._wrap_error(error), None
        # Checked here too, so that a non-finite gradient does not invalidate those that it would be summed with.
        is_finite = not isinstance(output, Gradient) or math.isfinite(output.flat.sum())
        return {**metrics, "dropped": float(not is_finite)}, output

    @ray.method(num_returns=2)
    def pack_outputs(self, *outputs: WorkerOutput) -> tuple[None, PackedOutput]:
        return None, pack_outputs(outputs, self._quantizer, self._replica.flat)

    def get_spaces(self) -> dict[str, Any]:
        return {DEFAULT_MODULE_ID: self._actor.editor.create_spaces()}

    def assert_healthy(self) -> None:
        """RLlib requires this method. The pool detects failures from the calls themselves."""

    def _wrap_error(self, error: Exception) -> AltransError:
        message = error if isinstance(error, AltransError) else traceback.format_exc()
        return AltransError(f"worker {self.worker_index}: {message}")


def pack_outputs(outputs: Sequence[Any], quantizer: Quantizer, weights: torch.Tensor) -> PackedOutput:
    if not isinstance(outputs[0], Gradient):
        return zlib.compress(pickle.dumps(outputs), level=1)
    total = sum_gradients(outputs, torch.empty_like(weights))
    return total._replace(flat=quantizer.quantize_vector(total.flat))
