"""Writing of the report's files. Only unmodified files of an earlier report are replaced or deleted."""

import csv
import hashlib
import os
import re
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from altrans.checker.explanations import KINDS
from altrans.classroom.report.pages import render_html
from altrans.classroom.report.summary import ClassReport, sort_names
from altrans.classroom.report.table import FIXED_HEADERS, render_csv, render_xlsx
from altrans.errors import AltransError
from altrans.files import check_output_path, write_output
from altrans.versioned import read_versioned_model

HTML_FILE, _CSV_FILE, _XLSX_FILE = _CLASS_FILES = "report.html", "report.csv", "report.xlsx"
_STUDENT_DIRECTORY = "learner-pages"
_MANIFEST_FILE = ".altrans-report.json"
_STUDENT_FILE = re.compile(rf"{_STUDENT_DIRECTORY}/\d{{3,}}-[\w-]*\.html")
_HTML_SIGNATURE = re.compile(rb'<!doctype html>\n.*</head>\n<body>\n<div class="report">\n', re.DOTALL)
_MAX_WRITE_DURATION_S = 10


class _Manifest(BaseModel):
    format: Literal[1] = 1
    digests: list[str]
    """The `_compute_digest` of each generated file."""


class OutputDirectory:
    def __init__(self, path: Path) -> None:
        self._path = path

    def find_generated_files(self) -> dict[str, str]:
        """Map the relative path of each unmodified file of an earlier report to its digest."""
        pages = (f"{_STUDENT_DIRECTORY}/{page.name}" for page in self._path.glob(f"{_STUDENT_DIRECTORY}/*"))
        paths = {name: self._path / name for name in (*_CLASS_FILES, *filter(_STUDENT_FILE.fullmatch, pages))}
        contents = {
            name: path.read_bytes()
            for name, path in paths.items()
            if path.is_file() and not path.is_symlink()
        }
        digests = {name: _compute_digest(name, content) for name, content in contents.items()}
        if not (self._path / _MANIFEST_FILE).exists():
            return {name: digests[name] for name in self._find_files_without_manifest(contents)}
        recorded = set(read_versioned_model(_Manifest, self._path / _MANIFEST_FILE).digests)
        return {name: digest for name, digest in digests.items() if digest in recorded}

    def check_writable(self, student_names: Iterable[str]) -> None:
        """Raise if the report for `student_names` would replace a user's file. Creates the directory."""
        self._path.mkdir(parents=True, exist_ok=True)
        student_directory = self._path / _STUDENT_DIRECTORY
        if student_directory.is_symlink() or student_directory.is_file():
            raise AltransError(f"{student_directory} is not a directory; move it or choose another --out")
        generated = self.find_generated_files()
        for name in (*_CLASS_FILES, *_get_student_files(student_names)):
            if name not in generated and os.path.lexists(self._path / name):
                raise AltransError(
                    f"{self._path / name} would be overwritten, and is not an unmodified file of an earlier "
                    "report; move it or choose another --out"
                )
            check_output_path(self._path / name, overwrite=True)

    def write_report(self, report: ClassReport, sources: Sequence[Path]) -> None:
        """Every file is no more readable than any of `sources`."""
        names = [student.name for student in report.students]
        contents = {
            HTML_FILE: render_html(report).encode(),
            _CSV_FILE: render_csv(report).encode(),
            _XLSX_FILE: render_xlsx(report),
        }
        for file, student in zip(_get_student_files(names), report.students, strict=True):
            contents[file] = render_html(report, student).encode()
        self.check_writable(names)
        previous = self.find_generated_files()
        # Listing both generations first lets the next run recognize the files of an interrupted one.
        digests = [
            *previous.values(),
            *(_compute_digest(name, content) for name, content in contents.items()),
        ]
        manifest_path = self._path / _MANIFEST_FILE
        with write_output(manifest_path, overwrite=True, sources=sources) as temporary_path:
            temporary_path.write_text(_Manifest(digests=digests).model_dump_json(), "utf-8")
        self._create_student_directory(stat.S_IMODE(manifest_path.stat().st_mode))
        for name, content in contents.items():
            with write_output(
                self._path / name, overwrite=name in previous, sources=sources
            ) as temporary_path:
                temporary_path.write_bytes(content)
        for name in previous.keys() - contents.keys():
            (self._path / name).unlink()

    def _create_student_directory(self, file_mode: int) -> None:
        """The file names are students' names, so only those who can read the files may list them."""
        directory = self._path / _STUDENT_DIRECTORY
        directory.mkdir(exist_ok=True)
        denied_bits = sum(bits for bits in (stat.S_IRWXG, stat.S_IRWXO) if not file_mode & bits)
        if (mode := stat.S_IMODE(directory.stat().st_mode)) & denied_bits:
            directory.chmod(mode & ~denied_bits)

    def _find_files_without_manifest(self, contents: dict[str, bytes]) -> list[str]:
        """Release 0.1 wrote no manifest. Its files are recognized by content, and edits by modification time."""
        if not _HTML_SIGNATURE.match(contents.get(HTML_FILE, b"")):
            return []
        names = [name for name, content in contents.items() if _HTML_SIGNATURE.match(content)]
        first_line = contents.get(_CSV_FILE, b"").decode("utf-8-sig", "replace").partition("\r\n")[0]
        if first_line.startswith('"Learner",') and {*next(csv.reader([first_line]))} <= {
            *FIXED_HEADERS,
            *KINDS.values(),
        }:
            names.append(_CSV_FILE)
        times = {name: (self._path / name).stat().st_mtime for name in names}
        return [name for name in names if times[name] - min(times.values()) < _MAX_WRITE_DURATION_S]


def _get_student_files(student_names: Iterable[str]) -> list[str]:
    stems = (re.sub(r"\W+", "-", name)[:50].strip("-") for name in sort_names(dict.fromkeys(student_names)))
    return [f"{_STUDENT_DIRECTORY}/{number:03}-{stem}.html" for number, stem in enumerate(stems, 1)]


def _compute_digest(name: str, content: bytes) -> str:
    return hashlib.sha256(os.fsencode(name) + b"\0" + content).hexdigest()
