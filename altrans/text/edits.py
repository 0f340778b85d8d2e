"""Edits as character spans of raw text, so that unedited text is preserved exactly."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

Span = tuple[int, int]
"""Start and end character offsets."""


@dataclass(frozen=True, slots=True)
class TextEdit:
    """Replace `[start:end]` by `replacement`."""

    start: int
    end: int
    replacement: str
    confidence: float = 1.0
    alternatives: tuple[str, ...] = ()
    """Less likely replacements for the same span."""

    def shift_by(self, offset: int) -> "TextEdit":
        return replace(self, start=self.start + offset, end=self.end + offset)

    @property
    def length_delta(self) -> int:
        return len(self.replacement) - (self.end - self.start)


def apply_edits(text: str, edits: Iterable[TextEdit]) -> str:
    """`edits` must be sorted and must not overlap."""
    segments, position = [], 0
    for edit in edits:
        segments += [text[position : edit.start], edit.replacement]
        position = edit.end
    return "".join(segments) + text[position:]


@dataclass(frozen=True, slots=True)
class EditedText:
    """A draft and its current `text`. After any number of passes, the offsets of `edits` refer to `draft`."""

    draft: str
    text: str
    edits: tuple[TextEdit, ...] = ()

    @classmethod
    def from_draft(cls, draft: str) -> "EditedText":
        return cls(draft, draft)

    def apply_edit(self, new_edit: TextEdit) -> "EditedText":
        """Apply an edit of the current text, merging it with the earlier edits that it overlaps."""
        before: list[TextEdit] = []
        merged: list[TextEdit] = []
        after: list[TextEdit] = []
        low, high, shift = new_edit.start, new_edit.end, 0
        for edit in self.edits:
            start = edit.start + shift
            end = start + len(edit.replacement)
            shift += edit.length_delta
            overlaps = new_edit.start < end and start < new_edit.end
            extends = start <= new_edit.start == new_edit.end <= end and (
                start == end or edit.start == edit.end
            )
            if overlaps or extends:
                merged.append(edit)
                low, high = min(low, start), max(high, end)
            else:
                (before if end <= new_edit.start and not merged else after).append(edit)

        text = apply_edits(self.text, [new_edit])
        start = low - sum(edit.length_delta for edit in before)
        end = high - sum(edit.length_delta for edit in before + merged)
        combined = TextEdit(
            start,
            end,
            text[low : high + new_edit.length_delta],
            min(edit.confidence for edit in [new_edit, *merged]),
            () if merged else new_edit.alternatives,
        )
        is_reverted = combined.replacement == self.draft[start:end]
        return EditedText(self.draft, text, (*before, *([] if is_reverted else [combined]), *after))
