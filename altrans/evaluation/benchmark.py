"""Reading the sentences to evaluate on, with their references."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from altrans.data.corpus import read_records
from altrans.data.readers.m2 import M2Edit, read_m2
from altrans.data.readers.parallel import pair_parallel_files
from altrans.data.readers.text_io import read_text
from altrans.data.records import Record
from altrans.data.sources import Source
from altrans.data.splits import infer_split
from altrans.errors import AltransError
from altrans.evaluation.originals import recover_raw_sentences
from altrans.evaluation.tokens import TokenizedText, Tokens, retokenize_revision, tokenize_text
from altrans.text.detokenization import detokenize_tokens
from altrans.text.edits import Span


@dataclass(frozen=True, slots=True)
class BenchmarkSentence:
    draft: TokenizedText

    edits: tuple[list[M2Edit], ...] = ()
    """Each annotator's edits, if the corpus gives spans."""

    corrections: tuple[Tokens, ...] = ()
    """Each annotator's corrected sentence, if the corpus gives no spans. ERRANT then extracts them."""

    rewrites: tuple[Tokens, ...] = ()
    """Fluency references, for GLEU."""

    is_clean: bool = False
    """No annotator changed or flagged anything, or the corpus is of clean text."""

    flagged_spans: tuple[Span, ...] = ()
    level: str = ""
    image: Path | None = None

    @property
    def is_annotated(self) -> bool:
        return bool(self.edits or self.corrections)


def read_benchmark(source: Source) -> list[BenchmarkSentence]:
    """Read a file, or a directory's dev split. M2 files take precedence, since published results use them."""
    if source.kind in (None, "corrected") and not source.is_starter:
        m2_files = _find_dev_files(source.expanded_path, ".m2")
        jfleg_files = list(filter(_is_jfleg_source, _find_dev_files(source.expanded_path, ".src")))
        for files, read_file in ((m2_files, _read_m2_sentences), (jfleg_files, _read_jfleg_sentences)):
            if files:
                if sentences := [sentence for path in files for sentence in read_file(path)]:
                    return sentences
                raise AltransError(f"{source.expanded_path}: is empty: it holds no sentences")
    return [_convert_record(record) for record in read_records(source, "valid")]


def read_lines(path: Path) -> list[str]:
    """Blank lines are kept, since a system may delete a whole sentence."""
    text = read_text(path)
    return [line.strip() for line in text.removesuffix("\n").split("\n")] if text else []


def _find_dev_files(root: Path, suffix: str) -> list[Path]:
    if not root.is_dir():
        return [root] if root.suffix.lower() == suffix else []
    files = sorted(root.rglob(f"[!.]*{suffix}", case_sensitive=False))
    splits = {path: infer_split(path.relative_to(root)) for path in files}
    return [p for p in files if splits[p] == "valid"] or [p for p in files if splits[p] is None]


def _read_m2_sentences(path: Path) -> Iterator[BenchmarkSentence]:
    sentences = [sentence for sentence in read_m2(path) if sentence.tokens]
    raw_sentences = recover_raw_sentences(path, [sentence.tokens for sentence in sentences])
    for sentence, (draft, level) in zip(sentences, raw_sentences, strict=True):
        edits = tuple(sentence.edits.values())
        yield BenchmarkSentence(draft, edits, is_clean=not any(edits), level=level)


def _is_jfleg_source(path: Path) -> bool:
    """False for a `.src` file that has another kind of parallel target, such as `.trg`."""
    return bool(_find_jfleg_references(path)) or path not in pair_parallel_files(path.parent.iterdir())


def _find_jfleg_references(path: Path) -> list[Path]:
    siblings = sorted(path.parent.glob("*.ref*"))
    return [p for p in siblings if p.stem == path.stem and p.suffix.rstrip("0123456789") == ".ref"]


def _read_jfleg_sentences(path: Path) -> Iterator[BenchmarkSentence]:
    drafts = read_lines(path)
    references = {reference: read_lines(reference) for reference in _find_jfleg_references(path)}
    if not references:
        raise AltransError(f"{path}: has no references beside it, such as {path.stem}.ref0")
    for reference, lines in references.items():
        if len(lines) != len(drafts):
            raise AltransError(f"{reference}: has {len(lines):,} lines, but {path.name} has {len(drafts):,}")
    for draft, *rewrites in zip(drafts, *references.values(), strict=True):
        text, spans = detokenize_tokens(tokens := tuple(draft.split()))
        rewrite_tokens = tuple(tuple(rewrite.split()) for rewrite in rewrites)
        yield BenchmarkSentence(TokenizedText(text, tokens, spans), rewrites=rewrite_tokens)


def _convert_record(record: Record) -> BenchmarkSentence:
    draft = tokenize_text(record.draft)
    corrections = tuple(retokenize_revision(draft, correction) for correction in record.corrections)
    return BenchmarkSentence(
        draft,
        corrections=corrections,
        is_clean=record.clean or (set(corrections) == {draft.tokens} and not record.flagged),
        flagged_spans=record.flagged,
        level=str(record.fields.get("cefr") or "")[:1],
        image=record.picture,
    )
