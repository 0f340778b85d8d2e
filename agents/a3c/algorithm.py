"""The A3C training loop, as an RLlib Algorithm.

The driver runs one coroutine for each worker and one for the global network, so neither waits for the other.
A batch passes through `_run_rollout`, `_send_outputs` (only from a node other than the learner's) and `_apply_update`.
"""

import asyncio
import logging
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import Any, NamedTuple, Self

import ray
from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.util import log_once

from altrans.agents.a3c.learner_group import LearnerGroup
from altrans.agents.a3c.placement import WARNING_INTERVAL_S, ResourceWaiter
from altrans.agents.a3c.work_queue import WorkItem, WorkQueue
from altrans.agents.a3c.worker import Worker
from altrans.agents.a3c.worker_pool import RemoteWorker, WorkerLostError, WorkerPool
from altrans.agents.a3c.worker_spec import InitialWeights, WorkerSpec
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.global_weights import get_batches_per_update
from altrans.errors import AltransError

logger = logging.getLogger(__name__)

METRICS_KEY = "a3c"
_ITERATION_S = 0.5
_MAX_FAILURES_PER_WORKER = 5
_FAILURE_MESSAGES = {
    "died": "workers died; the node may be out of memory, or a judge may crash its process",
    "timed out": "workers timed out; if a batch can take that long, raise rl.task_minutes",
    "not finite": "gradients were not finite; start a new run with a lower rl.learning_rate or reward weights",
    "learner lost": "updates failed because a learner died or timed out",
}


class A3CConfig(AlgorithmConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or A3C)
        self.worker_spec: WorkerSpec | None = None
        self.env_runner_cls = Worker
        self.log_sys_usage = False
        log_once("A3C_on_new_api_stack")  # Suppresses a notice about RLlib's old API stack.

    def set_worker_spec(self, spec: WorkerSpec) -> Self:
        self.worker_spec = spec
        return self.env_runners(
            num_env_runners=spec.rl.workers, num_gpus_per_env_runner=spec.rl.gpus_per_worker
        )


class ConsecutiveFailureCounter:
    """A failure costs only its own work, until `limit` of them occur with no success between."""

    def __init__(self, limit: int) -> None:
        self._limit, self.count = limit, 0

    def record_failure(self, reason: str) -> None:
        self.count += 1
        if self.count >= self._limit:
            raise AltransError(f"{self.count} consecutive {_FAILURE_MESSAGES[reason]}")


class PendingOutput(NamedTuple):
    """The gradient or trajectories of one or more batches, in Ray's object store."""

    reference: ray.ObjectRef
    episodes: int
    data_progress: float


class A3C(Algorithm):
    """Call `start_training`, then `train` until `is_finished`. No call waits for an actor to be placed."""

    @classmethod
    def get_default_config(cls) -> A3CConfig:
        return A3CConfig()

    def setup(self, config: A3CConfig) -> None:
        """Replaces RLlib's, which would start the workers and block until all are placed."""
        self.callbacks: list[Any] = []

    def start_training(
        self,
        initial: InitialWeights,
        learners: LearnerGroup,
        work_queue: WorkQueue,
        get_learning_rate: Callable[[float], float],
    ) -> None:
        """`get_learning_rate` takes the fraction of the data that has been applied."""
        self._rl: RLConfig = self.config.worker_spec.rl
        self.learners, self.worker_pool = learners, WorkerPool(self.config, initial, learners.worker_counts)
        self._work_queue, self._get_learning_rate = work_queue, get_learning_rate
        self.updates = self.episodes = 0
        self.data_progress = 0.0
        self._node_outputs: defaultdict[str, list[PendingOutput]] = defaultdict(list)
        self._fetched_outputs: deque[PendingOutput] = deque()
        self._unfetched_episodes = 0  # Dispatched, and not yet on the learner's node.
        self._backlog_episodes = 0  # Sent to the learner, and not yet applied.
        self._updating_batches = 0
        self._metrics: defaultdict[str, list[float]] = defaultdict(list)
        self._worker_failures = ConsecutiveFailureCounter(_MAX_FAILURES_PER_WORKER * self._rl.workers)
        self._update_failures = ConsecutiveFailureCounter(_MAX_FAILURES_PER_WORKER * self._rl.workers)
        self._learner_waiter = ResourceWaiter("the learners", learners.resources, self._rl.wait_minutes)
        min_resources = [*learners.resources, self._rl.worker_resources]
        self._worker_waiter = ResourceWaiter("a worker", min_resources, self._rl.wait_minutes)
        self._report_time, self._reported_count = time.monotonic(), self._rl.workers
        self._state_changed = asyncio.Event()
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._main_task = self._runner.get_loop().create_task(self._run_all())

    @property
    def is_finished(self) -> bool:
        return self._main_task.done()

    @property
    def is_active(self) -> bool:
        return self.is_finished or (self.worker_pool.ready_count > 0 and self.learners.is_ready)

    def step(self) -> dict[str, Any]:
        self.training_step()
        metrics = {name: fmean(values) for name, values in self._metrics.items()}
        self._metrics.clear()
        return {METRICS_KEY: metrics}

    def training_step(self) -> None:
        """Run the coroutines for one iteration."""
        self._runner.run(asyncio.wait([self._main_task], timeout=_ITERATION_S))
        if not self.is_finished:
            self._check_resources()
        elif error := self._main_task.exception():
            raise error.exceptions[0] if isinstance(error, ExceptionGroup) else error

    async def _run_all(self) -> None:
        await self.learners.start_learners()  # First, or workers could take the learners' resources.
        async with asyncio.TaskGroup() as self._tasks:
            workers = [self._tasks.create_task(self._run_worker(i)) for i in range(1, self._rl.workers + 1)]
            while outputs := await self._take_outputs():
                await self._apply_update(outputs)
            for worker in workers:
                worker.cancel()

    async def _run_worker(self, index: int) -> None:
        """Keep one worker busy, and replace it whenever it is lost."""
        while True:
            worker = item = None
            try:
                async with self.worker_pool.start_worker(index) as worker:
                    await self._publish_weights()
                    while True:
                        item = await self._take_item(worker)
                        await self._run_rollout(worker, item)
                        item = None
                        if len(self._node_outputs[worker.node]) >= self._get_pack_size(worker.node):
                            await self._send_outputs(worker)
            except WorkerLostError as error:
                self._handle_worker_failure(worker, item, error.reason)

    async def _take_item(self, worker: RemoteWorker) -> WorkItem:
        while True:
            await self._wait_until(lambda: self._backlog_episodes < self._max_backlog)
            if item := self._work_queue.take_item():
                self._unfetched_episodes += len(item.records)
                return item
            await self._send_outputs(worker)
            self._notify_waiters()
            await self._wait_until(
                lambda: self._node_outputs[worker.node] or not self._work_queue.is_exhausted
            )

    async def _run_rollout(self, worker: RemoteWorker, item: WorkItem) -> None:
        metrics, reference = await worker.run_rollout(item, self.learners.history)
        output = PendingOutput(reference, len(item.records), item.data_progress)
        self.episodes += output.episodes
        self._worker_failures.count = 0
        staleness = self.learners.history.version + self._updating_batches - worker.version
        is_dropped = metrics["dropped"] or staleness > self._rl.staleness_limit
        worker_count = self.worker_pool.ready_count
        self._record_metrics(
            {**metrics, "staleness": staleness, "dropped": is_dropped, "workers": worker_count}
        )
        if metrics["dropped"]:
            self._update_failures.record_failure("not finite")
        if is_dropped:
            self._unfetched_episodes -= output.episodes
        elif worker.node == self.learners.history.learner_node:
            self._backlog_episodes += output.episodes
            self._enqueue_outputs([output])
        else:
            self._node_outputs[worker.node].append(output)

    async def _send_outputs(self, worker: RemoteWorker) -> None:
        """Have `worker` sum and compress the outputs on its node, and start their transfer to the learner."""
        if outputs := self._node_outputs.pop(worker.node, None):
            try:
                reference = await worker.pack_outputs([output.reference for output in outputs])
            except WorkerLostError:
                self._node_outputs[worker.node] += outputs
                raise
            progress = max(output.data_progress for output in outputs)
            self._start_transfer([PendingOutput(reference, _count_episodes(outputs), progress)])

    def _start_transfer(self, outputs: list[PendingOutput]) -> None:
        async def fetch_outputs() -> None:
            await self.learners.prefetch_outputs([output.reference for output in outputs])
            self._enqueue_outputs(outputs)

        self._backlog_episodes += _count_episodes(outputs)
        self._tasks.create_task(fetch_outputs())

    def _enqueue_outputs(self, outputs: list[PendingOutput]) -> None:
        self._fetched_outputs += outputs
        self._unfetched_episodes -= _count_episodes(outputs)
        self._notify_waiters()

    async def _take_outputs(self) -> list[PendingOutput]:
        """The outputs of the next update, or none at the end of the data."""
        await self._wait_until(
            lambda: (
                _count_episodes(self._fetched_outputs) >= self._update_size
                or (self._work_queue.is_exhausted and not self._unfetched_episodes)
            )
        )
        outputs: list[PendingOutput] = []
        while self._fetched_outputs and _count_episodes(outputs) < self._update_size:
            outputs.append(self._fetched_outputs.popleft())
        return outputs

    async def _apply_update(self, outputs: list[PendingOutput]) -> None:
        episodes, references = _count_episodes(outputs), [output.reference for output in outputs]
        self._updating_batches = max(round(episodes / self._rl.episodes_per_update), 1)
        learning_rate = self._get_learning_rate(self.data_progress)
        metrics = await self.learners.update_weights(references, self._updating_batches, learning_rate)
        self._updating_batches = 0
        if metrics:
            self.updates += 1
            self._update_failures.count = 0
            self._record_metrics(metrics)
        else:
            self._update_failures.record_failure("learner lost" if metrics is None else "not finite")
        self.data_progress = max(self.data_progress, *(output.data_progress for output in outputs))
        await self._publish_weights()
        self._backlog_episodes -= episodes
        self._notify_waiters()

    async def _publish_weights(self) -> None:
        """By default after every update, or once per round in the trajectories feed."""
        interval = int(self._staleness_rounds / 16 * self.worker_pool.ready_count)
        await self.learners.publish_weights(interval)

    def _handle_worker_failure(self, worker: RemoteWorker | None, item: WorkItem | None, reason: str) -> None:
        if item:
            self._unfetched_episodes -= len(item.records)
        if not item or self._work_queue.requeue_item(item, reason):
            self._worker_failures.record_failure(reason)
        # With no worker left on the node to pack them, its outputs travel as they are.
        if worker and worker.node not in self.worker_pool.node_counts and self._node_outputs[worker.node]:
            self._start_transfer(self._node_outputs.pop(worker.node))
        self._notify_waiters()

    def _get_pack_size(self, node: str) -> float:
        """In batches: by default, half of the node's workers. Waiting for all of them slows learning."""
        return min(self._staleness_rounds / 8, 1) * self.worker_pool.node_counts[node]

    @property
    def _update_size(self) -> int:
        """In episodes."""
        return get_batches_per_update(self.worker_pool.ready_count) * self._rl.episodes_per_update

    @property
    def _max_backlog(self) -> int:
        """Backpressure, in episodes: a learner that is slower than its workers would only get stale batches."""
        batch_count = int(min(self._staleness_rounds / 4, 1) * self.worker_pool.ready_count)
        return self._update_size + batch_count * self._rl.episodes_per_update

    @property
    def _staleness_rounds(self) -> float:
        """The staleness limit in rounds, each one batch of every worker. It sets how long transfers may be delayed."""
        return self._rl.staleness_limit / self._rl.workers

    async def _wait_until(self, predicate: Callable[[], Any]) -> None:
        while not predicate():
            await self._state_changed.wait()

    def _notify_waiters(self) -> None:
        self._state_changed.set()
        self._state_changed.clear()

    def _record_metrics(self, metrics: dict[str, Any]) -> None:
        for name, value in metrics.items():
            self._metrics[name].append(value)

    def _check_resources(self) -> None:
        ready_count, now = self.worker_pool.ready_count, time.monotonic()
        waiter = self._worker_waiter if self.learners.is_ready else self._learner_waiter
        for each in (self._learner_waiter, self._worker_waiter):
            if self.is_active or each is not waiter:
                each.reset_timers()
        if not self.is_active:
            self._report_time = now
            waiter.check_timeout()
        elif ready_count == self._rl.workers:
            self._report_time, self._reported_count = now, ready_count
        elif now - self._report_time > WARNING_INTERVAL_S and ready_count != self._reported_count:
            self._report_time, self._reported_count = now, ready_count
            logger.warning(f"Training with {ready_count} of {self._rl.workers} workers; the rest are pending")

    def log_result(self, result: dict[str, Any]) -> None:
        """The run writes its own logs."""

    def _setup_logdir(self) -> None:
        """RLlib would leave an empty directory in the user's home."""
        self._logdir = tempfile.gettempdir()

    def cleanup(self) -> None:
        self._runner.close()  # Cancels the coroutines, which kill their workers.
        self.learners.close()


def _count_episodes(outputs: Iterable[PendingOutput]) -> int:
    return sum(output.episodes for output in outputs)
