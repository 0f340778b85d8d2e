"""The options and the exclusion log that the readers of one source share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from altrans.console import format_count
from altrans.data.sources import Source
from altrans.data.splits import Split, TargetSplit, infer_split

Row = Mapping[str, Any]
NumberedRow = tuple[int, Row]

_SPLIT_HEADERS = ("split", "partition", "data_split")


@dataclass
class ReadContext:
    source: Source

    split: TargetSplit | None
    """The split to read from a file that labels its rows with splits. None reads every row."""

    references: Mapping[Path, list[Path]]
    """The line-aligned correction files of each parallel source file."""

    skipped_splits: set[Split] = field(default_factory=set)
    _counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    _examples: dict[str, str] = field(default_factory=dict)

    def log_exclusion(self, description: str, example: str = "", unit: str = "row") -> None:
        """Count one `unit` of the source that `description` applies to."""
        self._counts[description, unit] += 1
        self._examples.setdefault(description, example and f", such as {' '.join(example.split())[:60]!r}")

    def format_exclusions(self) -> list[str]:
        return [
            f"{description}{self._examples[description]} ({format_count(count, unit)})"
            for (description, unit), count in self._counts.items()
        ]

    def filter_split(self, rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
        """Skip the rows whose split column names another split."""
        for line, row in rows:
            label = next((value for key, value in row.items() if key.lower() in _SPLIT_HEADERS), None)
            split = _parse_split_label(label) if self.split and isinstance(label, str) else None
            if split and split != self.split:
                self.skipped_splits.add(split)
                self.log_exclusion(f"{'validation' if split == 'valid' else split} split")
            else:
                yield line, row


@lru_cache
def _parse_split_label(label: str) -> Split | None:
    # Karpathy's "restval" is the part of COCO's validation set that is used for training.
    return "train" if label == "restval" else infer_split(label)
