import json
import subprocess
import sys
from pathlib import Path

import pytest
from checker.fake_checker import FakeChecker
from typer.testing import CliRunner

from altrans.checker.formatters import format_diff
from altrans.cli import app
from altrans.errors import AltransError

DRAFT = "\ufeffFine 🙂.\r\nHe go home.\r\n".encode()
CORRECTED = DRAFT.replace(b"go", b"goes")


@pytest.fixture(autouse=True)
def checker(monkeypatch, tmp_path):
    checker = FakeChecker()
    monkeypatch.setattr("altrans.api.load", lambda policy: checker)
    monkeypatch.chdir(tmp_path)
    Path("essay.txt").write_bytes(DRAFT)
    return checker


def run_correct(*arguments, **options):
    return CliRunner().invoke(app, ["correct", *arguments], catch_exceptions=False, **options)


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def test_default_prints_the_text_and_leaves_the_file():
    assert run_correct("essay.txt").stdout_bytes == CORRECTED
    assert run_correct(input=DRAFT).stdout_bytes == CORRECTED
    assert Path("essay.txt").read_bytes() == DRAFT


def test_stdin_name_selects_the_format():
    result = run_correct("--stdin-name", "a.md", input="He go.\n\n    He go.\n")
    assert result.stdout == "He goes.\n\n    He go.\n"


def test_json_offsets_index_the_original():
    [edit] = json.loads(run_correct("essay.txt", "--format", "json").stdout)["edits"]
    assert DRAFT.decode()[edit["start"] : edit["end"]] == edit["original"] == "go"
    assert edit.items() >= {"line": 2, "column": 4, "kind": "agreement", "confidence": 0.75}.items()


def test_check_prints_a_diff_and_sets_the_exit_status():
    result = run_correct("essay.txt", "--check")
    assert result.exit_code == 1
    assert result.stdout.startswith("essay.txt:2: He [-go-]{+goes+} home.\n  The verb must agree")
    assert run_correct("--check", input=CORRECTED).exit_code == 0
    assert run_correct("essay.txt").exit_code == 0


def test_diff_can_be_colored(checker):
    [result] = checker.correct(["He go."])
    assert "\x1b[31m[-go-]\x1b[0m\x1b[32m{+goes+}\x1b[0m" in format_diff("a", "He go.", result, color=True)


def test_write_follows_a_named_link_and_keeps_the_mode():
    essay, link = Path("essay.txt"), Path("link.txt")
    essay.chmod(0o640)
    link.symlink_to(essay)
    assert run_correct("link.txt", "--write").exit_code == 0
    assert essay.read_bytes() == CORRECTED
    assert essay.stat().st_mode & 0o777 == 0o640
    assert link.is_symlink()
    assert sorted(Path().iterdir()) == [essay, link]


def test_write_does_not_touch_a_file_without_edits():
    write_files({"essay.txt": CORRECTED})
    inode = Path("essay.txt").stat().st_ino
    assert run_correct("essay.txt", "--write").exit_code == 0
    assert Path("essay.txt").stat().st_ino == inode


def test_write_keeps_a_concurrent_save(checker, monkeypatch):
    saved, predict_texts = DRAFT.replace(b"Fine", b"Good"), checker.decoder.predict_texts

    def save_and_predict(*arguments):
        Path("essay.txt").write_bytes(saved)
        return predict_texts(*arguments)

    monkeypatch.setattr(checker.decoder, "predict_texts", save_and_predict)
    result = run_correct("essay.txt", "--write")
    assert result.exit_code == 2
    assert "essay.txt changed after it was read" in result.stderr
    assert Path("essay.txt").read_bytes() == saved


def test_directory_write_modifies_only_its_own_documents():
    untouched = [
        "essay.txt",
        "other/a.txt",
        "class/venv/a.txt",
        "class/node_modules/a.md",
        "class/.hidden/a.txt",
    ]
    write_files(dict.fromkeys([*untouched, "class/a.txt", "class/venv/pyvenv.cfg"], DRAFT))
    Path("class/outside.txt").symlink_to("../essay.txt")
    Path("class/hidden.txt").symlink_to(".hidden/a.txt")
    Path("class/other").symlink_to("../other")
    result = run_correct("class", "--write")
    assert result.exit_code == 0
    assert "outside.txt: skipped" in result.stderr
    assert Path("class/a.txt").read_bytes() == CORRECTED
    assert [name for name in untouched if Path(name).read_bytes() != DRAFT] == []


def test_invalid_files_are_reported_and_the_others_are_corrected():
    write_files({"class/a.txt": b"ok\ncaf\xe9", "class/b.docx": b"text"})
    write_files(dict.fromkeys(["class/term/c.md", "class/.git/d.txt", "class/e.py"], DRAFT))
    Path("loop.txt").symlink_to("loop.txt")
    result = run_correct("class", "missing.txt", "loop.txt", "--out", "done", "--check")
    assert result.exit_code == 2
    assert "a.txt:2: is not UTF-8" in result.stderr
    assert "b.docx: it is damaged" in result.stderr
    assert "missing.txt: No such file" in result.stderr
    assert "loop.txt: Too many levels" in result.stderr
    assert list(Path("done").rglob("*.*")) == [Path("done/term/c.md")]
    assert Path("done/term/c.md").read_bytes() == CORRECTED


def test_trailing_slash_names_a_directory_even_for_one_file():
    Path("essay.txt").chmod(0o600)
    run_correct("essay.txt", "--out", "done/")
    assert Path("done/essay.txt").read_bytes() == CORRECTED
    assert Path("done/essay.txt").stat().st_mode & 0o777 == 0o600


def test_out_replaces_nothing_without_force():
    write_files({"first.txt": DRAFT, "done/essay.txt": b"mine"})
    arguments = ("first.txt", "essay.txt", "--out", "done")
    with pytest.raises(AltransError, match=r"done/essay\.txt, which already exists; add --force"):
        run_correct(*arguments)
    assert Path("done/essay.txt").read_bytes() == b"mine"
    assert not Path("done/first.txt").exists()
    assert run_correct(*arguments, "--force").exit_code == 0
    assert Path("done/essay.txt").read_bytes() == CORRECTED


@pytest.mark.parametrize("options", [("--write",), ("--out", "new.txt"), ()])
def test_table_is_checked_but_never_rewritten(options):
    table = b"name,comment\nAda,However it rains\n"
    write_files({"table.csv": table})
    result = run_correct("table.csv", *options)
    assert result.exit_code == 2
    assert "table.csv: it is source code or data" in result.stderr
    assert result.stdout == ""
    assert Path("table.csv").read_bytes() == table
    assert not Path("new.txt").exists()
    assert "However{+,+}" in run_correct("table.csv", "--check").stdout


def test_data_in_a_txt_file_is_unchanged_with_a_warning():
    write_files({"requirements.txt": b"go\nteh>=2\n"})
    result = run_correct(".", "--write")
    assert result.exit_code == 0
    assert "warning: requirements.txt: it holds a list" in result.stderr
    assert Path("requirements.txt").read_bytes() == b"go\nteh>=2\n"


def test_dictionary_is_read_from_a_file():
    Path("words").write_text("\ufeffgo\r\n# teh\r\n")
    assert run_correct("--words", "words", input="He go to teh sea.").stdout == "He go to the sea."


@pytest.mark.parametrize(
    "arguments",
    [
        ("--write",),
        ("essay.txt", "--write", "--out", "b"),
        ("essay.txt", "--out", "."),
        ("a/x", "b/x", "--out", "c"),
        ("essay.txt", "--out", "essay.docx"),
        ("essay.docx", "--out", "essay.txt"),
        ("--words", "essay.txt", "--out", "essay.txt"),
    ],
)
def test_conflicting_destinations_are_refused_even_with_force(arguments):
    with pytest.raises(AltransError, match="--out"):
        run_correct(*arguments, "--force")
    assert Path("essay.txt").read_bytes() == DRAFT


def test_plain_text_imports_no_heavy_library():
    export = Path(__file__).parents[1] / "fixtures" / "released" / "export"
    command = [sys.executable, "-X", "importtime", "-m", "altrans", "correct", "--policy", export]
    process = subprocess.run(command, input="He go home.", capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.stdout == "He goes home."
    assert "onnxruntime" in modules
    assert modules.isdisjoint({"torch", "ray", "transformers", "spacy", "lemminflect", "lxml", "markdown_it"})
