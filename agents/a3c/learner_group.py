"""The driver's handle on the global network, which runs in a thread of the driver or in Ray actors.

RLlib's LearnerGroup is not used: it blocks until it is placed, and does not survive the loss of a learner.
"""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, override

import ray
import torch
from ray.exceptions import RayError, RayTaskError

from altrans.agents.a3c.global_network import GlobalNetwork
from altrans.agents.a3c.placement import (
    await_results,
    choose_learner_gpus,
    count_free_gpus,
    create_actor_class,
    get_node_id,
)
from altrans.agents.a3c.weight_sync import WeightHistory, WeightReplica
from altrans.agents.a3c.worker_spec import InitialWeights, WorkerSpec
from altrans.agents.rl.config import Resources
from altrans.errors import AltransError
from altrans.models.device import select_device

logger = logging.getLogger(__name__)

_OPTIMIZER_BACKUP_INTERVAL_S = 60.0
_MAX_START_ATTEMPTS = 4
_PREFETCH_THREADS = 16


class LearnerLostError(Exception):
    """A learner died or timed out."""


class LearnerGroup(ABC):
    """`replica` is the driver's policy, which `sync_replica` updates. It is also what lost learners restart from."""

    history: WeightHistory

    def __init__(self, spec: WorkerSpec, replica: WeightReplica, resources: list[Resources]) -> None:
        self._spec, self._replica, self.resources = spec, replica, resources
        self._timeout_s = 60 * spec.rl.task_minutes
        self._replica_version = 0
        self._is_chain_outdated = False
        self._lock = asyncio.Lock()
        self.is_ready = False
        self.worker_counts = Counter[str]()
        """The number of ready workers on each node that has any. The `WorkerPool` maintains it."""

    async def update_weights(
        self, outputs: list[ray.ObjectRef], batch_count: int, learning_rate: float
    ) -> dict[str, float] | None:
        """Returns the update's metrics: {} if its gradient was not finite, and None if a learner was lost."""
        async with self._lock:
            with suppress(LearnerLostError):
                metrics, weights = await self._call_update(outputs, learning_rate)
                if metrics:
                    self.history.add_update(batch_count, weights)
                return metrics
            await self.start_learners()
            return None

    async def publish_weights(self, interval: int) -> None:
        """Extend the delta chain, if any replica is on another node and the chain is `interval` batches behind."""
        async with self._lock:
            lag = self.history.version - self.history.published_version
            if {get_node_id(), *self.worker_counts} == {self.history.learner_node}:
                self._is_chain_outdated = lag > 0
            elif lag >= max(interval, 1) or self._is_chain_outdated:
                try:
                    delta, snapshot = await self._call_publish(self._is_chain_outdated)
                except LearnerLostError:
                    await self.start_learners()
                    return
                if self._is_chain_outdated:
                    self.history.restart_chain(snapshot)
                else:
                    self.history.add_delta(delta, snapshot)
                self._is_chain_outdated = False

    def sync_replica(self, exact: bool) -> None:
        """Unless `exact`, a driver on another node than the learner's follows the delta chain."""
        if not self.is_ready:
            return
        if exact:
            version, updates = self.history.get_updates(self.history.learner_node, None)
        else:
            version, updates = self.history.get_updates(get_node_id(), self._replica_version)
        with suppress(RayError):  # The learner's node is lost, which the next update detects.
            self._replica.apply_updates(ray.get(updates, timeout=self._timeout_s))
            self._replica_version = version

    @abstractmethod
    async def start_learners(self) -> None: ...

    @abstractmethod
    async def prefetch_outputs(self, outputs: list[ray.ObjectRef]) -> None: ...

    @abstractmethod
    async def _call_update(
        self, outputs: list[ray.ObjectRef], learning_rate: float
    ) -> tuple[dict[str, float], ray.ObjectRef]: ...

    @abstractmethod
    async def _call_publish(self, restart_chain: bool) -> Sequence[ray.ObjectRef]: ...

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """The optimizer's state."""

    @abstractmethod
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Call it before `start_learners`."""

    @abstractmethod
    def close(self) -> None: ...


def create_learner_group(spec: WorkerSpec, initial: InitialWeights, replica: WeightReplica) -> LearnerGroup:
    gpus = choose_learner_gpus(spec.rl, count_free_gpus(), select_device() == "cuda")
    if resources := spec.rl.get_learner_resources(gpus):
        return RemoteLearners(spec, initial, replica, resources)
    return LocalLearner(spec, initial, replica)


class LocalLearner(LearnerGroup):
    def __init__(self, spec: WorkerSpec, initial: InitialWeights, replica: WeightReplica) -> None:
        super().__init__(spec, replica, [])
        uses_gpu = spec.rl.gpus_per_learner is None and select_device() == "cuda"
        weights = replica.flat.cpu().numpy()
        self._network = GlobalNetwork(spec, 0, float(uses_gpu))
        self._network.initialize(initial, weights)
        self.history = WeightHistory(get_node_id(), 0, weights)
        self._core_count = torch.get_num_threads()
        self._update_thread = ThreadPoolExecutor(1)
        self._prefetch_threads = ThreadPoolExecutor(_PREFETCH_THREADS)

    @override
    async def start_learners(self) -> None:
        self.is_ready = True

    @override
    async def prefetch_outputs(self, outputs: list[ray.ObjectRef]) -> None:
        await asyncio.wrap_future(self._prefetch_threads.submit(self._network.prefetch_outputs, outputs))

    @override
    async def _call_update(self, outputs: list[ray.ObjectRef], learning_rate: float) -> Any:
        return await self._call_in_thread(self._network.update_weights, outputs, learning_rate)

    @override
    async def _call_publish(self, restart_chain: bool) -> Sequence[ray.ObjectRef]:
        return (await self._call_in_thread(self._network.publish_weights, restart_chain))[1:]

    async def _call_in_thread(self, method: Any, *arguments: Any) -> list[Any]:
        """All results but the first go to the object store, as those of an actor would."""
        free_cores = self._core_count - self.worker_counts[self.history.learner_node]

        def call_method() -> list[Any]:
            torch.set_num_threads(max(free_cores, 1))
            first, *others = method(*arguments)
            return [first, *map(ray.put, others)]

        return await asyncio.wrap_future(self._update_thread.submit(call_method))

    @override
    def state_dict(self) -> dict[str, Any]:
        return self._update_thread.submit(self._network.get_optimizer_state).result()

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._network.load_optimizer_state(state_dict)

    @override
    def close(self) -> None:
        self._update_thread.shutdown(cancel_futures=True)
        self._prefetch_threads.shutdown(wait=False, cancel_futures=True)


class RemoteLearners(LearnerGroup):
    """If one is lost, all restart from the driver's replica and its backup of the optimizer's state."""

    def __init__(
        self, spec: WorkerSpec, initial: InitialWeights, replica: WeightReplica, resources: list[Resources]
    ) -> None:
        super().__init__(spec, replica, resources)
        self._initial = ray.put(initial)
        self._optimizer_backup: dict[str, Any] = {}
        self._backup_time = time.monotonic()
        self._start_version = 0
        self.actors: list[Any] = []

    @override
    async def start_learners(self) -> None:
        if self.is_ready:  # A new version number, so that no replica continues the lost chain.
            self.is_ready, self._start_version = False, self.history.version + 1
        for attempt in range(1, _MAX_START_ATTEMPTS + 1):
            if self.actors:
                logger.warning("A learner was lost; restarting the learners")
                self.close()
            try:
                await self._start_actors()
                return
            except LearnerLostError as error:
                if attempt == _MAX_START_ATTEMPTS:
                    raise AltransError(f"the learners failed to start {attempt} times: {error}") from error

    async def _start_actors(self) -> None:
        self.actors = [
            create_actor_class(
                GlobalNetwork,
                resources,
                1 + self._spec.rl.workers + rank,
                concurrency_groups={"prefetch": _PREFETCH_THREADS},
            ).remote(self._spec, rank, resources["GPU"])
            for rank, resources in enumerate(self.resources)
        ]
        weights = self._replica.flat.cpu().numpy()
        arguments = self._initial, ray.put(weights)
        # Placement and model downloads have no timeout.
        calls = [actor.initialize.remote(*arguments) for actor in self.actors]
        nodes, devices = zip(*await self._await_calls(calls, None), strict=True)
        if len(self.actors) > 1:
            # NCCL requires a separate GPU for each rank.
            backend = "nccl" if self.resources[0]["GPU"] == 1 and set(devices) == {"cuda"} else "gloo"
            [address] = await self._await_calls([self.actors[0].open_rendezvous.remote()], self._timeout_s)
            calls = [actor.join_process_group.remote(backend, *address) for actor in self.actors]
            await self._await_calls(calls, self._timeout_s)
        state = ray.put(self._optimizer_backup)
        await self._await_calls(
            [actor.load_optimizer_state.remote(state) for actor in self.actors], self._timeout_s
        )
        self.history = WeightHistory(nodes[0], self._start_version, weights)
        self._replica_version, self._is_chain_outdated, self.is_ready = self._start_version, False, True

    @override
    async def prefetch_outputs(self, outputs: list[ray.ObjectRef]) -> None:
        calls = [
            a.prefetch_outputs.options(concurrency_group="prefetch").remote(outputs) for a in self.actors
        ]
        with suppress(LearnerLostError):  # The next update detects it.
            await self._await_calls(calls, self._timeout_s)

    @override
    async def _call_update(self, outputs: list[ray.ObjectRef], learning_rate: float) -> Any:
        if time.monotonic() - self._backup_time > _OPTIMIZER_BACKUP_INTERVAL_S:
            backup = self.actors[0].get_optimizer_state.remote()
            [self._optimizer_backup] = await self._await_calls([backup], self._timeout_s)
            self._backup_time = time.monotonic()
        calls = [a.update_weights.options(num_returns=2).remote(outputs, learning_rate) for a in self.actors]
        metrics = await self._await_calls([metrics for metrics, _ in calls], self._timeout_s)
        return metrics[0], calls[0][1]

    @override
    async def _call_publish(self, restart_chain: bool) -> Sequence[ray.ObjectRef]:
        signal, *updates = self.actors[0].publish_weights.options(num_returns=3).remote(restart_chain)
        await self._await_calls([signal], self._timeout_s)
        return updates

    async def _await_calls(self, calls: list[ray.ObjectRef], timeout_s: float | None) -> list[Any]:
        try:
            return await await_results(calls, timeout_s)
        except (RayError, TimeoutError) as error:
            cause = error
            while isinstance(cause, RayTaskError):
                cause = cause.cause
            if isinstance(cause, RayError | TimeoutError | ConnectionError | torch.distributed.DistError):
                raise LearnerLostError(cause) from error
            raise AltransError(f"a learner failed: {cause}") from error

    @override
    def state_dict(self) -> dict[str, Any]:
        if self.is_ready:
            with suppress(RayError):  # The next update detects the loss.
                self._optimizer_backup = ray.get(
                    self.actors[0].get_optimizer_state.remote(), timeout=self._timeout_s
                )
        return self._optimizer_backup

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._optimizer_backup = state_dict

    @override
    def close(self) -> None:
        for actor in self.actors:
            ray.kill(actor)
