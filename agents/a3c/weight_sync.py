"""How the global weights reach the workers and the driver.

On the learner's node they are read exactly, from shared memory. Other nodes follow a chain of quantized deltas.
Each delta also corrects the quantization error of those before it, and is one object, which Ray transfers to a node
once however many workers read it.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import ray
import torch
from torch import Tensor, nn

from altrans.agents.rl.compression import QuantizedVector, Quantizer
from altrans.agents.rl.global_weights import flatten_parameters

WeightUpdate = np.ndarray | QuantizedVector
"""A snapshot of all trainable weights, or a delta."""

_DELTAS_PER_SNAPSHOT = 8


class WeightReplica:
    """A worker's or the driver's copy of the trainable weights."""

    def __init__(self, parameters: Sequence[nn.Parameter], bits: int) -> None:
        self.flat, self._quantizer = flatten_parameters(parameters), Quantizer(parameters, bits)

    def apply_updates(self, updates: Iterable[WeightUpdate]) -> None:
        for update in updates:
            if isinstance(update, QuantizedVector):
                self._quantizer.add_vector(self.flat, update)
            else:
                self.flat.copy_(torch.from_dlpack(update))


class DeltaEncoder:
    """The learner's end of the chain. It tracks the weights that the replicas hold."""

    def __init__(self, weights: Tensor, quantizer: Quantizer) -> None:
        self._published, self._quantizer = weights.clone(), quantizer

    def encode_delta(self, weights: Tensor) -> QuantizedVector:
        delta = self._quantizer.quantize_vector(weights - self._published)
        self._quantizer.add_vector(self._published, delta)
        return delta

    def get_snapshot(self) -> np.ndarray:
        return self._published.half().cpu().numpy()


class WeightHistory:
    """The driver's references to recent weights. A version is the number of batches that have been applied."""

    def __init__(self, learner_node: str, version: int, weights: np.ndarray) -> None:
        self.learner_node, self.version, self._exact = learner_node, version, ray.put(weights)
        self.restart_chain(ray.put(weights.astype(np.float16)))

    def add_update(self, batch_count: int, weights: ray.ObjectRef) -> None:
        self.version, self._exact = self.version + batch_count, weights

    def restart_chain(self, snapshot: ray.ObjectRef) -> None:
        self.published_version, self._snapshot = self.version, (self.version, snapshot)
        self._deltas: dict[int, tuple[int, ray.ObjectRef]] = {}
        """The next version and the delta that leads to it, by version."""
        self._delta_count = 0

    def add_delta(self, delta: ray.ObjectRef, snapshot: ray.ObjectRef) -> None:
        self._deltas[self.published_version] = self.version, delta
        self.published_version = self.version
        self._delta_count += 1
        if self._delta_count % _DELTAS_PER_SNAPSHOT == 0:  # Rarely, so that a new node's workers share one.
            self._snapshot = self.version, snapshot
        if len(self._deltas) > 2 * _DELTAS_PER_SNAPSHOT:
            del self._deltas[min(self._deltas)]

    def get_updates(self, node: str, version: int | None) -> tuple[int, list[ray.ObjectRef]]:
        """The newest version available to a replica on `node` that holds `version`, and the updates to reach it."""
        if node == self.learner_node:
            return self.version, [] if version == self.version else [self._exact]
        updates: list[ray.ObjectRef] = []
        if version is None or (version != self.published_version and version not in self._deltas):
            version, *updates = self._snapshot
        while version in self._deltas:
            version, delta = self._deltas[version]
            updates.append(delta)
        return version, updates
