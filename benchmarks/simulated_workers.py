"""Many workers in one process for each node. Each sleeps for a batch's duration, then returns a recorded output.

Everything else is the real code: the driver, the packing of outputs, the transfers and the global network.
"""

import asyncio
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import ray
import torch
from rl_workload import select_trainable_parameters

from altrans.agents.a3c.placement import get_node_id
from altrans.agents.a3c.worker import pack_outputs
from altrans.agents.a3c.worker_pool import WorkerPool
from altrans.agents.policy import Policy
from altrans.agents.rl.actor import WorkerOutput
from altrans.agents.rl.compression import Quantizer
from altrans.agents.rl.config import RLConfig


@ray.remote(num_cpus=0, enable_task_events=False)
class _SimulatedNode:
    def __init__(
        self, outputs: Sequence[WorkerOutput], sizes: list[int], bits: int, batch_seconds: float
    ) -> None:
        self._outputs, self._batch_seconds = outputs, batch_seconds
        self._weights = torch.empty(sum(sizes))
        self._quantizer = Quantizer(self._weights.split(sizes), bits)

    async def get_node_id(self) -> str:
        return get_node_id()

    async def prepare(self, _initial: Any) -> None:
        await asyncio.sleep(random.uniform(0, self._batch_seconds))  # Real workers do not start in step.

    @ray.method(num_returns=2)
    async def sample(self, item: Any, *_updates: Any) -> tuple[dict[str, float], WorkerOutput]:
        await asyncio.sleep(self._batch_seconds)
        return {"dropped": 0.0}, self._outputs[item.seed % len(self._outputs)]

    @ray.method(num_returns=2)
    async def pack_outputs(self, *outputs: WorkerOutput) -> tuple[None, Any]:
        return None, await asyncio.to_thread(pack_outputs, outputs, self._quantizer, self._weights)


@contextmanager
def simulate_workers(
    policy: Policy,
    config: RLConfig,
    outputs: Sequence[WorkerOutput],
    batch_seconds: float,
    addresses: Sequence[str],
) -> Iterator[None]:
    """Within the block, a run's workers are spread evenly over the nodes at `addresses`."""
    sizes = [parameter.numel() for parameter in select_trainable_parameters(policy).values()]
    arguments = outputs, sizes, config.transfer_bits, batch_seconds
    nodes = [_SimulatedNode.options(resources={f"node:{ip}": 0.01}).remote(*arguments) for ip in addresses]
    with patch.object(WorkerPool, "_create_worker", lambda _, index: nodes[index % len(nodes)]):
        yield
