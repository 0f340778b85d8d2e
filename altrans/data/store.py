"""Disk-backed record storage, so that a corpus can be larger than memory."""

import fcntl
import itertools
import os
import pickle
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, overload
from unicodedata import normalize

import numpy as np

from altrans.data.records import Record
from altrans.files import get_cache_directory

_INDEX_DTYPE = np.dtype(
    [("offset", "i8"), ("size", "u4"), ("corrected", "?"), ("clean", "?"), ("image", "?")]
)
_LOCK_GRACE_PERIOD_S = 60
_get_field_values = attrgetter(*(field.name for field in fields(Record)))


class RecordStore:
    """A temporary file in the cache, deleted with this object. A pickled copy opens on the same machine."""

    def __init__(self, path: Path | None = None) -> None:
        if path is None:
            directory = get_cache_directory("corpora").absolute()
            _remove_orphaned_files(directory)
            descriptor, name = tempfile.mkstemp(dir=directory)
            path = Path(name)
            weakref.finalize(self, path.unlink, missing_ok=True)
        else:
            descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        self._path, self._descriptor = path, descriptor

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordStore, (self._path,)

    def add_records(self, records: Iterable[Record]) -> "RecordView":
        with open(self._descriptor, "ab", closefd=False) as file:

            def append_record(record: Record) -> tuple[int, int, bool, bool, bool]:
                offset, size = file.tell(), file.write(pickle.dumps(_get_field_values(record)))
                return offset, size, bool(record.corrections), record.clean, bool(record.picture)

            return RecordView(self, np.fromiter(map(append_record, records), _INDEX_DTYPE))

    def read_record(self, offset: int, size: int) -> Record:
        return Record(*pickle.loads(os.pread(self._descriptor, size, offset)))


def _remove_orphaned_files(directory: Path) -> None:
    """A killed process leaves its file behind but releases its lock."""
    for path in directory.iterdir():
        with suppress(OSError), path.open("rb") as file:
            if time.time() - path.stat().st_mtime > _LOCK_GRACE_PERIOD_S:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()


class RecordView(Sequence[Record]):
    """A selection of a store's records, with their text in Unicode NFC.

    Slicing, concatenation and masking copy only the index, which takes 15 bytes per record.
    """

    def __init__(self, store: RecordStore, index: np.ndarray) -> None:
        self._store, self._index = store, index

    def __len__(self) -> int:
        return len(self._index)

    @overload
    def __getitem__(self, key: int | np.integer) -> Record: ...

    @overload
    def __getitem__(self, key: slice | np.ndarray) -> "RecordView": ...

    def __getitem__(self, key: int | np.integer | slice | np.ndarray) -> "Record | RecordView":
        if isinstance(key, slice | np.ndarray):
            return RecordView(self._store, self._index[key])
        return _normalize_record(self._store.read_record(*self._index[key].item()[:2]))

    def __iter__(self) -> Iterator[Record]:
        return map(_normalize_record, self.iter_raw_records())

    def __add__(self, other: "RecordView") -> "RecordView":
        assert other._store is self._store
        return RecordView(self._store, np.concatenate([self._index, other._index]))

    def iter_raw_records(self) -> Iterator[Record]:
        """Iterate without Unicode normalization. The fingerprints of stored runs hash this form."""
        return map(self._store.read_record, self._index["offset"], self._index["size"])

    def partition(self, predicate: Callable[[Record], bool]) -> tuple["RecordView", "RecordView"]:
        """Return the records that satisfy `predicate`, and the rest."""
        mask = np.fromiter(map(predicate, self), bool, len(self))
        return self[mask], self[~mask]

    @property
    def label_mask(self) -> np.ndarray:
        return self._index["corrected"] | self._index["clean"]

    @property
    def labeled(self) -> "RecordView":
        return self[self.label_mask]

    @property
    def clean(self) -> "RecordView":
        return self[self._index["clean"]]

    @property
    def with_images(self) -> "RecordView":
        return self[self._index["image"]]


def _normalize_record(record: Record) -> Record:
    """Without this, a draft and a correction that encode an accent differently would differ by an edit."""
    texts = (record.draft, record.before, record.after, *record.corrections)
    if all(map(str.isascii, texts)):
        return record
    to_nfc = partial(normalize, "NFC")
    draft, before, after, *corrections = map(to_nfc, texts)
    flagged = tuple(
        (len(to_nfc(texts[0][:start])), len(to_nfc(texts[0][:end]))) for start, end in record.flagged
    )
    return replace(
        record, draft=draft, corrections=tuple(corrections), flagged=flagged, before=before, after=after
    )


def sample_evenly(
    records: Sequence[Record], predicate: Callable[[Record], object], max_count: int
) -> Iterator[Record]:
    """Yield the records that satisfy `predicate`, at a stride that keeps their number within `max_count`."""
    count = sum(1 for _ in filter(predicate, records))
    return itertools.islice(filter(predicate, records), 0, None, max(-(-count // max_count), 1))
