"""`altrans report`."""

import logging
import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from altrans.console import NOTICE
from altrans.errors import AltransError

logger = logging.getLogger(__name__)

_COLUMN_HELP = "A header or a column number. Detected by default."


def generate_report(
    input_path: Annotated[
        Path, typer.Argument(metavar="ESSAYS", help="A directory of essays, or a CSV or .xlsx file.")
    ],
    output_path: Annotated[Path, typer.Option("--out", metavar="DIR", help="The output directory.")],
    hints: Annotated[
        bool, typer.Option("--hints", help="Mark students' errors without the corrections.")
    ] = False,
    excluded_kinds: Annotated[
        list[str] | None,
        typer.Option("--skip", metavar="KIND", help="Exclude an error kind, such as punctuation."),
    ] = None,
    essay_column: Annotated[
        str | None, typer.Option("--essay-column", metavar="HEADER", help=_COLUMN_HELP)
    ] = None,
    name_columns: Annotated[
        list[str] | None,
        typer.Option("--name-column", metavar="HEADER", help=f"{_COLUMN_HELP} Repeat it to combine columns."),
    ] = None,
    date_column: Annotated[
        str | None, typer.Option("--date-column", metavar="HEADER", help=_COLUMN_HELP)
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None,
        typer.Option("--dates", help="Whether 01/02/2026 is day-first or month-first."),
    ] = None,
    name_source: Annotated[
        Literal["file", "folder"] | None,
        typer.Option("--names", help="For essays in subdirectories: which holds the student's name."),
    ] = None,
    policy: Annotated[
        str | None, typer.Option("--policy", help="A policy or run. By default, the shipped policy.")
    ] = None,
) -> None:
    """Report a class's most frequent errors, with recommendations and exercises for each student."""
    from altrans.api import load
    from altrans.classroom.report.analysis import analyze_submission
    from altrans.classroom.report.findings import Findings, OptionLabels, ParseOptions, ReportOptions
    from altrans.classroom.report.output_directory import HTML_FILE, OutputDirectory
    from altrans.classroom.report.submission_loader import SubmissionLoader
    from altrans.classroom.report.summary import ClassReport
    from altrans.settings import validate_settings

    options = validate_settings(ReportOptions, {"hints": hints, "skip": excluded_kinds or ()})
    loader = SubmissionLoader(
        ParseOptions(
            essay_column=essay_column,
            name_columns=tuple(name_columns or ()),
            date_column=date_column,
            date_order=date_order,
            name_source=name_source,
        ),
        OptionLabels("--essay-column", "--name-column", "--date-column", "--dates dmy or --dates mdy"),
    )
    files = _find_input_files(input_path)
    submissions = loader.load_submissions(files)
    for note in loader.notes:
        logger.log(NOTICE, note)
    for warning in loader.warnings:
        logger.warning(warning)
    output_directory = OutputDirectory(output_path)
    output_directory.check_writable(submission.student for submission in submissions)  # Before inference.
    checker = load(policy)
    essays = [analyze_submission(submission, checker) for submission in submissions]
    findings = Findings(policy=checker.version, essays=essays, warnings=loader.warnings, notes=loader.notes)
    report = ClassReport(findings, options)
    output_directory.write_report(report, [path for _, path in files if path.is_file()])
    logger.info(f"{output_path / HTML_FILE}: essays: {len(essays)}; learners: {len(report.students)}")


def _find_input_files(input_path: Path) -> list[tuple[str, Path]]:
    """Each file with its display name, excluding system files and earlier reports inside `input_path`."""
    from altrans.classroom.report.output_directory import HTML_FILE, OutputDirectory
    from altrans.classroom.report.submission_loader import is_system_file

    if not input_path.exists():
        raise AltransError(f"{input_path}: no such file or directory")
    paths = {input_path.name: input_path}
    if input_path.is_dir():
        directories = [path.parent for path in input_path.rglob(HTML_FILE)]
        generated = {d / name for d in directories for name in OutputDirectory(d).find_generated_files()}
        files = (
            path for path in sorted(input_path.rglob("*")) if not path.is_dir() and path not in generated
        )
        paths = {path.relative_to(input_path).as_posix(): path for path in files}
    return [
        (os.fsencode(name).decode(errors="replace"), p)
        for name, p in paths.items()
        if not is_system_file(name)
    ]
