from datetime import date, datetime

import openpyxl
import pytest
from class_files import build_csv, build_docx, build_xlsx, serialize_document

from altrans.classroom.report.dates import parse_dates
from altrans.classroom.report.findings import OptionLabels, ParseOptions
from altrans.classroom.report.submission_loader import SubmissionLoader
from altrans.errors import AltransError

FIRST = 'I went to the café; it’s "nice", and cheap.\nWe stayed there all day.'
SECOND = "My brother go to school by bus every day of the week."
ROWS = [["Name", "Date", "Essay"], ["Zoé", "25/03/2026", FIRST], ["Student 2", "01/04/2026", SECOND]]
EXPECTED = [("Zoé", date(2026, 3, 25), FIRST), ("Student 2", date(2026, 4, 1), SECOND)]
LABELS = OptionLabels("ESSAY_OPTION", "NAME_OPTION", "DATE_OPTION", "ORDER_OPTION")


def load_files(files, **options):
    loader = SubmissionLoader(ParseOptions(**options), LABELS)
    submissions = loader.load_submissions(files.items())
    return [(s.student, s.date, s.document.source.strip()) for s in submissions], loader


def add_essays(headers, *rows):
    return [
        [*headers, "Essay"],
        *([*row, f"{SECOND} Number {row} {index}."] for index, row in enumerate(rows)),
    ]


def load_students(files, **options):
    return [student for student, _, _ in load_files(files, **options)[0]]


@pytest.mark.parametrize(
    "content",
    [
        build_csv(ROWS),
        build_csv(ROWS, encoding="utf-8-sig"),
        build_csv(ROWS, ";"),
        build_csv(ROWS, "\t"),
        build_csv([["Class 9, homework"], [], *([*row, "", ""] for row in ROWS), ["", "", ""]]),
        build_csv([["What is your name?", "Timestamp", "Describe your weekend."], *ROWS[1:]]),
        build_csv([[*ROWS[0], "Teacher's comments"], *([*row, f"{row[0]} {SECOND}"] for row in ROWS[1:])]),
        build_csv(
            [["Nom et prénom", "Horodateur", "Raconte ton week-end. Où es-tu allé, et avec qui ?"], *ROWS[1:]]
        ),
        build_csv(
            [["Öğrencinin adı", "Zaman damgası", "Hafta sonunu anlat. Nereye gittin, kiminle ve ne yaptın?"]]
            + [[name, f"{day} 10:15:00", text] for name, day, text in ROWS[1:]]
        ),
    ],
    ids=["plain", "bom", "semicolons", "tabs", "title", "form", "comments", "french", "unknown language"],
)
def test_table_variants_give_the_same_essays(content):
    essays, loader = load_files({"class.csv": content})
    assert essays == EXPECTED
    assert loader.warnings == []


def test_workbook_reads_visible_sheets_and_warns_of_sheets_without_essays():
    workbook = openpyxl.Workbook()
    for row in (
        ["Homework"],
        [],
        ROWS[0],
        *([n, datetime(d.year, d.month, d.day, 9), t] for n, d, t in EXPECTED),
    ):
        workbook.active.append(row)
    workbook.active["XFD900"] = "stray"
    scores, hidden = workbook.create_sheet("Marks"), workbook.create_sheet("Old")
    for row in ["Name", "Mark"], ["Student 2", 7]:
        scores.append(row)
    for row in ["Essay"], [SECOND]:
        hidden.append(row)
    hidden.sheet_state = "hidden"
    essays, loader = load_files({"class.xlsx": serialize_document(workbook)})
    assert essays == EXPECTED
    [warning] = loader.warnings
    assert warning.startswith("class.xlsx, Marks: cannot tell which")


def test_unreadable_files_yield_warnings_and_the_others_load():
    invalid = {
        "a.docx": b"no zip",
        "b.xlsx": b"no zip",
        "c.pdf": b"%PDF",
        "d.txt": b" \n",
        "e.txt": b"\0\x81\0",
    }
    valid = {"Zoé_2026-03-25.txt": FIRST.encode(), "01.04.2026/Student 2.docx": build_docx(SECOND)}
    essays, loader = load_files(invalid | valid | {".DS_Store": b"\0", "~$lock.docx": b""}, date_order="dmy")
    assert essays == EXPECTED
    assert sorted(warning.partition(":")[0] for warning in loader.warnings) == list(invalid)


def test_error_without_any_essay_gives_the_cause():
    with pytest.raises(AltransError, match=r"no essays.*c\.pdf: cannot read"):
        load_files({"c.pdf": b"%PDF"})


def test_page_headers_and_front_matter_are_not_essay_text():
    files = {
        "A.docx": build_docx(SECOND, header="Class 9 homework"),
        "B.md": f"---\nby: B\n---\n{FIRST}".encode(),
    }
    assert load_files(files)[0] == [("A", None, SECOND), ("B", None, FIRST)]


@pytest.mark.parametrize(
    ("name_source", "expected"),
    [(None, ["A / one", "A / two", "B / one"]), ("folder", [*"AAB"]), ("file", ["one", "two", "one"])],
)
def test_files_in_subdirectories_are_merged_only_by_name_source(name_source, expected):
    files = {name: f"{SECOND} {name}".encode() for name in ["A/one.txt", "A/two.txt", "B/one.txt"]}
    assert load_students(files, name_source=name_source) == expected


@pytest.mark.parametrize(
    ("headers", "cells"),
    [
        (["Name", "Surname"], ["Ann", "Lee"]),
        (["Surname", "First name"], ["Lee", "Ann"]),
        (["1. Your first name *", "2. Family name (in English letters)"], ["Ann", "Lee"]),
        (["Name (first)", "Name (last)"], ["Ann", "Lee"]),
        (["First name", "Last initial"], ["Ann", "Lee"]),
        (["First name", "Full name"], ["Ann", "Ann Lee"]),
        (["Name", "Surname"], ["Ann Lee", "Lee"]),
        (["Teacher's name", "Student's name"], ["Mr Fox", "Ann Lee"]),
        (["Nombre", "Apellidos"], ["Ann", "Lee"]),
        (["Name", "Vorname"], ["Lee", "Ann"]),
    ],
)
def test_most_complete_name_is_used(headers, cells):
    assert load_students({"class.csv": build_csv(add_essays(headers, cells))}) == ["Ann Lee"]


@pytest.mark.parametrize("name_columns", ["Left + Right", "left, 2", ["Left", "Right"]])
def test_name_columns_can_be_combined(name_columns):
    content = build_csv(add_essays(["Left", "Right"], ["Ann", "Lee"], ["Ann", "Fox"], ["Ann", "Lee"]))
    assert load_students({"class.csv": content}, name_columns=name_columns) == [
        "Ann Lee",
        "Ann Fox",
        "Ann Lee",
    ]


@pytest.mark.parametrize(
    ("headers", "rows", "expected"),
    [
        (["Name"], ["Ann Lee", "ann  LEE"], ["Ann Lee", "Ann Lee"]),
        (["Name"], ["", "n/a", "Anonymous"], ["Unnamed 1", "Unnamed 2", "Unnamed 3"]),
        (["Name"], ["Unnamed 1", ""], ["Unnamed 1", "Unnamed 1 (2)"]),
        (["Name", "Student ID"], ["Ann|1", "Ann|2", "Bo|3", "BO|3"], ["Ann (1)", "Ann (2)", "Bo", "Bo"]),
        (
            ["Name", "Section"],
            ["Ann|7C", "Ann|7D", "Ann|7c", "Ann|"],
            ["Ann (7C)", "Ann (7D)", "Ann (7C)", "Ann"],
        ),
        (["Name", "House"], ["Ann|Red", "Ann|Blue", "Bo|Red"], ["Ann (Red)", "Ann (Blue)", "Bo"]),
        (["Name", "Topic", "Score"], ["Ann|Pets|7", "Ann|Food|9"], ["Ann", "Ann"]),
        (["Name", "Tema"], [f"{n}|{topic}" for topic in ("Pets", "Food") for n in "ABC"], [*"ABCABC"]),
        (
            ["Name", "Email"],
            ["Ann|a@x.org", "LEE, Ann|A@x.org", "A. Lee|a@x.org", "|a@x.org"],
            ["LEE, Ann"] * 4,
        ),
        (["Name", "Email"], ["Alex|a@x.org", "Alexander Pérez|a@x.org"], ["Alexander Pérez"] * 2),
        (
            ["Name", "Email"],
            ["Daniel Lee|a@x.org", "Daniela Lee|a@x.org", "Lee|a@x.org"],
            ["Daniel Lee", "Daniela Lee", "Lee"],
        ),
        (["Name", "Email"], ["Ann|a@x.org", "Ann|"], ["Ann (a@x.org)", "Ann"]),
        (["Name", "Email"], ["Ann Lee|a@x.org", "Ann Lee|"], ["Ann Lee", "Ann Lee"]),
        (["Name", "Email"], ["Ann|anonymous", "Bo|anonymous"], ["Ann", "Bo"]),
        (["Name", "Email"], [f"{name}|t@x.org" for name in "ABCDEFGHIA"], [*"ABCDEFGHIA"]),
        (["Student ID", "Email"], ["7001|a@x.org", "7001|b@x.org", "|b@x.org"], ["7001"] * 3),
        (["Student number", "Class"], ["1|7C", "1|7D"], ["1 (7C)", "1 (7D)"]),
    ],
)
def test_rows_are_merged_only_if_identity_is_unambiguous(headers, rows, expected):
    content = build_csv(add_essays(headers, *(row.split("|") for row in rows)))
    assert load_students({"class.csv": content}) == expected


@pytest.mark.parametrize(
    ("rosters", "student_count"),
    [
        ({"7C": "ABC", "7D": "AXY"}, 6),
        ({"Pets": "ABC", "Food": "ABCD"}, 4),
        ({"Week 1": "A", "Week 2": "A"}, 1),
        ({"7C week 1": "A", "7D week 2": "A"}, 2),
        ({"7C pets": "ABC", "7C food": "ABC", "7D pets": "AXY", "7D food": "AXY"}, 6),
    ],
)
def test_namesakes_in_different_sheets_are_merged_only_within_a_class(rosters, student_count):
    sheets = {
        title: [["Name", "Essay"], *([name, f"{SECOND} {name} {title}"] for name in names)]
        for title, names in rosters.items()
    }
    assert len(set(load_students({"essays.xlsx": build_xlsx(sheets)}))) == student_count


def test_ambiguous_names_yield_a_warning_whose_remedy_works():
    files = {
        "class.csv": build_csv(add_essays(["Name", "Tema"], ["Ann", "Pets"], ["Ann", "Food"], ["", "Pets"]))
    }
    unnamed_warning, namesake_warning = load_files(files)[1].warnings
    assert "1 of 3 rows name no learner" in unnamed_warning
    assert "kept apart: Ann;" in namesake_warning
    assert "NAME_OPTION" in namesake_warning
    assert load_students(files, name_columns="Name") == ["Ann", "Ann", "Unnamed 1"]


@pytest.mark.parametrize("essay_header", ["Essay", "How do you travel?"])
def test_repeated_submission_is_counted_once_with_its_first_date(essay_header):
    rows = [["Name", "Date", essay_header], ["Ann", "2026-05-02", SECOND], ["ann", "2026-05-01", SECOND]]
    essays, loader = load_files({"class.csv": build_csv(rows)})
    assert essays == [("Ann", date(2026, 5, 1), SECOND)]
    assert loader.warnings == ["class.csv: Ann handed in the same essay 2 times, so it is counted once"]


def test_copy_of_a_file_is_dropped_only_if_its_text_is_the_same():
    files = {"Ann (1).txt": SECOND, "Ann (2).txt": FIRST, "Ann.txt": SECOND, "Copy of Ann.md": SECOND}
    essays, _ = load_files({name: text.encode() for name, text in files.items()})
    assert essays == [("Ann", None, SECOND), ("Ann (2)", None, FIRST)]


def test_revised_and_copied_essays_are_kept_with_a_warning():
    texts = [("Ann", SECOND), ("Ann", SECOND.replace("go", "goes")), ("Bo", SECOND)]
    essays, loader = load_files(
        {"class.csv": build_csv([ROWS[0], *([n, "2026-05-01", t] for n, t in texts)])}
    )
    assert len(essays) == 3
    assert loader.warnings[0].startswith("Ann, Bo handed in the same text")
    assert loader.warnings[1].startswith("Ann handed in nearly the same essay")


def test_two_prose_columns_require_essay_column():
    files = {"class.csv": build_csv([["Name", "Holidays", "School"], ["A", FIRST, SECOND]])}
    with pytest.raises(AltransError, match=r"which of 'Holidays', 'School'.*ESSAY_OPTION"):
        load_files(files)
    assert load_files(files, essay_column="school")[0] == [("A", None, SECOND)]


@pytest.mark.parametrize(
    "other_header", ["Date due", "Deadline", "Date of birth", "Date marked", "Assigned date"]
)
@pytest.mark.parametrize("header", ["Date", "Submitted on", "Date handed in", "Timestamp"])
def test_submission_date_is_used_and_named(header, other_header):
    content = build_csv(add_essays(["Name", other_header, header], ["Ann", "2026-12-24", "2026-05-01"]))
    [(_, day, _)], loader = load_files({"class.csv": content})
    assert day == date(2026, 5, 1)
    assert loader.notes == [f"class.csv: essays from 'Essay'; learners from 'Name'; dates from '{header}'"]


def test_due_date_is_used_only_on_request():
    files = {"class.csv": build_csv(add_essays(["Name", "Due date"], ["Ann", "2026-12-24"]))}
    [(_, day, _)], loader = load_files(files)
    assert day is None
    assert "to use 'Due date', set DATE_OPTION" in loader.notes[0]
    assert load_files(files, date_column="Due date")[0][0][1] == date(2026, 12, 24)


@pytest.mark.parametrize(
    ("texts", "order", "expected"),
    [
        (["01/02/2026", "25/02/2026"], None, date(2026, 2, 1)),
        (["1/2/26 9:15 PM", "2/25/26 8:00 AM"], None, date(2026, 1, 2)),
        (["01.02.2026"], "dmy", date(2026, 2, 1)),
        (["2026/02/01 10:15:00 AM GMT+1"], "dmy", date(2026, 2, 1)),
        (["2026/02/01 10:15:00 a. m. GMT+1"], None, date(2026, 2, 1)),
        (["1 Feb 2026"], None, date(2026, 2, 1)),
        (["46054.5"], None, date(2026, 2, 1)),
        (["3", "Week 3", "1 Feb"], None, None),
    ],
)
def test_parse_dates(texts, order, expected):
    assert parse_dates(texts, order).get(texts[0]) == expected


def test_ambiguous_date_order_is_not_guessed():
    essays, loader = load_files({"class.csv": build_csv([ROWS[0], ROWS[2]])})
    assert essays == [("Student 2", None, SECOND)]
    [warning] = loader.warnings
    assert "01/04/2026" in warning
    assert "ORDER_OPTION" in warning
