"""Loading of essays, with their students and dates, from files. An unusable input yields a warning."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rapidfuzz import fuzz

from altrans.checker.checker import MAX_CHARACTERS
from altrans.checker.documents.files import MAX_FILE_BYTES, read_document
from altrans.checker.documents.segments import Document, TextDocument
from altrans.classroom.report.column_detection import EssayTable
from altrans.classroom.report.dates import AmbiguousDateError, parse_dates
from altrans.classroom.report.findings import OptionLabels, ParseOptions
from altrans.classroom.report.identity import Identity, resolve_students
from altrans.classroom.report.prose import count_words
from altrans.data.readers.tables.rows import read_tables
from altrans.errors import AltransError
from altrans.files import decode_text

_TEXT_SUFFIXES = (".txt", ".md", ".markdown")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_SYSTEM_FILE = re.compile(r"\..*|~\$.*|__MACOSX|Thumbs\.db|desktop\.ini")
_DATE_IN_PATH = re.compile(r"(?<!\d)(?:\d{4}[-_.]\d\d?[-_.]\d\d?|\d\d?[-_.]\d\d?[-_.]\d{4})(?!\d)")
_COPY_MARKER = re.compile(r"(?i)\bcopy of |(?: ?\(\d+\)|[ -]+copy(?: \d+)?)+$")
_FRONT_MATTER = re.compile(r"\A---\n[\w-]+:.*?\n---\n", re.DOTALL)
_MIN_RESUBMISSION_SIMILARITY = 90


class Submission(NamedTuple):
    student: str
    date: date | None
    file: str
    document: Document


class _RawSubmission(NamedTuple):
    identity: Identity
    date: str
    file: str
    document: Document


def is_system_file(name: str) -> bool:
    return any(map(_SYSTEM_FILE.fullmatch, PurePosixPath(name).parts))


class SubmissionLoader:
    """Teachers read `warnings` and `notes` in the report, so they are in plain English."""

    def __init__(
        self, options: ParseOptions, labels: OptionLabels, max_characters: int = MAX_CHARACTERS
    ) -> None:
        self._options, self._labels, self._max_characters = options, labels, max_characters
        self.warnings: list[str] = []
        self.notes: list[str] = []

    def load_submissions(self, files: Iterable[tuple[str, Path | bytes]]) -> list[Submission]:
        """`files` are pairs of a relative path and its content. Raises `AltransError` if none holds an essay."""
        raw_submissions: list[_RawSubmission] = []
        for file, content in files:
            try:
                raw_submissions += [] if is_system_file(file) else self._read_file(file, content)
            except AltransError as error:
                self.warnings.append(str(error))
        dates = self._parse_dates([raw.date for raw in raw_submissions if raw.date])
        submissions = [
            Submission(student, dates.get(raw.date), raw.file, raw.document)
            for student, raw in zip(self._resolve_students(raw_submissions), raw_submissions, strict=True)
        ]
        submissions = self._drop_duplicates(list(filter(self._check_length, submissions)))
        if not submissions:
            raise AltransError("; ".join(["there are no essays to report on", *self.warnings[:5]]))
        self._warn_of_similar_essays(submissions)
        self.warnings = list(dict.fromkeys(self.warnings))
        return submissions

    def _read_file(self, file: str, source: Path | bytes) -> Iterator[_RawSubmission]:
        suffix = PurePosixPath(file).suffix.lower()
        if suffix not in (*_TABLE_SUFFIXES, *_TEXT_SUFFIXES, ".docx"):
            raise AltransError(
                f"{file}: cannot read this kind of file; save it as .docx, .txt, .xlsx or .csv"
            )
        content = source if isinstance(source, bytes) else _read_bytes(file, source)
        if suffix in _TABLE_SUFFIXES:
            yield from self._read_tables(file, content)
            return
        if suffix in _TEXT_SUFFIXES:
            content = _FRONT_MATTER.sub("", _normalize_newlines(decode_text(content, file))).encode()
        document = read_document(content, file, body_only=True)
        if document.warning:
            self.warnings.append(f"{file}: {document.warning}")
        yield _RawSubmission(*self._parse_path(file), file, document)

    def _read_tables(self, file: str, content: bytes) -> Iterator[_RawSubmission]:
        options = self._options
        specs = [options.essay_column, options.date_column, *options.name_columns]
        expected_headers = [
            part.strip() for spec in specs if spec for part in (spec, *re.split("[+,]", spec))
        ]
        for table in read_tables(file, content, expected_headers):
            try:
                essay_table = EssayTable(table.name, [row for _, row in table.rows], options, self._labels)
            except AltransError as error:
                self.warnings.append(str(error))
                continue
            self.notes.append(essay_table.describe_columns())
            rows = list(essay_table.iter_rows())
            if count := sum(not (i.name or i.identifier) for i, _, _ in rows):
                self.warnings.append(
                    f"{table.name}: {count} of {len(rows)} rows name no learner, so each has a page of its own; "
                    f"if the names are there, set {self._labels.name_column}"
                )
            for identity, date_text, text in rows:
                yield _RawSubmission(identity, date_text, table.name, TextDocument(_normalize_newlines(text)))

    def _parse_path(self, file: str) -> tuple[Identity, str]:
        """By default the name is the whole path without dates: a wrong guess would merge two students."""
        path = PurePosixPath(file).with_suffix("")
        parts = [
            " ".join(_DATE_IN_PATH.sub(" ", p).replace("_", " ").split()).strip(" -.") for p in path.parts
        ]
        name_parts = {"file": parts[-1:], "folder": parts[:1], None: parts}[self._options.name_source]
        date_text = re.sub("[_.]", "-", "".join(_DATE_IN_PATH.findall(str(path))[-1:]))
        return Identity(" / ".join(filter(None, name_parts)), row_key=file), date_text

    def _resolve_students(self, raw_submissions: Sequence[_RawSubmission]) -> list[str]:
        # "Ann (1).docx" takes the name of "Ann.docx" only if their text is the same.
        originals = {(raw.identity.name, raw.document.source) for raw in raw_submissions}
        identities = []
        for identity, _, _, document in raw_submissions:
            name = _COPY_MARKER.sub("", identity.name)
            identities.append(
                replace(identity, name=name) if (name, document.source) in originals else identity
            )
        students, ambiguous_names = resolve_students(identities)
        if ambiguous_names:
            self.warnings.append(
                "each of these names may belong to more than one learner, so its essays are kept apart: "
                f"{', '.join(ambiguous_names)}; to join them, give their rows the same class and ID, "
                f"and set {self._labels.name_column}"
            )
        return students

    def _parse_dates(self, texts: list[str]) -> dict[str, date]:
        try:
            dates = parse_dates(texts, self._options.date_order)
        except AmbiguousDateError as error:
            self.warnings.append(f"{error}, so no dates are used; set {self._labels.date_order}")
            return {}
        unparsed = dict.fromkeys(text for text in texts if text not in dates)
        self.warnings += [
            f"'{text[:40]}' is not a full date, so its essays count as undated" for text in unparsed
        ]
        return dates

    def _check_length(self, submission: Submission) -> bool:
        if len(submission.document.source) > self._max_characters:
            reason = f"is over the limit of {self._max_characters:,} characters"
        elif not count_words(submission.document.source):
            reason = "is empty"
        else:
            return True
        self.warnings.append(f"{submission.file}: the essay by {submission.student} {reason}")
        return False

    def _drop_duplicates(self, submissions: Sequence[Submission]) -> list[Submission]:
        """Of a student's identical essays, keep the earliest."""
        copies_by_key = defaultdict(list)
        for submission in submissions:
            copies_by_key[submission.student, *submission.document.source.split()].append(submission)
        for first, *others in copies_by_key.values():
            if others:
                self.warnings.append(
                    f"{others[-1].file}: {first.student} handed in the same essay {len(others) + 1} times, "
                    "so it is counted once"
                )
        return [min(copies, key=lambda copy: copy.date or date.max) for copies in copies_by_key.values()]

    def _warn_of_similar_essays(self, submissions: Sequence[Submission]) -> None:
        students_by_text, texts_by_day = defaultdict(list), defaultdict(list)
        for student, day, _, document in submissions:
            students_by_text[*document.source.split()].append(student)
            texts_by_day[student, day].append(document.source.split())
        self.warnings += [
            f"{', '.join(students)} handed in the same text; it is counted for each of them"
            for students in students_by_text.values()
            if len(students) > 1
        ]
        self.warnings += [
            f"{student} handed in nearly the same essay more than once on {day}; each version is counted"
            for (student, day), texts in texts_by_day.items()
            if day
            and any(fuzz.ratio(*pair, score_cutoff=_MIN_RESUBMISSION_SIMILARITY) for pair in pairwise(texts))
        ]


def _read_bytes(file: str, path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES or not path.is_file():
            raise AltransError(f"{file}: is not an ordinary file of at most {MAX_FILE_BYTES // 2**20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise AltransError(f"{file}: {error.strerror}") from None


def _normalize_newlines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)
