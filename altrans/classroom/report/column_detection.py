"""Detection of the essay, identity and date columns of a table."""

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from altrans.classroom.report.findings import OptionLabels, ParseOptions
from altrans.classroom.report.identity import Identity
from altrans.data.readers.tables.columns import find_column, get_column_role, normalize_header
from altrans.data.readers.tables.identity_columns import (
    find_columns_by_role,
    find_name_columns,
    get_identity_role,
)
from altrans.errors import AltransError

_MIN_PROSE_WORDS = 8
"""The minimum median cell length of a column that may hold essays."""

_COMMENT_HEADER = re.compile(
    r"(?:teacher_(?:s_)?)?(?:feedback|comments?|notes?|prompt|question|instructions)(?:_\w+)?"
)
_ESSAY_LEVEL_HEADER = re.compile(
    r"(?:\w+_)?(?:task|title|topic|assignment|prompt|question|homework|week|term|unit|lesson|attempt|version"
    r"|score|marks?|points|words?|comments?|feedback|notes?|status|time|date)(?:_\w+)?"
)
_TASK_LABEL = re.compile(
    r"(?i)\.(?:csv|tsv|xlsx)\b|(?<![a-z])(?:(?:week|wk|task|essay|homework|hw|assignment|term|unit|lesson)[\s_-]*\d+"
    r"|january|february|march|april|may|june|july|august|september|october|november|december"
    r"|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|20\d\d(?:[-_.]\d\d?){0,2})(?![a-z\d])"
)
"""The parts of a table's name that identify a task rather than a class."""

_TIMESTAMP = re.compile(r"\d+[-/.] ?\d+[-/.] ?\d+\D{1,6}\d\d?:\d\d")
_PLACEHOLDER = re.compile(r"(?i)anon(?:ymous)?|unknown|none|null|no name|#?n/a|\W*")


class EssayRow(NamedTuple):
    identity: Identity
    date: str
    text: str


class EssayTable:
    """A table's rows, with the role of each column. Raises `AltransError` if the essay column is ambiguous."""

    def __init__(
        self, name: str, rows: Sequence[Mapping[str, str]], options: ParseOptions, labels: OptionLabels
    ) -> None:
        if not rows:
            raise AltransError(f"{name}: holds no essays")
        self._name, self._rows, self._labels = name, rows, labels
        headers = list(dict.fromkeys(header for row in rows for header in row))
        self._cells = {header: [row[header] for row in rows if row.get(header)] for header in headers}
        self._essay_columns = self._resolve_columns(options.essay_column) or self._detect_essay_columns()
        others = [header for header in headers if header not in self._essay_columns and self._cells[header]]
        self._date_columns = self._resolve_columns(options.date_column) or self._detect_date_columns(others)
        self._unused_date_columns = find_columns_by_role(others, "other_date")
        self._name_columns = self._resolve_columns(*options.name_columns) or find_name_columns(others)
        others = [header for header in others if header not in (*self._name_columns, *self._date_columns)]
        self._email_columns = find_columns_by_role(others, "email")[:1]
        self._id_columns = find_columns_by_role(others, "id")[:1]
        self._group_columns = find_columns_by_role(others, "group", "first_name", "middle_name", "last_name")
        unknown_columns = [header for header in others if self._may_describe_student(header)]
        if not (self._name_columns or self._email_columns or self._id_columns):
            self._name_columns = [header for header in unknown_columns if self._is_unique_label(header)][:1]
        # Naming the columns states that they identify the students, so weaker evidence is then ignored.
        self._unknown_columns = [] if options.name_columns else unknown_columns
        self._source = "" if options.name_columns else _TASK_LABEL.sub("", name).strip(" ,_-/")

    def describe_columns(self) -> str:
        columns_by_role = {
            "essays": self._essay_columns,
            "learners": self._name_columns + self._id_columns + self._email_columns,
            "dates": self._date_columns,
        }
        parts = [f"{role} from {_quote_headers(c, ' + ')}" for role, c in columns_by_role.items() if c]
        if self._unused_date_columns and not self._date_columns:
            header = _quote_headers(self._unused_date_columns[:1])
            parts.append(f"no dates (to use {header}, set {self._labels.date_column})")
        return f"{self._name}: {'; '.join(parts)}"

    def iter_rows(self) -> Iterator[EssayRow]:
        for row in self._rows:
            texts = [row[header] for header in self._essay_columns if row.get(header)] or [""]
            identity = Identity(
                name=_join_cells(row, self._name_columns),
                email=_join_cells(row, self._email_columns),
                student_id=_join_cells(row, self._id_columns),
                groups={normalize_header(h): _join_cells(row, [h]) for h in self._group_columns},
                unknown_columns={normalize_header(h): _join_cells(row, [h]) for h in self._unknown_columns},
                source=self._source,
                row_key=tuple(texts),
            )
            yield from (EssayRow(identity, _join_cells(row, self._date_columns), text) for text in texts)

    def _resolve_columns(self, *specs: str | None) -> list[str]:
        """Each of `specs` is a header, a column number, or several of those joined by "+" or a comma."""
        headers, columns = list(self._cells), []
        for spec in filter(None, specs):
            is_header = normalize_header(spec) in map(normalize_header, headers)
            parts = [spec] if is_header else re.split("[+]" if "+" in spec else ",", spec)
            columns += [find_column(Path(self._name), part.strip(), headers) for part in parts]
        return columns

    def _detect_essay_columns(self) -> list[str]:
        """Columns with a standard header, or else the only prose column, which a form heads with a question."""
        standard = [h for h in self._cells if get_column_role(h) == "draft" and not get_identity_role(h)]
        prose = [header for header in self._cells if self._is_prose(header)]
        # A constant column is a prompt, unless the table holds nothing but copies of one essay.
        varying = [
            header for header in prose if len(set(cells := self._cells[header])) > 1 or len(cells) == 1
        ]
        prose = varying or ([] if standard else prose)
        if columns := [header for header in prose if header in standard] or (
            prose if len(prose) == 1 else []
        ):
            return columns
        if standard and not prose:
            return standard
        raise AltransError(
            f"{self._name}: cannot tell which of {_quote_headers(prose or list(self._cells))} holds the essays; "
            f"set {self._labels.essay_column}"
        )

    def _detect_date_columns(self, headers: Sequence[str]) -> list[str]:
        timestamps = [
            h for h in headers if not get_identity_role(h) and all(map(_TIMESTAMP.match, self._cells[h]))
        ]
        return (find_columns_by_role(headers, "submission_time", "date") or timestamps)[:1]

    def _is_prose(self, header: str) -> bool:
        if _COMMENT_HEADER.fullmatch(normalize_header(header)) or get_column_role(header) == "correction":
            return False
        return (
            statistics.median([len(cell.split()) for cell in self._cells[header]] or [0]) >= _MIN_PROSE_WORDS
        )

    def _may_describe_student(self, header: str) -> bool:
        name = normalize_header(header)
        is_response_number = name == "id" and "completion_time" in map(
            normalize_header, self._cells
        )  # MS Forms.
        return not (
            is_response_number
            or header in (*self._email_columns, *self._id_columns, *self._group_columns)
            or get_identity_role(header) in ("submission_time", "other_date", "date")
            or get_column_role(header) in ("draft", "correction")
            or _ESSAY_LEVEL_HEADER.fullmatch(name)
            or self._is_prose(header)
        )

    def _is_unique_label(self, header: str) -> bool:
        """Whether a column with an unknown header can label the rows without merging any two of them."""
        cells = {cell.casefold() for cell in self._cells[header]}
        return len(cells) == len(self._rows) and all(any(map(str.isalpha, cell)) for cell in cells)


def _join_cells(row: Mapping[str, str], headers: Sequence[str]) -> str:
    """Omits placeholders, and a partial name that another cell contains."""
    cells = [
        row.get(header, "").split() for header in headers if not _PLACEHOLDER.fullmatch(row.get(header, ""))
    ]
    return " ".join(
        word for cell in cells if not any(set(cell) < set(other) for other in cells) for word in cell
    )


def _quote_headers(headers: Sequence[str], separator: str = ", ") -> str:
    return separator.join(f"'{header[:40]}{'…' * (len(header) > 40)}'" for header in headers)
