import openpyxl
import pytest

from altrans.data.readers.tables.rows import read_tables
from altrans.errors import AltransError


def read_rows(text, name="a.csv"):
    [table] = read_tables(name, text.encode())
    return list(table.rows)


@pytest.mark.parametrize("header", ["Nombre", "Ονοματεπώνυμο"])
def test_header_is_detected_in_another_language(header):
    question = "Γράψε λίγα λόγια για τις διακοπές σου."
    rows = read_rows(f"Ώρα;{header};{question}\n2026-09-07 10:00;Ann;I go.\n2026-09-08 9:00;Bo;It rain.\n")
    assert [row[header] for _, row in rows] == ["Ann", "Bo"]


def test_table_without_a_header_is_keyed_by_index():
    assert read_rows("2026-09-07,I go home.\n\n2026-09-08,It rain.\n") == [
        (1, {"1": "2026-09-07", "2": "I go home."}),
        (3, {"1": "2026-09-08", "2": "It rain."}),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Name,Mark\nZoe,6\nStudent 2,7\n",
        "Ad,Zaman,Tatilini anlat.\nZoe,25/03/2026,I go.\nPupil,01/04/2026,Hi.\n",
    ],
)
def test_student_pseudonym_is_not_a_header(text):
    assert [line for line, _ in read_rows(text)] == [2, 3]


def test_title_row_is_not_the_header():
    assert read_rows("Teacher name,Lee\nNo,Essay\n1,I go.\n") == [(3, {"No": "1", "Essay": "I go."})]


def test_class_labels_do_not_make_a_row_the_header():
    rows = read_rows("sentence,by,label\nHe goes.,native,correct\nHe go.,learner,incorrect\n")
    assert [row["sentence"] for _, row in rows] == ["He goes.", "He go."]


def test_quotation_marks_in_unquoted_tsv_are_text():
    assert read_rows('"Go," he say.\t"Go," he says.\n', "a.tsv") == [
        (1, {"1": '"Go," he say.', "2": '"Go," he says.'})
    ]


def test_workbook_gives_visible_sheets_with_row_numbers(tmp_path, read_source, read_texts):
    book = openpyxl.Workbook()
    for row in (["Homework"], [], ["No.", "Draft", "Correction"], [1, 'He say\n"go".', 'He says "go".']):
        book.active.append(row)
    book.active.append([2, "It rain."])
    book.create_sheet("Empty")
    book.create_sheet("Marks").append(["Ann", 7])
    book["Marks"].sheet_state = "hidden"
    book.save(path := tmp_path / "a.xlsx")
    assert read_texts(tmp_path) == [('He say "go".', 'He says "go".'), ("It rain.",)]
    assert read_source(tmp_path)[1].origin == f"{path}, Sheet:5"


def test_other_encoding_is_rejected_with_its_line(write_file, read_source):
    path = write_file("a.csv", ("text\n" + "A tea.\n" * 9000 + "A café.\n").encode("cp1252"))
    with pytest.raises(AltransError, match=r"a\.csv:9002: is not UTF-8"):
        read_source(path)
