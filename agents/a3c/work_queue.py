"""The work that waits for a worker: new batches, and the records of lost batches, one at a time."""

import hashlib
import logging
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from altrans.data.records import Record
from altrans.models.vision.feature_transfer import FeatureBatch

logger = logging.getLogger(__name__)

_MAX_QUOTE_LENGTH = 80


class WorkItem(NamedTuple):
    records: list[Record]
    image_features: FeatureBatch
    seed: int
    data_progress: float
    """The fraction of the phase's data up to and including this item."""

    is_retry: bool = False
    """Whether it is one record of a batch whose worker was lost."""


class WorkQueue:
    """Nothing is prefetched, so the position in the data is never ahead of the work in flight."""

    def __init__(self, items: Iterator[WorkItem]) -> None:
        self._items = items
        self._retries: deque[WorkItem] = deque()
        self._failed_digests: set[str] = set()
        self.quarantined: list[str] = []
        """The digests of the records that are skipped."""
        self.is_exhausted = False

    def take_item(self) -> WorkItem | None:
        while item := self._retries.popleft() if self._retries else next(self._items, None):
            if not self.quarantined:
                return item
            if records := [record for record in item.records if _hash_record(record) not in self.quarantined]:
                return item._replace(records=records)
        self.is_exhausted = True
        return None

    def requeue_item(self, item: WorkItem, reason: str) -> bool:
        """Retry the item's records separately. Returns False if its one record failed twice and is quarantined."""
        record = item.records[0]
        digest = _hash_record(record)
        if item.is_retry and digest in self._failed_digests:
            if digest not in self.quarantined:
                self.quarantined.append(digest)
                origin, quote = record.origin or "a record", record.draft[:_MAX_QUOTE_LENGTH]
                logger.warning("Quarantined %s, on which workers %s: %r", origin, reason, quote)
            return False
        if item.is_retry:
            self._failed_digests.add(digest)
        self._retries += (item._replace(records=[each], is_retry=True) for each in item.records)
        self.is_exhausted = False
        return True


def _hash_record(record: Record) -> str:
    """A clean record gets different synthetic errors in each epoch, but keeps its correction."""
    return hashlib.sha256(repr((record.origin, record.corrections or record.draft)).encode()).hexdigest()[:16]
