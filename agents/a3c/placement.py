"""Creates Ray actors, awaits their calls, and reports while the cluster lacks the resources for them."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import ray

from altrans.agents.rl.config import Resources, RLConfig
from altrans.errors import AltransError
from altrans.models.device import select_device

logger = logging.getLogger(__name__)

WARNING_INTERVAL_S = 60.0
_REMINDER_INTERVAL_S = 600.0


def get_node_id() -> str:
    return ray.get_runtime_context().get_node_id()


def create_actor_class(cls: type, resources: Resources, bundle_index: int, **options: Any) -> Any:
    """In a Tune trial, bundle 0 is the trial's own and the rest are `RLConfig.bundles`."""
    return ray.remote(
        num_cpus=resources["CPU"],
        num_gpus=resources["GPU"],
        # Ray lets an actor that reserves no GPU see all of its node's.
        runtime_env={} if resources["GPU"] else {"env_vars": {"CUDA_VISIBLE_DEVICES": ""}},
        placement_group_bundle_index=bundle_index if ray.util.get_current_placement_group() else -1,
        enable_task_events=False,  # The head would store a record of every batch.
        **options,
    )(cls)


async def await_results(calls: Sequence[ray.ObjectRef], timeout_s: float | None) -> list[Any]:
    """Raises the first error, or `TimeoutError`.

    Unlike with `asyncio.timeout`, a result that arrived while the event loop was paused for an evaluation is in time.
    """
    futures = [asyncio.wrap_future(call.future()) for call in calls]
    try:
        done, pending = await asyncio.wait(futures, timeout=timeout_s, return_when=asyncio.FIRST_EXCEPTION)
        results = [future.result() for future in futures if future in done]
        if pending:
            raise TimeoutError(f"no result within {timeout_s:g} s")
        return results
    finally:
        for future in futures:
            future.cancel()


def choose_learner_gpus(config: RLConfig, free_gpus: float, driver_has_gpu: bool) -> float:
    """The fraction of a GPU that each learner reserves. At 0, a single learner runs in the driver's process."""
    if config.gpus_per_learner is not None:
        return config.gpus_per_learner
    if free_gpus < 1 or (driver_has_gpu and config.learners == 1):
        return 0.0
    spare_gpus = math.floor(free_gpus - config.workers * config.gpus_per_worker)
    return 1 / math.ceil(config.learners / spare_gpus) if spare_gpus > 0 else config.gpus_per_worker


def count_free_gpus() -> float:
    """0 in a Tune trial, which may use only its placement group."""
    return 0.0 if ray.util.get_current_placement_group() else ray.available_resources().get("GPU", 0.0)


def select_actor_device(gpus: float) -> str:
    if gpus and select_device() == "cpu":
        logger.warning("torch on this node cannot use the %g GPU that is reserved; using the CPU", gpus)
    return select_device() if gpus else "cpu"


def can_schedule(requests: Sequence[Resources], nodes: Sequence[Mapping[str, float]]) -> bool:
    """Whether all `requests` fit on `nodes`, first-fit, if nothing else runs there."""
    capacities = [dict(node) for node in nodes]
    for request in requests:
        for capacity in capacities:
            if all(capacity.get(name, 0) > amount - 1e-4 for name, amount in request.items()):
                capacity.update({name: capacity.get(name, 0) - amount for name, amount in request.items()})
                break
        else:
            return False
    return True


class ResourceWaiter:
    """A cluster that is too small gets `timeout_minutes` to scale up. A busy one, or a download, has no timeout."""

    def __init__(self, subject: str, requests: Sequence[Resources], timeout_minutes: float) -> None:
        self._subject, self._requests, self._timeout_minutes = subject, requests, timeout_minutes
        self.reset_timers()

    def reset_timers(self) -> None:
        self._deadline: float | None = None
        self._next_warning_time = time.monotonic() + WARNING_INTERVAL_S

    def check_timeout(self) -> None:
        now = time.monotonic()
        if can_schedule(self._requests, [node["Resources"] for node in ray.nodes() if node["Alive"]]):
            self._deadline = None
            if now > self._next_warning_time:
                self._next_warning_time = now + _REMINDER_INTERVAL_S
                logger.warning(
                    f"Still waiting for {self._subject}: models may be downloading, or other jobs may hold "
                    f"the cluster, which has {_format_resources([ray.available_resources()])} free"
                )
        elif self._deadline is None:
            self._deadline = now + 60 * self._timeout_minutes
            logger.warning(
                f"Waiting up to {self._timeout_minutes:g} minutes for the cluster to grow: {self._format_shortage()}"
            )
        elif now > self._deadline:
            raise AltransError(
                f"cannot schedule RL: {self._format_shortage()}. Add nodes, lower rl.learners, "
                "rl.gpus_per_learner or rl.gpus_per_worker, or raise rl.wait_minutes"
            )

    def _format_shortage(self) -> str:
        required, total = _format_resources(self._requests), _format_resources([ray.cluster_resources()])
        return f"starting {self._subject} takes {required}, and the cluster has {total}"


def _format_resources(resources: Sequence[Mapping[str, float]]) -> str:
    return " and ".join(f"{sum(r.get(name, 0) for r in resources):g} {name}" for name in ("CPU", "GPU"))
