"""Weighted, resumable sampling of training records."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from altrans.agents.phase import TrainingProgress
from altrans.data.corpus import CorpusSource
from altrans.data.corruption.generator import ErrorMaker
from altrans.data.records import Record


class WeightedSampler:
    """Each epoch repeats a record as often as its source's weight; fractional weights are sampled."""

    def __init__(self, sources: Sequence[CorpusSource], error_maker: ErrorMaker, seed: int) -> None:
        self.sources, self.error_maker, self.seed = sources, error_maker, seed
        self._sample_counts = [max(round(source.weight * len(source.records)), 1) for source in sources]
        self._starts = [0, *itertools.accumulate(len(source.records) for source in sources)]
        self._epoch, self._order = -1, np.empty(0, int)

    def __len__(self) -> int:
        return sum(self._sample_counts)

    def iter_batches[T](
        self,
        epochs: float,
        position: TrainingProgress,
        create_batches: Callable[[list[Record], np.random.Generator], list[T]],
        prepare_record: Callable[[Record, np.random.Generator], Record] | None = None,
        worker_count: int = 0,
    ) -> Iterator[tuple[T, float]]:
        """Yield batches from `position` on, advancing it, each with the fraction of the data completed.

        `create_batches` receives a pool of records, so that it can bucket them by length. `prepare_record`
        defaults to generating errors in clean records. `worker_count` forked processes prefetch pools, with
        the same result for any count.
        """
        total, pool_size = max(round(epochs * len(self)), 1), position.pool_size
        prepare = prepare_record or self.error_maker.with_errors

        def create_pool(pool_index: Any) -> tuple[range, list[T]]:
            indices = range(total)[pool_index * pool_size : (pool_index + 1) * pool_size]
            rng = np.random.default_rng([self.seed, 1, pool_index])
            batches = create_batches([prepare(self._get_record(n), rng) for n in indices], rng)
            return indices, [batches[n] for n in rng.permutation(len(batches))]

        pool_indices: Any = range(position.pool, math.ceil(total / pool_size))
        worker_count = min(worker_count, len(pool_indices))
        for indices, batches in DataLoader(
            pool_indices,
            batch_size=None,
            collate_fn=create_pool,
            num_workers=worker_count,
            multiprocessing_context="fork" if worker_count else None,
            generator=torch.Generator(),
        ):
            for batch in batches[position.batch :]:
                position.batch += 1
                yield batch, (indices.start + len(indices) * position.batch / len(batches)) / total
            position.pool, position.batch = position.pool + 1, 0

    def _get_record(self, index: int) -> Record:
        epoch, offset = divmod(index, len(self))
        if epoch != self._epoch:
            self._epoch, self._order = epoch, self._shuffle_epoch(epoch)
        record_index = int(self._order[offset])
        source = bisect.bisect_right(self._starts, record_index) - 1
        return self.sources[source].records[record_index - self._starts[source]]

    def _shuffle_epoch(self, epoch: int) -> np.ndarray:
        """Return the epoch's record indices, numbered across all sources."""
        rng = np.random.default_rng([self.seed, 0, epoch])
        order = np.concatenate(
            [
                start + np.resize(rng.permutation(len(source.records)), sample_count)
                for source, start, sample_count in zip(
                    self.sources, self._starts, self._sample_counts, strict=False
                )
            ]
        )
        rng.shuffle(order)
        return order
