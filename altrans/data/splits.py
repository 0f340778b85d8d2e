"""Train, validation and test splits: recognizing them by name, and holding out groups by hash.

Stored runs depend on the hashes here, so they must not change.
"""

import hashlib
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Literal

from altrans.data.records import Record

Split = Literal["train", "valid", "test"]
TargetSplit = Literal["train", "valid"]

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_GIVEN_NAME = re.compile(
    r"\b(?:Dev|Val)[ _](?!Set|Data|Split|Essay|Text|Sentence|Corpus|Draft)"
    r"(?=[A-Z][a-z][^/\\]*\.(?:txt|md|docx)$)"
)
# "test" comes first, so that a name that matches two splits is never trained on.
_SPLIT_PATTERNS: dict[Split, re.Pattern[str]] = {
    "test": re.compile(r"test(s|set|data|dev)?"),
    "valid": re.compile(r"(dev|val|valid|validation|eval|heldout|holdout)(set|data)?"),
    "train": re.compile(r"train(ing)?(set|data)?"),
}

_MAX_GROUP_SIZE = 50
_MIN_GROUP_COUNT = 20
_MAX_FORMULAIC_WORDS = 5
"""Drafts this short, such as "Yours faithfully,", recur everywhere and are not counted as leakage."""


def infer_split(name: PurePath | str) -> Split | None:
    """Return the split that a whole word of `name` denotes: `A.dev.json` or `val2017/`, not `development.txt`."""
    words = [word.lower() for word in _NAME_WORD.findall(_GIVEN_NAME.sub("", str(name)))]
    return next((split for split, regex in _SPLIT_PATTERNS.items() if any(map(regex.fullmatch, words))), None)


def compute_digest(content: str | bytes) -> str:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def group_consecutive_records(records: Iterable[Record]) -> Iterator[Record]:
    """Group a file that has no essay boundaries, so that most essays stay on one side of a split."""
    remaining = iter(records)
    head = list(itertools.islice(remaining, _MAX_GROUP_SIZE * _MIN_GROUP_COUNT))
    for batch in itertools.batched(itertools.chain(head, remaining), max(1, len(head) // _MIN_GROUP_COUNT)):
        group = compute_digest(batch[0].draft)
        yield from (replace(record, group=group) for record in batch)


def select_held_out_groups(record_sets: Sequence[Sequence[Record]], fraction: float) -> set[str]:
    """Select about `fraction` of the groups by hash. A set with two or more groups has some on both sides."""
    if fraction == 0:
        return set()
    held_out: set[str] = set()
    single_groups: set[str] = set()
    for records in record_sets:
        selected, lowest, highest = set(), (math.inf, ""), (-math.inf, "")
        for group, _ in itertools.groupby(record.group for record in records):
            rank = _hash_group(group)
            lowest, highest = min(lowest, (rank, group)), max(highest, (rank, group))
            if rank < fraction:
                selected.add(group)
        if lowest < highest:
            held_out |= selected - {highest[1]} or {lowest[1]}
        elif records:
            single_groups.add(lowest[1])
    return held_out or set(sorted(single_groups, key=_hash_group)[:-1][:1])


def _hash_group(group: str) -> float:
    return int(compute_digest(f"held out:{group}"), 16) / 2**64


class LeakageFilter:
    """Contains every record that has the same image or the same draft as a held-out record."""

    def __init__(self, held_out: Iterable[Record]) -> None:
        self._keys = {key for record in held_out if (key := _get_leakage_key(record))}

    def __contains__(self, record: Record) -> bool:
        return _get_leakage_key(record) in self._keys


def _get_leakage_key(record: Record) -> Path | str | None:
    if record.picture:
        return record.picture
    words = record.draft.split()
    return "".join(words) if len(words) > _MAX_FORMULAIC_WORDS else None
