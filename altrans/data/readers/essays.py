"""Splitting running text into sentence records: essays, plain text, Markdown, .docx and WikiText."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rapidfuzz.distance import Indel, LCSseq

from altrans.data.readers import text_io, tokenized
from altrans.data.readers.context import ReadContext
from altrans.data.records import Record
from altrans.data.splits import compute_digest, group_consecutive_records
from altrans.errors import AltransError
from altrans.text.alignment import split_word_texts
from altrans.text.detokenization import detokenize_tokens
from altrans.text.sentences import split_sentences
from altrans.text.tokenization import split_words

OPENWEBTEXT_DOCUMENT = re.compile(r"\d{7}-[0-9a-f]{32}\.txt")

# Aligning a draft with its correction takes time and memory quadratic in these.
MAX_SENTENCE_CHARACTERS = 10_000
_MAX_CHANGED_WORDS = 1000
_MAX_ESSAY_WORDS = 50_000

# Each annotator copies the sentence, and each sentence copies the fields of its essay.
MAX_ANNOTATORS = 100
_MAX_COPIED_CHARACTERS = 1 << 28

_MAX_ESSAY_SENTENCES = 300
"""A longer file is a collection of essays, so parts of it can be held out."""

_MIN_COLLECTION_LINES = 100
_MAX_BUFFER_SIZE = 1 << 22
_MAX_MARKDOWN_NESTING = 100
_WIKITEXT_JOINER = re.compile(r" ?@([-,.])@ ?")


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def attach_context(sentences: Iterable[Record], essay: Record) -> Iterator[Record]:
    """Give each sentence its neighbors, and the metadata of `essay`."""
    before = ""
    for sentence, next_sentence in itertools.pairwise(itertools.chain(sentences, [Record("")])):
        yield replace(
            essay,
            draft=sentence.draft,
            corrections=sentence.corrections,
            flagged=sentence.flagged,
            before=before,
            after=next_sentence.draft,
            origin=sentence.origin or essay.origin,
        )
        before = sentence.draft


def check_alignment_size(record: Record) -> None:
    """Reject a corrected sentence that is too large to align."""
    for correction in record.corrections:
        length = max(len(record.draft), len(correction))
        check_limit(record.origin, "characters in a corrected sentence", length, MAX_SENTENCE_CHARACTERS)
        if length > _MAX_CHANGED_WORDS // 2:
            distance = Indel.distance(split_word_texts(record.draft), split_word_texts(correction))
            check_limit(
                record.origin, "inserted and deleted words in a sentence", distance, _MAX_CHANGED_WORDS
            )


def check_limit(origin: str, description: str, count: int, limit: int) -> None:
    if count > limit:
        raise AltransError(f"{origin}: has {count:,} {description}, but the limit is {limit:,}")


def split_into_sentences(essay: Record) -> Iterator[Record]:
    """Split a record at the sentence boundaries that its draft shares with all of its corrections."""
    starts = [start for start, _ in split_sentences(essay.draft)][1:]
    if len(starts) > _MAX_ESSAY_SENTENCES:
        size = len(starts) * len(repr(essay.fields))
        check_limit(
            essay.origin, "characters of other columns over all its sentences", size, _MAX_COPIED_CHARACTERS
        )
    alignments = [_align_boundaries(essay, starts, correction) for correction in essay.corrections if starts]
    texts = (essay.draft, *essay.corrections)
    boundaries = [
        [0] * len(texts),
        *(
            [start, *(a[start] for a in alignments)]
            for start in starts
            if all(start in a for a in alignments)
        ),
        [len(text) for text in texts],
    ]
    sentences = []
    for begins, ends in itertools.pairwise(boundaries):
        draft, *corrections = (
            collapse_whitespace(t[b:e]) for t, b, e in zip(texts, begins, ends, strict=True)
        )
        if draft:
            sentences.append(Record(draft, tuple(corrections)))
    return attach_context(sentences, essay)


def _align_boundaries(essay: Record, starts: Sequence[int], correction: str) -> dict[int, int]:
    """Map each of the draft's `starts` to the sentence start of `correction` between the same unchanged words."""
    old, new = split_words(essay.draft), split_words(correction)
    check_limit(essay.origin, "words in a corrected text", max(len(old), len(new)), _MAX_ESSAY_WORDS)
    operations = LCSseq.editops([word.text.lower() for word in old], [word.text.lower() for word in new])
    blocks = operations.as_matching_blocks()
    old_anchors = [word.start for index, _, size in blocks for word in old[index : index + size]]
    new_anchors = [word.start for _, index, size in blocks for word in new[index : index + size]]
    new_starts = {
        bisect.bisect_left(new_anchors, start): start for start, _ in split_sentences(correction)[1:]
    }
    gaps = {start: bisect.bisect_left(old_anchors, start) for start in starts}
    return {start: new_starts.pop(gap) for start, gap in gaps.items() if gap in new_starts}


def split_essay_text(text: str, origin: str, clean: bool = False) -> Iterator[Record]:
    return split_into_sentences(Record(text, clean=clean, group=compute_digest(text), origin=origin))


def read_prose_records(path: Path, context: ReadContext) -> Iterable[Record]:
    """A file is one group, unless it is long or it is the whole source."""
    suffix, line_break = text_io.get_format_suffix(path), "\n"
    if suffix == ".docx":
        text = _extract_docx_text(path)
    elif suffix == ".md":
        text = _extract_markdown_text(path)
    else:
        lines = text_io.read_lines(path)
        head = text_io.read_block(lines, text_io.BLOCK_SIZE)
        lines = itertools.chain([head], lines)
        if tokenized.is_tokenized([head], is_trusted=context.source.kind == "clean"):
            context.log_exclusion(tokenized.EXCLUSION_MESSAGE, unit="file")
            lines = map(tokenized.detokenize_text, lines)
        line_break = "\n\n" if _is_line_delimited(head) else "\n"
        is_compressed = path.suffix.lower() != suffix
        if path.stat().st_size > _MAX_BUFFER_SIZE or (is_compressed and len(head) >= text_io.BLOCK_SIZE):
            sentences = _stream_sentences(line.replace("\n", line_break) for line in lines)
            return group_consecutive_records(attach_context(sentences, Record("", origin=str(path))))
        text = "".join(lines)
    essay = Record(text.replace("\n", line_break), group=compute_digest(text), origin=str(path))
    records = list(split_into_sentences(essay))
    is_collection = path == context.source.expanded_path or len(records) > _MAX_ESSAY_SENTENCES
    return group_consecutive_records(records) if is_collection else records


def _is_line_delimited(text: str) -> bool:
    """Whether `text` is a collection with one sentence or paragraph per line, so that line breaks are not wrapping."""
    lines = [line.strip() for line in text.strip().split("\n")]
    terminated_count = sum(line.rstrip("\"'”’)").endswith((".", "!", "?")) for line in lines)
    return len(lines) >= _MIN_COLLECTION_LINES and all(lines) and terminated_count > 0.7 * len(lines)


def _extract_docx_text(path: Path) -> str:
    from altrans.text.docx_package import read_docx_paragraphs  # Importing lxml is slow.

    try:
        return "\n\n".join(read_docx_paragraphs(path.read_bytes()))
    except AltransError as error:
        raise AltransError(f"{path}: {error}") from None


def _extract_markdown_text(path: Path) -> str:
    from markdown_it import MarkdownIt
    from mdit_py_plugins.front_matter import front_matter_plugin

    # In an essay, an indented paragraph is rarely a code block.
    parser = MarkdownIt(options_update={"maxNesting": _MAX_MARKDOWN_NESTING + 1}).disable("code")
    tokens = parser.enable(["table", "strikethrough"]).use(front_matter_plugin).parse(text_io.read_text(path))
    # At its nesting limit, the parser silently drops the rest of the file.
    for token in tokens:
        if token.map and token.level >= _MAX_MARKDOWN_NESTING:
            raise AltransError(
                f"{path}:{token.map[0] + 1}: Markdown nesting exceeds {_MAX_MARKDOWN_NESTING} levels"
            )
    templates = {"text": "{}", "code_inline": "`{}`", "softbreak": "\n", "hardbreak": "\n"}
    return "\n\n".join(
        "".join(templates.get(token.type, "").format(token.content) for token in inline.children or ())
        for opening, inline in itertools.pairwise(tokens)
        if opening.type == "paragraph_open"
    )


def _stream_sentences(lines: Iterator[str]) -> Iterator[Record]:
    """Split a block at a time. The last paragraph of a block can continue, so it is carried over to the next.

    Only a paragraph longer than `_MAX_BUFFER_SIZE` is cut, before its last sentence so far.
    """
    buffer = ""
    while block := text_io.read_block(lines, max(text_io.BLOCK_SIZE, len(buffer) - _MAX_BUFFER_SIZE)):
        buffer += block
        if (end := buffer.rfind("\n\n")) <= 0:
            is_full = len(buffer) > _MAX_BUFFER_SIZE
            end = max((start for start, _ in split_sentences(buffer)), default=0) if is_full else 0
        yield from split_into_sentences(Record(buffer[:end]))
        buffer = buffer[end:]
    yield from split_into_sentences(Record(buffer))


def read_wikitext_records(path: Path) -> Iterator[Record]:
    """Yield clean sentences grouped by article, without headings and sentences that contain <unk>."""
    article = ""
    for number, line in text_io.read_numbered_lines(path):
        if (stripped := line.strip()).startswith("= ") and stripped.endswith(" ="):
            article = article if stripped.startswith("= = ") else stripped[2:-2]
            continue
        text, _ = detokenize_tokens(_WIKITEXT_JOINER.sub(r"\1", line).split())
        paragraph = Record(text, clean=True, group=article or compute_digest(text), origin=f"{path}:{number}")
        yield from (record for record in split_into_sentences(paragraph) if "<unk>" not in record.draft)
