"""Reading the cells of an .xlsx workbook."""

import re
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import openpyxl
from openpyxl.utils.escape import unescape

from altrans.errors import AltransError
from altrans.files import check_unpacked_size

_MAX_COLUMNS = 200


def read_sheets(name: str, content: Path | IO[bytes]) -> dict[str, list[list[str]]]:
    """Return the rows of each visible sheet, keyed by its title. A formula gives its last saved value."""
    try:
        with zipfile.ZipFile(content) as archive:
            check_unpacked_size(archive)
        with (
            warnings.catch_warnings(action="ignore"),  # openpyxl warns about unsupported formatting.
            closing(openpyxl.load_workbook(content, read_only=True, data_only=True)) as book,
        ):
            return {
                sheet.title: _read_cells(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"
            }
    except AltransError as error:
        raise AltransError(f"{name}: {error}; save it as CSV") from None
    except Exception as error:  # openpyxl's exceptions have no narrower base class.
        raise AltransError(
            f"{name}: cannot be read as an Excel workbook without a password: {error}"
        ) from error


def _read_cells(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # Some exporters declare a size of one cell.
    rows = [row[:_MAX_COLUMNS] for row in sheet.iter_rows(values_only=True)]
    width = max(map(len, rows), default=0)
    return [[*map(_format_cell, row), *[""] * (width - len(row))] if row else [] for row in rows]


def _format_cell(value: object) -> str:
    return "" if value is None else re.sub(r"\r\n?", "\n", unescape(str(value)))
