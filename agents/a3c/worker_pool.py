"""The driver's handles on the workers."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any, Literal

import ray
from ray.exceptions import RayError
from ray.rllib.algorithms import AlgorithmConfig

from altrans.agents.a3c.placement import await_results, create_actor_class, get_node_id
from altrans.agents.a3c.weight_sync import WeightHistory
from altrans.agents.a3c.work_queue import WorkItem
from altrans.agents.a3c.worker_spec import InitialWeights
from altrans.errors import AltransError


class WorkerLostError(Exception):
    def __init__(self, reason: Literal["died", "timed out"]) -> None:
        self.reason = reason


class RemoteWorker:
    def __init__(self, actor: Any, node: str, timeout_s: float) -> None:
        self._actor, self.node, self._timeout_s = actor, node, timeout_s
        self.version = 0
        """The version of the weights that it holds."""

    async def run_rollout(
        self, item: WorkItem, history: WeightHistory
    ) -> tuple[dict[str, float], ray.ObjectRef]:
        """Returns the metrics, and a reference to the output, which stays on the worker's node."""
        self.version, updates = history.get_updates(self.node, self.version)
        metrics, output = self._actor.sample.remote(item, *updates)
        return await _await_call(metrics, self._timeout_s), output

    async def pack_outputs(self, outputs: list[ray.ObjectRef]) -> ray.ObjectRef:
        """`outputs` are those of any workers on this worker's node."""
        signal, packed = self._actor.pack_outputs.remote(*outputs)
        await _await_call(signal, self._timeout_s)
        return packed


class WorkerPool:
    """A worker that cannot be placed yet stays pending in Ray, which makes an autoscaler add nodes."""

    def __init__(self, config: AlgorithmConfig, initial: InitialWeights, node_counts: Counter[str]) -> None:
        self._config, self._config_ref, self._initial = config, ray.put(config), initial
        self._initial_fp32 = ray.put(initial)
        self.node_counts = node_counts
        """The number of ready workers on each node that has any."""

    @property
    def ready_count(self) -> int:
        return self.node_counts.total()

    @cached_property
    def _initial_fp16(self) -> ray.ObjectRef:
        return ray.put(self._initial.to_fp16())

    @asynccontextmanager
    async def start_worker(self, index: int) -> AsyncIterator[RemoteWorker]:
        """Yields once the worker is placed and has loaded its models, with no timeout. Kills it on exit."""
        actor = self._create_worker(index)
        try:
            node = await _await_call(actor.get_node_id.remote(), None)
            initial = self._initial_fp32 if node == get_node_id() else self._initial_fp16
            await _await_call(actor.prepare.remote(initial), None)
            self.node_counts += Counter([node])
            try:
                yield RemoteWorker(actor, node, 60 * self._config.worker_spec.rl.task_minutes)
            finally:
                self.node_counts -= Counter([node])
        finally:
            ray.kill(actor)

    def _create_worker(self, index: int) -> Any:
        actor_class = create_actor_class(
            self._config.env_runner_cls, self._config.worker_spec.rl.worker_resources, index
        )
        return actor_class.remote(config=self._config_ref, worker_index=index)


async def _await_call(call: ray.ObjectRef, timeout_s: float | None) -> Any:
    try:
        [result] = await await_results([call], timeout_s)
    except RayError as error:
        raise WorkerLostError("died") from error
    except TimeoutError as error:
        raise WorkerLostError("timed out") from error
    if isinstance(result, AltransError):
        raise result
    return result
