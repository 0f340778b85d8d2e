"""Corpus statistics for `altrans data check`."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from altrans.data.corpus import Corpus
from altrans.data.records import Record
from altrans.data.store import sample_evenly
from altrans.text.alignment import align_words
from altrans.text.oracle import find_unreachable_changes, learn_vocabulary

_PASS_COUNT = 3
_EXAMPLE_COUNT = 10
_MAX_SAMPLE_SIZE = 100_000


class UnreachableChange(NamedTuple):
    """A word change that no action makes, with its frequency and the origin of its first occurrence."""

    old: str
    new: str
    frequency: int
    origin: str


class ActionCoverage(NamedTuple):
    change_count: int
    unreachable_count: int
    most_common: list[UnreachableChange]


def count_records(records: Sequence[Record]) -> dict[str, int]:
    corrected_count = sum(bool(record.corrections) for record in records)
    clean_count = sum(record.clean for record in records)
    return {
        "sentences": len(records),
        "corrected": corrected_count,
        "uncorrected": len(records) - corrected_count - clean_count,
        "clean": clean_count,
        "pictures": len({record.picture for record in records if record.picture}),
        "groups": len({record.group for record in records}),
    }


def compute_action_coverage(records: Sequence[Record]) -> ActionCoverage:
    """Count the corrections' word changes that a vocabulary learned from the same records cannot make."""
    sample = sample_evenly(records, attrgetter("corrections"), _MAX_SAMPLE_SIZE)
    pairs = [(record, text) for record in sample for text in record.corrections if text != record.draft]
    vocabulary = learn_vocabulary((record.draft, correction) for record, correction in pairs)
    change_count = 0
    counts: Counter[tuple[str, str]] = Counter()
    origins: dict[tuple[str, str], str] = {}
    for record, correction in pairs:
        change_count += len(align_words(record.draft, correction))
        for change in find_unreachable_changes(record.draft, correction, vocabulary, _PASS_COUNT):
            key = " ".join(change.old), " ".join(change.new)
            counts[key] += 1
            origins.setdefault(key, record.origin)
    examples = [UnreachableChange(*key, n, origins[key]) for key, n in counts.most_common(_EXAMPLE_COUNT)]
    return ActionCoverage(change_count, counts.total(), examples)


def count_group_overlap(corpus: Corpus) -> int:
    """Count the held-out records whose group also occurs in the training data."""
    held_out_groups = {record.group for record in corpus.held_out}
    shared_groups = held_out_groups.intersection(record.group for record in corpus.records)
    return sum(record.group in shared_groups for record in corpus.held_out)
