"""The report as a table with one row per essay, in CSV and .xlsx."""

import csv
import datetime
import io
from collections.abc import Iterator

from altrans.checker.explanations import KINDS
from altrans.classroom.cells import escape_formula
from altrans.classroom.report.recommendations import RECOMMENDATION_COUNT
from altrans.classroom.report.summary import ClassReport, EssayGroup

FIXED_HEADERS = [
    *("Learner", "Date", "File", "Words", "Edits", "Edits per 100 words", "Coherence", "Style"),
    *(f"Point {index + 1}" for index in range(RECOMMENDATION_COUNT)),
]
_MAX_COLUMN_WIDTH = 40


def render_csv(report: ClassReport) -> str:
    """Starts with a byte order mark, which Excel needs to detect UTF-8."""
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [escape_formula(value) if isinstance(value, str) else value for value in row]
        for row in _iter_rows(report)
    )
    return "\ufeff" + buffer.getvalue()


def render_xlsx(report: ClassReport) -> bytes:
    """Cells are typed, so a spreadsheet keeps ids such as 00417 and 12E3, which it converts in a CSV."""
    import openpyxl  # Slow to import.
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.utils import get_column_letter

    workbook = openpyxl.Workbook()
    sheet = workbook.worksheets[0]
    sheet.title, sheet.freeze_panes = "Report", "B2"
    for column, values in enumerate(zip(*_iter_rows(report), strict=True), 1):
        width = max(len(str(value)) for value in values) + 2
        sheet.column_dimensions[get_column_letter(column)].width = min(width, _MAX_COLUMN_WIDTH)
        for row, value in enumerate(values, 1):
            if not isinstance(value, str):
                sheet.cell(row, column, value)
            elif value:
                cell = sheet.cell(row, column, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
                cell.data_type, cell.number_format = "s", "@"  # openpyxl infers a formula from a leading "=".
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _iter_rows(report: ClassReport) -> Iterator[list[str | float | datetime.date]]:
    """The header row, then the essays. An unavailable value is an empty string."""
    kinds = [kind for kind in KINDS if kind not in report.options.excluded_kinds]
    yield [*FIXED_HEADERS, *(KINDS[kind] for kind in kinds)]
    for student in report.students:
        titles = [recommendation.title for recommendation in student.recommendations]
        titles += [""] * (RECOMMENDATION_COUNT - len(titles))
        for essay_report in student.essay_reports:
            essay, group = essay_report.essay, EssayGroup(student.name, [essay_report])
            yield [
                *(student.name, essay.date or "", essay.file),
                *(group.word_count, len(group.annotations), round(group.compute_edit_rate(), 1)),
                *(
                    "" if score is None else round(100 * score)
                    for score in (group.coherence_score, group.style_score)
                ),
                *titles,
                *(group.kind_counts[kind] for kind in kinds),
            ]
