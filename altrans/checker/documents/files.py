"""Finding, reading and correcting documents. The libraries of each format are imported on first use."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path, PurePath

from altrans.checker.checker import Checker, Correction, CorrectionResult, ImageInput, check_text_length
from altrans.checker.documents.non_prose import parse_plain_text
from altrans.checker.documents.segments import Document, Segment
from altrans.errors import AltransError
from altrans.files import decode_text
from altrans.text.edits import apply_edits

MAX_FILE_BYTES = 64 * 2**20
_MARKDOWN_SUFFIXES = (".md", ".markdown")
_DOCUMENT_SUFFIXES = (".txt", *_MARKDOWN_SUFFIXES, ".docx")


def read_document(file: Path | str | bytes, name: str = "", *, body_only: bool = False) -> Document:
    """The suffix of `name`, or else of the path, selects the format. An unknown suffix means plain text.

    `body_only` omits the headers, footers and notes of a .docx.
    """
    if not isinstance(file, bytes):
        file, name = read_document_bytes(Path(file)), name or str(file)
    suffix, label = PurePath(name).suffix.lower(), name or "the document"
    if len(file) > MAX_FILE_BYTES:
        raise AltransError(f"{label}: it is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    source = "" if suffix == ".docx" else decode_text(file, label, keep_bom=True)
    try:
        check_text_length(len(source))
        if suffix == ".docx":
            from altrans.checker.documents.docx import WordDocument

            return WordDocument(file, body_only=body_only)
        if suffix in _MARKDOWN_SUFFIXES:
            from altrans.checker.documents.markdown import MarkdownDocument

            return MarkdownDocument(source)
    except AltransError as error:
        raise AltransError(f"{label}: {error}") from None
    return parse_plain_text(source, name)


def read_document_bytes(path: Path) -> bytes:
    """Read at most one byte more than `MAX_FILE_BYTES`, which is enough to refuse a larger file."""
    with path.open("rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def find_documents(folder: Path) -> list[Path]:
    """Search recursively, skipping hidden entries, Word's lock files, linked directories and installed packages."""
    paths = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")):
            continue
        if path.is_dir():
            holds_packages = path.name == "node_modules" or (path / "pyvenv.cfg").exists()
            paths += [] if holds_packages or path.is_symlink() else find_documents(path)
        elif path.suffix.lower() in _DOCUMENT_SUFFIXES and not path.is_fifo():
            paths.append(path)
    return paths


def correct_document(
    checker: Checker, document: Document, picture: ImageInput | None = None, *, words: Collection[str] = ()
) -> CorrectionResult:
    """The result's edits index `document.source`; `document.revised(result.edits)` is the corrected file."""
    segments = document.segments
    results = checker.correct([segment.text for segment in segments], [picture] * len(segments), words=words)
    edits: list[Correction] = []
    frame_indices: dict[int, int] = {}
    for segment, result in zip(segments, results, strict=True):
        edits += filter(None, (_locate_edit(document, segment, edit) for edit in result.edits))
        frame_indices |= {segment.origins[start]: index for start, index in result.frame_indices.items()}
    return CorrectionResult(apply_edits(document.source, edits), edits, frame_indices)


def _locate_edit(document: Document, segment: Segment, edit: Correction) -> Correction | None:
    located = segment.locate_edit(edit)
    if located is None or not document.accepts_edit(located):
        return None
    alternatives = (
        text for text in edit.alternatives if document.accepts_edit(replace(located, replacement=text))
    )
    return replace(located, alternatives=tuple(alternatives))
