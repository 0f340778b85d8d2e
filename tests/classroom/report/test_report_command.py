import csv
import io
import os
import stat

import pytest
from checker.fake_checker import FakeChecker
from class_files import build_csv
from typer.testing import CliRunner

from altrans import api
from altrans.cli import app
from altrans.errors import AltransError

STUDENT_PAGE = "learner-pages/002-Bo.html"
OUTPUT_FILES = ["report.html", "report.csv", "report.xlsx", STUDENT_PAGE]


@pytest.fixture
def essay_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(api, "load", lambda _: FakeChecker())
    (directory := tmp_path / "essays").mkdir()
    (directory / "Ann.txt").write_text("He go home with teh dog.")
    (directory / "Bo.md").write_text("# Home\n\nShe likes *teh* cat.")
    previous_umask = os.umask(0o022)
    yield directory
    os.umask(previous_umask)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "output"


def run_report(input_path, output_directory, *arguments):
    command = ["report", str(input_path), "--out", str(output_directory), *arguments]
    return CliRunner().invoke(app, command, catch_exceptions=False)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_csv_column(directory, column):
    return [
        row[column] for row in csv.DictReader(io.StringIO((directory / "report.csv").read_text("utf-8-sig")))
    ]


def test_report_inside_the_essay_directory_is_not_read_as_input(essay_directory):
    (essay_directory / "scan.pdf").write_bytes(b"%PDF")
    for directory in essay_directory / "earlier", essay_directory, essay_directory:
        result = run_report(essay_directory, directory, "--skip", "agreement")
        assert "essays: 2; learners: 2" in result.stdout
        assert result.stderr.count("warning") == 1
    assert "scan.pdf: cannot read" in (essay_directory / "report.html").read_text("utf-8")
    assert read_csv_column(essay_directory, "Learner") == ["Ann", "Bo"]
    assert read_csv_column(essay_directory, "Edits") == ["1", "1"]
    student_page = (essay_directory / STUDENT_PAGE).read_text("utf-8")
    assert "She likes" in student_page
    assert "dog" not in student_page


def test_name_column_is_repeatable_and_the_columns_are_reported(essay_directory, output_directory):
    path = essay_directory / "class.csv"
    path.write_bytes(build_csv([["Left", "Right", "Essay"], ["Ann", "Lee", "He go home."]]))
    result = run_report(path, output_directory, "--name-column", "Left", "--name-column", "Right")
    assert read_csv_column(output_directory, "Learner") == ["Ann Lee"]
    assert "learners from 'Left' + 'Right'" in result.stderr


@pytest.mark.parametrize("has_manifest", [True, False])
def test_rerun_deletes_only_its_own_stale_pages(essay_directory, output_directory, has_manifest):
    run_report(essay_directory, output_directory)
    if not has_manifest:  # The output of release 0.1.
        (output_directory / ".altrans-report.json").unlink()
        (output_directory / "report.xlsx").unlink()
    for name in "notes.txt", "009-notes.html":
        (output_directory / "learner-pages" / name).write_text("user data")
    (essay_directory / "Ann.txt").unlink()
    run_report(essay_directory, output_directory)
    assert read_csv_column(output_directory, "Learner") == ["Bo"]
    names = sorted(path.name for path in (output_directory / "learner-pages").iterdir())
    assert names == ["001-Bo.html", "009-notes.html", "notes.txt"]


@pytest.mark.parametrize("name", OUTPUT_FILES)
@pytest.mark.parametrize("has_earlier_report", [True, False])
def test_user_created_or_modified_file_is_not_overwritten(
    essay_directory, output_directory, name, has_earlier_report
):
    if has_earlier_report:
        run_report(essay_directory, output_directory)
    (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
    with (output_directory / name).open("ab") as file:
        file.write(b"user data")
    expected_files = read_files(output_directory)
    with pytest.raises(AltransError, match=f"{name} would be overwritten"):
        run_report(essay_directory, output_directory, "--hints")
    assert read_files(output_directory) == expected_files


def test_csv_modified_after_a_release_0_1_report_is_not_overwritten(essay_directory, output_directory):
    run_report(essay_directory, output_directory)
    (output_directory / ".altrans-report.json").unlink()
    modified_time = (output_directory / "report.csv").stat().st_mtime + 60
    os.utime(output_directory / "report.csv", (modified_time, modified_time))
    with pytest.raises(AltransError, match=r"report\.csv would be overwritten"):
        run_report(essay_directory, output_directory)


@pytest.mark.parametrize(("private_name", "mode"), [("Ann.txt", 0o600), (".", 0o700)])
def test_report_is_no_more_readable_than_its_essays(essay_directory, output_directory, private_name, mode):
    run_report(essay_directory, output_directory)
    assert stat.S_IMODE((output_directory / "report.html").stat().st_mode) == 0o644
    (essay_directory / private_name).chmod(mode)
    run_report(essay_directory, output_directory)
    assert {stat.S_IMODE(path.stat().st_mode) for path in output_directory.rglob("*")} == {0o600, 0o700}
