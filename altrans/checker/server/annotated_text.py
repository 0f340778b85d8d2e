"""LanguageTool's document model: text interleaved with markup, with offsets in UTF-16 code units."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from pydantic import BaseModel, Field

from altrans.checker.checker import Correction

_WORD = r"(?:[\w'’]+|\S)"
_LAST_WORD, _FIRST_WORD = re.compile(rf"{_WORD}\s*\Z"), re.compile(rf"\s*{_WORD}")
_MAX_WORD_LENGTH = 60


class Annotation(BaseModel):
    text: str = ""
    markup: str = ""
    interpret_as: str = Field(default="", alias="interpretAs")


def count_utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


class AnnotatedText:
    def __init__(self, annotations: Sequence[Annotation]) -> None:
        self._annotations = annotations
        self.text = "".join(annotation.text + annotation.interpret_as for annotation in annotations)

    def locate_edits(self, edits: Sequence[Correction]) -> Iterator[tuple[int, Correction]]:
        """Yield (document offset, edit) pairs, omitting edits that would overlap markup or another edit.

        An insertion is expanded over an adjacent word, because editors cannot underline an empty span.
        """
        min_start = 0
        for index, edit in enumerate(edits):
            max_end = edits[index + 1].start if index + 1 < len(edits) else len(self.text)
            candidates = [edit] if edit.start < edit.end else self._expand_insertion(edit, min_start, max_end)
            min_start = edit.end
            for candidate in candidates:
                if (offset := self._find_offset(candidate)) is not None:
                    yield offset, candidate
                    min_start = candidate.end
                    break

    def _expand_insertion(self, edit: Correction, min_start: int, max_end: int) -> list[Correction]:
        candidates = []
        if prefix := _LAST_WORD.search(self.text, max(min_start, edit.start - _MAX_WORD_LENGTH), edit.start):
            candidates.append(_expand_edit(edit, prefix[0], ""))
        if suffix := _FIRST_WORD.match(self.text, edit.end, max_end):
            candidates.append(_expand_edit(edit, "", suffix[0]))
        return candidates[::-1] if edit.replacement.endswith(" ") else candidates

    def _find_offset(self, edit: Correction) -> int | None:
        offsets = self._offsets[edit.start : edit.end]
        first, last = offsets[0], offsets[-1]
        if first is None or last is None or None in offsets:
            return None
        is_contiguous = last - first == count_utf16_units(self.text[edit.start : edit.end - 1])
        return first if is_contiguous else None

    @cached_property
    def _offsets(self) -> list[int | None]:
        """The document offset of each character of `text`, or None if it comes from `interpretAs`."""
        offsets: list[int | None] = []
        position = 0
        for annotation in self._annotations:
            for character in annotation.text:
                offsets.append(position)
                position += 1 + (character > "\uffff")
            offsets += [None] * len(annotation.interpret_as)
            position += count_utf16_units(annotation.markup)
        return offsets


def _expand_edit(edit: Correction, prefix: str, suffix: str) -> Correction:
    return replace(
        edit,
        start=edit.start - len(prefix),
        end=edit.end + len(suffix),
        replacement=prefix + edit.replacement + suffix,
        alternatives=tuple(prefix + alternative + suffix for alternative in edit.alternatives),
    )
