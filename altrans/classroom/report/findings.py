"""Schemas of the analysis results and the report's options. Aliases are the JSON API's field names.

The server is stateless: the class page holds these and sends them with every render request.
"""

import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from altrans.checker.checker import MAX_CHARACTERS, Correction
from altrans.checker.explanations import KINDS
from altrans.errors import suggest_name
from altrans.settings import Settings

type EditId = tuple[int, int]
"""The essay's index in `Findings.essays`, and the edit's index in `Essay.edits`."""


def _validate_kind(kind: str) -> str:
    if kind not in KINDS:
        raise ValueError(f"unknown error kind '{kind}'; {suggest_name(kind, KINDS)}")
    return kind


def _validate_edit(edit: Correction) -> Correction:
    _validate_kind(edit.kind)
    return edit


def _wrap_in_list(value: object) -> object:
    return [value] if isinstance(value, str) and value else value or []


class OptionLabels(NamedTuple):
    """How messages refer to each of the `ParseOptions`: by its CLI flag, or by its label on the class page."""

    essay_column: str
    name_column: str
    date_column: str
    date_order: str


class ParseOptions(Settings):
    """Overrides for input files whose layout is ambiguous."""

    essay_column: str | None = None
    name_columns: Annotated[tuple[str, ...], BeforeValidator(_wrap_in_list), Field(alias="name_column")] = ()
    """One header, or several whose cells are joined."""

    date_column: str | None = None
    date_order: Annotated[Literal["dmy", "mdy"] | None, Field(alias="dates")] = None
    name_source: Annotated[Literal["file", "folder"] | None, Field(alias="names")] = None
    """The path component that holds the student's name, for essays in subdirectories."""


class Coherence(Settings):
    score: float = Field(ge=0, le=1)
    """0.5 is the expected score of a random sentence order."""

    weakest_link: tuple[str, str]


class Essay(Settings):
    student: Annotated[str, Field(alias="learner")]
    date: datetime.date | None
    file: str
    text: str = Field(max_length=MAX_CHARACTERS)
    edits: list[Annotated[Correction, AfterValidator(_validate_edit)]]
    coherence: Coherence | None


class Findings(Settings):
    policy: str = Field(max_length=64)
    essays: list[Essay]
    warnings: Annotated[list[str], Field(alias="problems")]
    """Inputs that were skipped or ambiguous, each with its reason."""

    notes: list[str] = Field(default_factory=list)
    """The columns that were used from each table."""


class ReportOptions(Settings):
    hints: bool = False
    """Show each error's location and kind on student pages, but not its correction."""

    excluded_kinds: Annotated[
        frozenset[Annotated[str, AfterValidator(_validate_kind)]], Field(alias="skip")
    ] = frozenset()
    rejected_edits: Annotated[frozenset[EditId], Field(alias="struck")] = frozenset()
