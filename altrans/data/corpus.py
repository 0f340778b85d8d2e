"""Loading sources into one corpus, split into training, held-out and test data."""

import functools
import hashlib
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from altrans.console import format_count
from altrans.data.corruption.generator import ErrorMaker
from altrans.data.licenses import License, infer_license
from altrans.data.readers.context import ReadContext
from altrans.data.readers.file_discovery import select_files
from altrans.data.readers.formats import convert_to_kind, read_file_records
from altrans.data.records import Record
from altrans.data.sources import InMemorySource, Source
from altrans.data.splits import LeakageFilter, TargetSplit, select_held_out_groups
from altrans.data.starter import load_starter_records
from altrans.data.store import RecordStore, RecordView
from altrans.errors import AltransError


@dataclass(frozen=True, slots=True)
class CorpusSource:
    name: str
    """Unique within the corpus and free of machine paths, so that model cards can show it."""

    weight: float
    records: RecordView
    license: License


@dataclass(frozen=True, slots=True)
class Corpus:
    """Records stay on disk and are read on access."""

    sources: list[CorpusSource]
    """The training data. No source is empty."""

    held_out: RecordView

    test: RecordView
    """Disjoint from both training and held-out data."""

    exclusions: list[str]
    """Messages that say what is excluded from training, and why."""

    fingerprint: str
    """SHA-256 fingerprint of the training and held-out records. It does not depend on file paths."""

    file_fingerprints: dict[str, str]
    """The fingerprint of each file that was read, keyed by its path within its source."""

    leaked_count: int = 0
    """The number of training records dropped because their draft or image is also held out."""

    @property
    def records(self) -> RecordView:
        """The training records of all sources."""
        return _concatenate_views(source.records for source in self.sources)

    def create_error_maker(self) -> ErrorMaker:
        """Error rates are learned from the training data only if there is clean text to corrupt."""
        records = self.records
        has_clean_text = records.clean or self.held_out.clean or self.test.clean
        return ErrorMaker.for_records(records.labeled if has_clean_text else ())


def read_records(source: Source, split: TargetSplit = "train") -> list[Record]:
    """Read one source into memory. `split` applies if the source contains several splits."""
    return [record for loaded in _SourceLoader().load_source(source, split) for record in loaded.records]


def load_corpus(
    sources: Sequence[Source],
    valid: Sequence[Source] = (),
    held_out_share: float = 0.05,
    test_share: float = 0.0,
) -> Corpus:
    """Load `sources`. Held-out data is `valid` or, without it, about `held_out_share` of each source's groups."""
    if not sources:
        raise AltransError("nothing to train on: no data source is specified")
    loader = _SourceLoader()
    candidates = [loaded for source in sources for loaded in loader.load_source(source, "train")]
    exclusions = list(loader.exclusions)
    candidates, test = _split_sources(candidates, test_share)
    if valid:
        valid_sources = [loaded for source in valid for loaded in loader.load_source(source, "valid")]
        held_out = _concatenate_views(source.records for source in valid_sources)
    else:  # Groups are selected in hash order, and the test split has already taken the first `test_share`.
        candidates, held_out = _split_sources(candidates, test_share + held_out_share)
    if test:
        _, test = test.partition(LeakageFilter(held_out).__contains__)
    leakage_filter, leaked_count = LeakageFilter(held_out + test), 0
    training = []
    for source in candidates:
        leaked, records = source.records.partition(leakage_filter.__contains__)
        leaked_count += len(leaked)
        if leaked:
            exclusions.append(f"{source.name}: {format_count(len(leaked), 'sentence')} (also held out)")
        elif not records:
            exclusions.append(f"{source.name}: all sentences (held out)")
        if records:
            training.append(replace(source, records=records))
    if not training:
        raise AltransError("nothing to train on: every sentence is also held out")
    fingerprint = _compute_fingerprint([*(source.records for source in training), held_out])
    return Corpus(training, held_out, test, exclusions, fingerprint, loader.file_fingerprints, leaked_count)


def _split_sources(sources: list[CorpusSource], fraction: float) -> tuple[list[CorpusSource], RecordView]:
    """Return the sources without about `fraction` of their groups, and the records of those groups."""
    if not (groups := select_held_out_groups([source.records for source in sources], fraction)):
        return sources, sources[0].records[:0]
    partitions = [source.records.partition(lambda record: record.group in groups) for source in sources]
    remaining = [replace(source, records=rest) for source, (_, rest) in zip(sources, partitions, strict=True)]
    return remaining, _concatenate_views(selected for selected, _ in partitions)


def _concatenate_views(views: Iterable[RecordView]) -> RecordView:
    return functools.reduce(operator.add, views)


class _SourceLoader:
    """Reads sources into one store, and collects file fingerprints and exclusion messages."""

    def __init__(self) -> None:
        self.file_fingerprints: dict[str, str] = {}
        self.exclusions: list[str] = []
        self._store = RecordStore()
        self._name_counts: Counter[str] = Counter()

    def load_source(self, source: Source, split: TargetSplit) -> list[CorpusSource]:
        if isinstance(source, InMemorySource):
            return [self._load_records(source, source.path, source.records, "unknown")]
        if source.is_starter:
            return [
                self._load_records(source, *item, "commercial") for item in load_starter_records().items()
            ]
        return [self._load_files(source, split)]

    def _load_records(
        self, source: Source, name: str, records: Iterable[Record], default_license: License
    ) -> CorpusSource:
        name = self._make_unique_name(name)
        view = self._store.add_records(self._fingerprint_file(name, convert_to_kind(records, source.kind)))
        return CorpusSource(name, source.weight, view, source.terms or default_license)

    def _load_files(self, source: Source, split: TargetSplit) -> CorpusSource:
        root = source.expanded_path
        selection = select_files(root, split)
        name = self._make_unique_name(root.resolve().name)

        def read_files(context: ReadContext) -> Iterator[Record]:
            for path in selection.files:
                file_name = str(Path(name, path.relative_to(root))) if root.is_dir() else name
                yield from self._fingerprint_file(file_name, read_file_records(path, context))

        view = self._store.add_records(
            read_files(context := ReadContext(source, split, selection.references))
        )
        if not view and len(context.skipped_splits) == 1 and not root.is_dir():
            # A file that is named directly and has only one split is read, whichever split that is.
            view = self._store.add_records(
                read_files(context := ReadContext(source, None, selection.references))
            )
        if not view and context.skipped_splits:
            raise AltransError(
                f"{root}: has no '{split}' rows, only {' and '.join(sorted(context.skipped_splits))}"
            )
        if not view:
            raise AltransError(f"{root}: is empty: it contains no sentences")
        messages = [*selection.exclusions, *context.format_exclusions()]
        self.exclusions += (f"{root.resolve().name}: {message}" for message in messages)
        return CorpusSource(name, source.weight, view, source.terms or infer_license(selection.files, view))

    def _make_unique_name(self, name: str) -> str:
        self._name_counts[name] += 1
        return name if self._name_counts[name] == 1 else f"{name} ({self._name_counts[name]})"

    def _fingerprint_file(self, name: str, records: Iterable[Record]) -> Iterator[Record]:
        """Pass `records` through, and store their fingerprint once they are exhausted."""
        sha256 = hashlib.sha256()
        for record in records:
            sha256.update(_serialize_record(record) + ascii(record.group).encode())
            yield record
        self.file_fingerprints[name] = sha256.hexdigest()[:16]


def _compute_fingerprint(views: Iterable[RecordView]) -> str:
    sha256 = hashlib.sha256()
    for view in views:
        for record in view.iter_raw_records():
            sha256.update(_serialize_record(record))
        sha256.update(b"\n")
    return sha256.hexdigest()[:16]


def _serialize_record(record: Record) -> bytes:
    image = record.picture and (record.picture.name, record.picture.stat().st_size)
    return ascii((record.draft, record.corrections, record.clean, record.flagged, image)).encode()
