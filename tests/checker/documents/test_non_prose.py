import pytest
from checker.fake_checker import FakeChecker

from altrans.checker.documents import correct_document, read_document
from altrans.errors import AltransError


def revise_text(text, name):
    document = read_document(text.encode(), name)
    return document.revised(correct_document(FakeChecker(), document).edits).decode()


@pytest.mark.parametrize(
    "name", ["a.CSV", "a.tsv", "a.json", "a.jsonl", "a.yml", "a.py", "a.html", "Makefile"]
)
def test_source_code_and_data_are_not_rewritten(name):
    with pytest.raises(AltransError, match=f"{name}: it is source code or data"):
        revise_text("He go home.", name)


@pytest.mark.parametrize("name", ["", "-", "a.txt", "a.rst", "a.tex", "a.draft", "a.1", "COMMIT_EDITMSG"])
def test_other_names_are_plain_text(name):
    assert revise_text("He go home.", name) == "He goes home."


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "teh\n"),
        ("requirements/dev.txt", "-r base.txt\nteh [go]\ngo\n"),
        ("packages.txt", "# For teh tests\nteh >= 1.2, < 2\ngo ; python_version < '3.13'\nteh  # go\n"),
        ("stopwords.txt", "\ufeffteh\r\ngo\r\nvery\r\n"),
        ("CMakeLists.txt", "add_library( teh go )\n"),
        ("export.txt", 'id,student comment\n1,However it rains\n2,"Yes, he go"\n'),
        ("export.txt", "id;comment\n1;He go, I think\n"),
        ("rows.txt", '{"draft": "He go home."}\n{"draft": "However it rains."}\n'),
    ],
)
def test_data_in_a_txt_file_gets_no_edits(name, text):
    assert revise_text(text, name) == text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "teh"),
        ("requirements.txt", "The app must open teh file.\nIt must be fast.\n"),
        ("a.txt", "Dear Sam,\nWe saw teh sea,\n"),
        ("a.txt", "Yes,we saw teh sea.\nNo,we did not swim.\n"),
        ("a.txt", "Title\nWe saw teh sea.\n"),
    ],
)
def test_prose_that_resembles_data_is_corrected(name, text):
    assert revise_text(text, name) == text.replace("teh", "the")
