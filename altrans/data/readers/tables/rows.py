"""Reading CSV, TSV and .xlsx tables as rows keyed by header. The separator and the header row are detected."""

import csv
import io
import itertools
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from altrans.data.readers.tables.columns import get_column_role, normalize_header
from altrans.data.readers.tables.identity_columns import is_metadata_header
from altrans.data.readers.text_io import get_format_suffix, read_lines
from altrans.errors import AltransError

_NumberedCells = tuple[int, list[str]]

_SEPARATORS = ",\t;|"
_HEADER_SEARCH_ROWS = 8
_MAX_CELL_CHARACTERS = 2**31 - 1
_DATE_OR_EMAIL = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([\sT,]+\d\d?:\d\d.{0,20})?|[^\s@]+@[^\s@]+")


class Table(NamedTuple):
    name: str
    """The file name, followed by the sheet title for a workbook."""

    rows: Iterator[tuple[int, dict[str, str]]]
    """Line numbers and rows, parsed lazily. A column without a header is keyed by its 1-based index."""


class _HeaderMatch(NamedTuple):
    known_count: int = 0
    cell_count: int = 0
    line: int = 0


def read_tables(
    name: str, content: Path | bytes, expected_headers: Iterable[str | None] = ()
) -> Iterator[Table]:
    """Yield a file's tables: one per visible sheet of a workbook. The suffix of `name` selects the format.

    `expected_headers` help to detect the header row, in addition to the well-known headers.
    """
    expected = {normalize_header(header) for header in expected_headers if header}
    if get_format_suffix(name) == ".xlsx":
        from altrans.data.readers.tables.workbooks import read_sheets  # Importing openpyxl is slow.

        for title, rows in read_sheets(
            name, io.BytesIO(content) if isinstance(content, bytes) else content
        ).items():
            sheet_name = f"{name}, {title}"
            yield Table(sheet_name, _label_cells(sheet_name, _strip_cells(enumerate(rows, 1)), expected))
    else:
        cells = _parse_delimited_text(name, partial(read_lines, content, name), expected)
        yield Table(name, _label_cells(name, cells, expected))


def _parse_delimited_text(
    name: str, open_lines: Callable[[], Iterator[str]], expected: Set[str]
) -> Iterator[_NumberedCells]:
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    separator = _detect_separator(name, open_lines, expected)
    options: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True, "strict": True}
    if separator == "\t":
        try:  # Spreadsheets quote TSV cells, but scripts write them verbatim. Only the whole file tells which.
            deque(csv.reader(open_lines(), **options), maxlen=0)
        except csv.Error:
            options = {"delimiter": separator, "quoting": csv.QUOTE_NONE}
    yield from _strip_cells(_parse_csv(name, open_lines(), **options))


def _parse_csv(name: str, lines: Iterable[str], **options: Any) -> Iterator[_NumberedCells]:
    reader, line = csv.reader(lines, **options), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise AltransError(f"{name}:{line}: malformed quotation marks: {error}") from None


def _strip_cells(rows: Iterable[_NumberedCells]) -> Iterator[_NumberedCells]:
    """Strip whitespace from the cells, and skip blank rows."""
    return ((line, stripped) for line, cells in rows if any(stripped := [cell.strip() for cell in cells]))


def _detect_separator(name: str, open_lines: Callable[[], Iterator[str]], expected: Set[str]) -> str:
    """Prefer the separator that gives the best header row, then one that gives a constant column count."""
    default = "\t" if get_format_suffix(name) == ".tsv" else ","
    heads = {}
    for separator in dict.fromkeys(default + _SEPARATORS):
        rows = _strip_cells(_parse_csv(name, open_lines(), delimiter=separator, skipinitialspace=True))
        heads[separator] = list(itertools.islice(rows, _HEADER_SEARCH_ROWS))
    scores = {separator: _match_header(head, expected)[:-1] for separator, head in heads.items()}
    if any(score[0] for score in scores.values()):
        return max(scores, key=scores.__getitem__)
    widths = {separator: {len(cells) for _, cells in head} for separator, head in heads.items()}
    return next(
        (separator for separator in widths if len(widths[separator]) == 1 < min(widths[separator])), default
    )


def _match_header(head: Sequence[_NumberedCells], expected: Set[str]) -> _HeaderMatch:
    """Find the row with the most known headers."""
    best, best_filled_count = _HeaderMatch(), 0
    for line, cells in head:
        filled_count = sum(map(bool, cells))
        # A data row can contain a class label such as "incorrect", which is also a known header.
        if (filled_count > best_filled_count or _is_label_row(cells)) and not any(
            map(_DATE_OR_EMAIL.fullmatch, cells)
        ):
            match = _HeaderMatch(sum(_is_known_header(cell, expected) for cell in cells), len(cells), line)
            if match.known_count and match[:-1] > best[:-1]:
                best, best_filled_count = match, filled_count
    return best


def _is_known_header(cell: str, expected: Set[str]) -> bool:
    name = normalize_header(cell)
    if name in expected:
        return not name.isdecimal()
    role = None if any(character in cell for character in _SEPARATORS + ".!?") else get_column_role(cell)
    is_pseudonym = role == "writer" and cell[-1].isdigit()  # Such as "Student 2".
    return (role is not None and not is_pseudonym) or is_metadata_header(cell)


def _is_label_row(cells: Iterable[str]) -> bool:
    return all(len(cell.split()) <= 3 and not cell.endswith((".", "!", "?")) for cell in cells)


def _find_header_line(head: Sequence[_NumberedCells], expected: Set[str]) -> int:
    """Return 0 if there is no header row."""
    if (line := _match_header(head, expected).line) or not head:
        return line
    # In any language, a header is the only cell of its column that is not a date or an address.
    has_typed_column = len(head) > 1 and any(
        header and not _DATE_OR_EMAIL.fullmatch(header) and all(map(_DATE_OR_EMAIL.fullmatch, values))
        for header, *values in zip(*(cells for _, cells in head), strict=False)
    )
    return head[0][0] if has_typed_column or _is_label_row(head[0][1]) else 0


def _label_cells(
    name: str, rows: Iterator[_NumberedCells], expected: Set[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    if not (head := list(itertools.islice(rows, _HEADER_SEARCH_ROWS))):
        return
    header_line = _find_header_line(head, expected)
    header_cells = dict(head).get(header_line, [""] * len(head[0][1]))
    headers = _deduplicate_headers(header_cells)
    for line, cells in itertools.chain(head, rows):
        if any(cells[len(headers) :]) and line > header_line:
            raise AltransError(
                f"{name}:{line}: has {len(cells)} cells, but the first row has {len(headers)}; "
                "quote any cell that contains the separator"
            )
        # Concatenated files repeat the header row.
        if line > header_line and cells[: len(headers)] != header_cells:
            yield line, dict(zip(headers, cells, strict=False))


def _deduplicate_headers(cells: Iterable[str]) -> list[str]:
    headers: dict[str, None] = {}
    for index, cell in enumerate(cells, 1):
        headers[f"{cell} {index}" if cell in headers else cell or str(index)] = None
    return list(headers)
