"""`altrans correct`."""

import logging
import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

from altrans.console import NOTICE, format_count
from altrans.errors import AltransError
from altrans.files import check_output_path, resolve_path, write_output
from altrans.media.file_types import is_recording

if TYPE_CHECKING:
    from altrans.checker.checker import Checker, CorrectionResult
    from altrans.checker.documents.segments import Document
    from altrans.models.speech import Transcriber

logger = logging.getLogger(__name__)

OutputFormat = Literal["text", "diff", "json"]
_STDIN = Path("-")


class _FileJob(NamedTuple):
    path: Path
    destination: Path | None


def correct(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Text, Markdown and .docx files, directories of them, or speech recordings. "
            "Default, or -: standard input."
        ),
    ] = None,
    output_format: Annotated[
        OutputFormat | None,
        typer.Option(
            "--format", help="What to print. Default: text; diff with --check; nothing when writing files."
        ),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit with status 1 if there are edits.")] = False,
    in_place: Annotated[
        bool, typer.Option("--write", help="Correct the files in place. A .docx gets tracked changes.")
    ] = False,
    output_path: Annotated[
        str | None,
        typer.Option("--out", metavar="PATH", help="The file to create; for several inputs, a directory."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Let --out and --attention replace existing files.")
    ] = False,
    dictionary_path: Annotated[
        Path | None, typer.Option("--words", help="Words and phrases to leave unchanged, one per line.")
    ] = None,
    image_path: Annotated[
        Path | None, typer.Option("--picture", help="The image or video that the text describes.")
    ] = None,
    attention_path: Annotated[
        Path | None,
        typer.Option("--attention", help="A .png file for the attention map of each picture edit."),
    ] = None,
    speech_model: Annotated[
        str,
        typer.Option("--speech-model", help="The Whisper model for recordings: a hub name or a directory."),
    ] = "openai/whisper-small",
    policy: Annotated[
        str | None, typer.Option("--policy", help="A policy, export or run. Default: the shipped policy.")
    ] = None,
    stdin_name: Annotated[
        str,
        typer.Option("--stdin-name", help="A file name for standard input, whose suffix selects its format."),
    ] = "-",
) -> None:
    """Correct text, Markdown, Word documents and speech recordings."""
    from altrans.api import load

    jobs = _plan_jobs(files or [_STDIN], in_place, output_path)
    if is_recording(Path(stdin_name)):
        raise AltransError(
            f"--stdin-name={stdin_name}: a recording cannot come from standard input; name its file"
        )
    if attention_path and (image_path is None or len(jobs) != 1):
        raise AltransError("--attention requires --picture and exactly one document")
    if attention_path and attention_path.suffix.lower() != ".png":
        raise AltransError(f"--attention writes a PNG file, so {attention_path} must end in .png")
    outputs = [("--out", _validate_destination(job, stdin_name)) for job in jobs if output_path]
    outputs += [("--attention", attention_path)] if attention_path else []
    _check_outputs(
        outputs, [*(job.path for job in jobs), *filter(None, (dictionary_path, image_path))], force
    )
    words = _read_dictionary(dictionary_path) if dictionary_path else []
    checker = load(policy)
    if image_path:
        checker.correct([""], [image_path])  # An invalid image gives one error, not one per file.
    output_format = output_format or ("diff" if check else None if in_place or output_path else "text")
    corrector = _FileCorrector(
        checker,
        image_path,
        attention_path,
        words,
        output_format,
        stdin_name,
        speech_model,
        force,
        len(jobs) > 1,
    )
    raise typer.Exit(max((corrector.run_job(job, check) for job in jobs), default=0))


@dataclass(frozen=True)
class _FileCorrector:
    checker: "Checker"
    image_path: Path | None
    attention_path: Path | None
    words: list[str]
    output_format: OutputFormat | None
    stdin_name: str
    speech_model: str
    force: bool
    has_several_files: bool

    def run_job(self, job: _FileJob, check: bool) -> int:
        """Correct one document and return its exit status."""
        from altrans.checker.documents import correct_document, read_document

        name = self.stdin_name if job.path == _STDIN else str(job.path)
        try:
            content = self._read_content(job.path)
            document = read_document(content, "" if is_recording(job.path) else name)
            if document.warning:
                logger.warning("%s: %s", name, document.warning)
            result = correct_document(self.checker, document, self.image_path, words=self.words)
            if job.destination and (result.edits or job.destination != job.path):
                self._write_file(document.revised(result.edits), job.destination, job.path, content)
                logger.log(NOTICE, "%s: %s", job.destination, format_count(len(result.edits), "edit"))
            output = self._format_result(name, document, result)
        except (AltransError, OSError) as error:
            logger.error(
                "%s", f"{error.filename or name}: {error.strerror}" if isinstance(error, OSError) else error
            )
            return 2
        sys.stdout.buffer.write(output.encode(errors="surrogateescape"))
        sys.stdout.buffer.flush()
        if self.attention_path and self.image_path:
            from altrans.checker.attention_maps import draw_attention

            png = draw_attention(self.checker, document, result, self.image_path)
            self._write_file(png, self.attention_path, self.image_path)
        return int(check and bool(result.edits))

    def _read_content(self, path: Path) -> bytes:
        from altrans.checker.documents.files import MAX_FILE_BYTES, read_document_bytes

        if path == _STDIN:
            return sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        if not is_recording(path):
            return read_document_bytes(path)
        transcript = "".join(filter(str.isprintable, self._transcriber(path)))
        logger.log(NOTICE, "%s: heard: %s", path, transcript)
        return f"{transcript}\n".encode()

    @cached_property
    def _transcriber(self) -> "Transcriber":
        from altrans.models.speech import Transcriber

        return Transcriber(self.speech_model)

    def _write_file(
        self, content: bytes, destination: Path, source: Path, original: bytes | None = None
    ) -> None:
        if destination == source:
            writer = write_output(destination, overwrite=True, expected_content=original)
        else:
            writer = write_output(
                destination, overwrite=self.force, sources=[source] if source.is_file() else []
            )
        with writer as temporary_path:
            temporary_path.write_bytes(content)

    def _format_result(self, name: str, document: "Document", result: "CorrectionResult") -> str:
        from altrans.checker.documents.non_prose import StructuredDocument
        from altrans.checker.formatters import format_diff, format_json

        if self.output_format == "json":
            is_transcript = is_recording(Path(name))
            return format_json(
                name, document.source, result, self.checker.version, is_transcript=is_transcript
            )
        if self.output_format == "diff":
            color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
            return format_diff(name, document.source, result, color=color)
        if self.output_format is None:
            return ""
        if isinstance(document, StructuredDocument):
            raise document.rewrite_error
        return f"==> {name} <==\n{result.text}\n" if self.has_several_files else result.text


def _plan_jobs(arguments: list[Path], in_place: bool, output_path: str | None) -> list[_FileJob]:
    if in_place and output_path:
        raise AltransError("--write and --out are mutually exclusive")
    is_output_directory = output_path and (
        output_path.endswith(os.sep)
        or Path(output_path).is_dir()
        or len(arguments) > 1
        or arguments[0].is_dir()
    )
    if _STDIN in arguments and (in_place or is_output_directory):
        raise AltransError("standard input has no file name to write to; use --out FILE")
    names = {path: name for argument in arguments for path, name in _expand_argument(argument, in_place)}
    if output_path:
        return [
            _FileJob(path, Path(output_path, name if is_output_directory else ""))
            for path, name in names.items()
        ]
    if not in_place:
        return [_FileJob(path, None) for path in names]
    if recording := next(filter(is_recording, names), None):
        raise AltransError(f"--write would replace the recording {recording} with text; use --out FILE")
    return [_FileJob(path, path) for path in {resolve_path(path): path for path in names}.values()]


def _expand_argument(argument: Path, in_place: bool) -> list[tuple[Path, Path]]:
    """Return each file that `argument` names, with its relative path in an output directory."""
    from altrans.checker.documents import find_documents

    if not argument.is_dir():
        return [(argument, Path(f"{argument.stem}.txt" if is_recording(argument) else argument.name))]
    if not (paths := find_documents(argument)):
        raise AltransError(f"{argument} contains no .txt, .md or .docx file")
    links = set(filter(Path.is_symlink, paths)) if in_place else set()
    for link in sorted(links):
        logger.warning("%s: skipped, because --write does not follow symbolic links in a directory", link)
    return [(path, path.relative_to(argument)) for path in paths if path not in links]


def _validate_destination(job: _FileJob, stdin_name: str) -> Path:
    source, destination = Path(stdin_name) if job.path == _STDIN else job.path, job.destination
    assert destination
    if is_recording(destination) or is_recording(resolve_path(destination)):
        raise AltransError(f"--out writes text, but {destination} is the name of a recording")
    if (source.suffix.lower() == ".docx") != (destination.suffix.lower() == ".docx"):
        raise AltransError(
            f"--out does not convert: both or neither of {source} and {destination} must be .docx"
        )
    return destination


def _check_outputs(outputs: list[tuple[str, Path]], inputs: list[Path], force: bool) -> None:
    """Check each (option, path) before anything is written."""
    used_paths = set(map(resolve_path, inputs))
    for option, path in outputs:
        if resolve_path(path) in used_paths:
            raise AltransError(f"{option} would replace {path}, which this command also reads or writes")
        if os.path.lexists(path) and not force:
            raise AltransError(
                f"{option} would replace {path}, which already exists; add --force to allow that"
            )
        check_output_path(path, overwrite=force)
        used_paths.add(resolve_path(path))


def _read_dictionary(path: Path) -> list[str]:
    from altrans.checker.documents import read_document

    lines = read_document(path).source.removeprefix("\ufeff").splitlines()
    return [line for line in lines if not line.startswith("# ")]
