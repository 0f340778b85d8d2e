"""A document as segments of prose, each with a map from its characters to offsets in the source."""

import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import override

from altrans.checker.segmentation import is_allowed_in_fragment
from altrans.text.edits import TextEdit, apply_edits

_LINE_ENDING = re.compile(r"\r\n?|\n")


@dataclass(frozen=True, slots=True)
class Segment:
    """Prose as rendered: a paragraph, heading or table cell, or the whole of a plain text."""

    text: str
    origins: Sequence[int] = field(repr=False)
    """The source offset of each character of `text`, and then of its end."""

    read_only_indices: frozenset[int] = frozenset()
    """The characters that serve only as context, such as code."""

    is_fragment: bool = False
    """True for a heading, list item or table cell."""

    def locate_edit[E: TextEdit](self, edit: E) -> E | None:
        """Convert an edit of `text` to source offsets. Return None if it would modify anything but prose."""
        start, end = edit.start, edit.end
        origin = self.origins[start]
        is_contiguous = start == end or self.origins[end - 1] - origin == end - 1 - start
        splits_read_only = start == end and {start - 1, start} <= self.read_only_indices
        if splits_read_only or not is_contiguous or not self.read_only_indices.isdisjoint(range(start, end)):
            return None
        if self.is_fragment and not is_allowed_in_fragment(self.text, edit, 0, len(self.text.rstrip())):
            return None
        return replace(edit, start=origin, end=origin + end - start)


class SegmentBuilder:
    def __init__(self) -> None:
        self._texts: list[str] = []
        self._origins: list[int] = []
        self._read_only_indices: set[int] = set()

    def add_prose(self, text: str, origin: int) -> None:
        self._texts.append(text)
        self._origins += range(origin, origin + len(text))

    def add_read_only(self, text: str, origin: int) -> None:
        self._read_only_indices.update(range(len(self._origins), len(self._origins) + len(text)))
        self._texts.append(text)
        self._origins += [origin] * len(text)

    def add_code(self, text: str, origin: int) -> None:
        """Add text that the policy reads as one opaque word."""
        self.add_read_only(f"`{' '.join(text.replace('`', ' ').split()) or '…'}`", origin)

    def build_segment(self, end: int, *, is_fragment: bool) -> Segment:
        text = "".join(self._texts)
        return Segment(text, [*self._origins, end], frozenset(self._read_only_indices), is_fragment)


class Document(ABC):
    source: str
    """The text that edits index. For a .docx, a blank line follows each paragraph."""

    segments: list[Segment]
    warning: str | None = None
    """Describes content that is not checked although the user may expect it to be."""

    def accepts_edit(self, edit: TextEdit) -> bool:
        """Whether the format can represent this edit of `source`."""
        return True

    def find_segment_edit(self, edit: TextEdit) -> tuple[Segment, TextEdit]:
        """Invert `Segment.locate_edit` for an edit that replaces text."""
        segment = self.segments[bisect_right(self.segments, edit.start, key=lambda s: s.origins[0]) - 1]
        return segment, edit.shift_by(bisect_right(segment.origins, edit.start) - 1 - edit.start)

    @abstractmethod
    def revised(self, edits: Sequence[TextEdit]) -> bytes:
        """Return the file with these sorted, non-overlapping edits of `source` applied."""


class TextDocument(Document):
    def __init__(self, source: str) -> None:
        self.source = source
        self.segments = self._find_segments(int(source.startswith("\ufeff")))

    def _find_segments(self, start: int) -> list[Segment]:
        return [Segment(self.source[start:], range(start, len(self.source) + 1))]

    @override
    def revised(self, edits: Sequence[TextEdit]) -> bytes:
        return apply_edits(self.source, edits).encode()


def find_line_starts(text: str, start: int = 0) -> list[int]:
    return [start, *(match.end() for match in _LINE_ENDING.finditer(text, start))]
