"""Builders of the files in which teachers collect essays."""

import csv
import io

import docx
import openpyxl


def build_csv(rows, delimiter=",", encoding="utf-8"):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows(rows)
    return buffer.getvalue().encode(encoding)


def build_xlsx(rows_by_sheet):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return serialize_document(workbook)


def build_docx(text, header=None, image=None):
    document = docx.Document()
    document.add_paragraph(text)
    if header:
        document.sections[0].header.add_paragraph(header)
        document.sections[0].footer.add_paragraph(header)
    if image:
        document.add_picture(io.BytesIO(image))
    return serialize_document(document)


def serialize_document(document):
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()
