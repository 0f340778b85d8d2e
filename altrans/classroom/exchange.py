"""Importing teachers' corrections as feedback, and exporting feedback to files."""

import csv
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from altrans.checker.server.feedback import Feedback
from altrans.classroom.cells import escape_formula
from altrans.classroom.store import StoredFeedback
from altrans.data.corpus import read_records
from altrans.data.readers.tables.columns import find_writer_columns, normalize_header
from altrans.data.records import Record
from altrans.data.sources import Source
from altrans.errors import AltransError
from altrans.files import write_output


def read_teacher_corrections(source: Source, writer: str | None) -> list[Feedback]:
    """One item per corrected sentence, attributed to `writer` or else to the source's writer column."""
    feedback = [
        _create_feedback(record, correction, writer or _get_writer(record, source.columns.writer))
        for record in read_records(source)
        for correction in filter(None, record.corrections)
    ]
    if not feedback:
        raise AltransError(f"{source.path}: contains no corrections")
    return feedback


def _get_writer(record: Record, header: str | None) -> str:
    row = record.fields
    columns = (
        [c for c in row if normalize_header(c) == normalize_header(header)]
        if header
        else find_writer_columns(row)
    )
    for column in columns:
        if row[column]:
            return str(row[column]).strip()
    raise AltransError(
        f"{record.origin}: has no writer, so its feedback could not be deleted; "
        "pass --writer, or append ,writer=HEADER to the path"
    )


def _create_feedback(record: Record, correction: str, writer: str) -> Feedback:
    try:
        return Feedback(writer=writer, verdict="teacher", draft=record.draft, suggestion=correction)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise AltransError(f"{record.origin}: {first_error['loc'][0]}: {first_error['msg']}") from None


def write_feedback(feedback: Sequence[StoredFeedback], path: Path) -> None:
    """JSONL is exact. In CSV, cells that a spreadsheet would evaluate as formulas are escaped."""
    if path.suffix not in (".csv", ".jsonl"):
        raise AltransError(f"{path}: the suffix must be .csv or .jsonl")
    with write_output(path) as temporary_path:
        temporary_path.touch(mode=0o600)
        if path.suffix == ".jsonl":
            temporary_path.write_text("".join(item.model_dump_json() + "\n" for item in feedback), "utf-8")
            return
        with temporary_path.open("w", encoding="utf-8-sig", newline="") as file:
            csv_writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            csv_writer.writerow(
                name for name, field in StoredFeedback.model_fields.items() if not field.exclude
            )
            csv_writer.writerows(
                [escape_formula(cell or "") for cell in item.model_dump().values()] for item in feedback
            )
