"""Recognizing source code and data, which grammar corrections would corrupt."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import override

from altrans.checker.documents.segments import Segment, TextDocument
from altrans.errors import AltransError
from altrans.text.edits import TextEdit

_DATA_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".m2", ".ipynb", ".rtf", ".svg", ".conf", ".lock")
"""Formats that Pygments does not list."""

_PROSE_LANGUAGES = ("Text only", "reStructuredText", "TeX", "Org Mode", "Typst", "Groff", "E-mail")
_TOOL_FILE_NAMES = ("CMakeLists.txt", "CMakeCache.txt", "robots.txt")
_LIST_ENTRY = re.compile(r"(?:--?[a-z-]+ )?\S++(?:[ <>=!~,]++[\d.*]++)*+(?: +(?:[#@\\]|; |--hash).*)?")
"""One token, optionally with the version, marker and comment that pip allows."""

_JSON_START = re.compile(r'\[?\s*\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*,\s*"')
_COLUMN_NAME = re.compile(r"\w[\w-]*(?: [\w-]+){0,3}")


class StructuredDocument(TextDocument):
    """Source code or data, according to its name. It can be checked as plain text, but not rewritten."""

    def __init__(self, source: str, name: str) -> None:
        super().__init__(source)
        self.rewrite_error = AltransError(
            f"{name}: it is source code or data, which corrections could corrupt; "
            "list them with --check, or save its prose as .txt"
        )

    @override
    def revised(self, edits: Sequence[TextEdit]) -> bytes:
        raise self.rewrite_error


class DataDocument(TextDocument):
    """A plain text file whose content is not prose."""

    warning = "it holds a list of identifiers, a table or other data, so it was not checked"

    @override
    def _find_segments(self, start: int) -> list[Segment]:
        return []


def parse_plain_text(source: str, name: str) -> TextDocument:
    path, text = PurePath(name), source.removeprefix("\ufeff").strip()
    if _has_structured_name(path):
        return StructuredDocument(source, name)
    is_data = (
        path.name in _TOOL_FILE_NAMES or _is_list(text, path) or _JSON_START.match(text) or _is_table(text)
    )
    return DataDocument(source) if is_data else TextDocument(source)


def _has_structured_name(path: PurePath) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".txt" or path.name in ("", "-"):
        return False
    from pygments.lexers import get_all_lexers

    return suffix in _DATA_SUFFIXES or any(
        language not in _PROSE_LANGUAGES and {path.name, f"*{suffix}"}.intersection(patterns)
        for language, _, patterns, _ in get_all_lexers(plugins=False)
    )


def _is_list(text: str, path: PurePath) -> bool:
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    entry_count = sum(bool(_LIST_ENTRY.fullmatch(line)) for line in lines)
    if re.search("requirements|constraints", f"{path.parent.name}/{path.name}"):
        return 2 * entry_count >= len(lines)
    return 1 < entry_count == len(lines)


def _is_table(text: str) -> bool:
    """Whether it has a header row and further rows of equal width. Tabs need no check: no edit changes them."""
    for delimiter in ",;|":
        rows = filter(None, csv.reader(io.StringIO(text, newline=None), delimiter=delimiter))
        try:
            header = next(rows, [])
            is_header = len(header) > 1 and all(map(_COLUMN_NAME.fullmatch, header))
            if is_header and set(map(len, rows)) == {len(header)}:
                return True
        except csv.Error:  # A field exceeds the size limit.
            continue
    return False
