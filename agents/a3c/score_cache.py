"""A cache of unweighted judge scores in a named Ray actor, shared by all trials of a sweep on all nodes."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import ray
from cachetools import LRUCache
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

_ACTOR_NAME = "altrans_score_cache"
_MAX_ENTRIES = 2_000_000
_CLAIM_TIMEOUT_S = 30.0
"""How long to wait for a score that another process has claimed. That process may have died."""


class _ScoreStore:
    def __init__(self) -> None:
        self._scores: LRUCache[bytes, float | None] = LRUCache(_MAX_ENTRIES)  # None while claimed.
        self._updated = asyncio.Condition()

    async def claim_keys(self, keys: list[bytes]) -> list[bytes]:
        """Return the distinct keys that nobody has claimed yet. The caller must compute their scores."""
        claimed = [key for key in dict.fromkeys(keys) if key not in self._scores]
        self._scores.update(dict.fromkeys(claimed))
        return claimed

    async def exchange_scores(self, computed: dict[bytes, float], keys: list[bytes]) -> dict[bytes, float]:
        """Store `computed`, wait for the claims on `keys`, and return the scores that are known."""
        async with self._updated:
            self._scores.update(computed)
            self._updated.notify_all()
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLAIM_TIMEOUT_S):
                    await self._updated.wait_for(
                        lambda: all(self._scores.get(key, 0) is not None for key in keys)
                    )
        return {key: score for key in keys if (score := self._scores.get(key)) is not None}


class RayScoreCache:
    """A `ScoreCache`. Concurrent trials visit the same edits at the same time, so keys are claimed before scoring."""

    def __init__(self, store: ray.actor.ActorHandle) -> None:
        self._store = store

    def get_or_compute(
        self, keys: list[bytes], compute: Callable[[list[int]], Sequence[float]]
    ) -> list[float]:
        indices = {key: index for index, key in enumerate(keys)}
        scores: dict[bytes, float] = {}
        missing = ray.get(self._store.claim_keys.remote(keys))
        while len(scores) < len(indices):
            values = compute([indices[key] for key in missing]) if missing else []
            computed = dict(zip(missing, map(float, values), strict=True))
            scores |= computed
            scores |= ray.get(
                self._store.exchange_scores.remote(computed, [key for key in indices if key not in scores])
            )
            missing = [key for key in indices if key not in scores]
        return [scores[key] for key in keys]


@contextmanager
def share_judge_scores() -> Iterator[None]:
    """For the duration of the block, `find_score_cache` finds a cache in every process of this Ray job."""
    on_this_node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    store = (
        ray.remote(_ScoreStore)
        .options(name=_ACTOR_NAME, num_cpus=0, scheduling_strategy=on_this_node)
        .remote()
    )
    try:
        yield
    finally:
        ray.kill(store)


def find_score_cache() -> RayScoreCache | None:
    if ray.is_initialized():
        with suppress(ValueError):  # No sweep is running.
            return RayScoreCache(ray.get_actor(_ACTOR_NAME))
    return None
