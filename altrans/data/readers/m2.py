"""The M2 format: tokenized sentences, each followed by its annotators' edits."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from altrans.data.readers.essays import MAX_ANNOTATORS, MAX_SENTENCE_CHARACTERS, attach_context
from altrans.data.readers.text_io import read_numbered_lines
from altrans.data.records import Record
from altrans.data.splits import group_consecutive_records
from altrans.errors import AltransError
from altrans.text.detokenization import detokenize_tokens
from altrans.text.edits import Span


class M2Edit(NamedTuple):
    """Replaces tokens `[start:end]` with the space-tokenized `correction`."""

    start: int
    end: int
    type: str
    correction: str

    @property
    def is_uncorrected(self) -> bool:
        """The annotator marked an error but gave no correction."""
        return self.type in ("UNK", "Um")

    @property
    def alternatives(self) -> list[str]:
        """The accepted corrections, which `correction` separates with `||`. A deletion is the empty string."""
        texts = (" ".join(text.split()) for text in self.correction.split("||"))
        return ["" if text == "-NONE-" else text for text in texts]


class M2Sentence(NamedTuple):
    tokens: tuple[str, ...]
    line: int
    edits: dict[int, list[M2Edit]]
    """Keyed by annotator, and never empty. An annotator who changed nothing has an empty list."""


def read_m2(path: Path) -> Iterator[M2Sentence]:
    return (sentence._replace(edits=sentence.edits or {0: []}) for sentence in _parse_sentences(path))


def _parse_sentences(path: Path) -> Iterator[M2Sentence]:
    sentence = None
    for number, line in read_numbered_lines(path):
        tag, _, content = line.strip().partition(" ")
        try:
            if len(content) > MAX_SENTENCE_CHARACTERS:
                raise ValueError(f"the line exceeds the limit of {MAX_SENTENCE_CHARACTERS:,} characters")
            if tag == "S":
                if sentence:
                    yield sentence
                sentence = M2Sentence(tuple(content.split()), number, {})
            elif tag == "A" and sentence:
                _add_annotation(sentence, content)
            else:
                raise ValueError("expected a sentence ('S ...') or, after one, an edit ('A ...')")
        except ValueError as error:
            raise AltransError(f"{path}:{number}: malformed M2: {error}") from None
    if sentence:
        yield sentence


def _add_annotation(sentence: M2Sentence, annotation: str) -> None:
    try:
        span, error_type, correction, _required, _comment, annotator = annotation.split("|||")
        start, end = map(int, span.split())
        edits = sentence.edits.setdefault(int(annotator), [])
    except ValueError:
        raise ValueError(
            "expected 'A START END|||TYPE|||CORRECTION|||REQUIRED|||-NONE-|||ANNOTATOR'"
        ) from None
    if len(sentence.edits) > MAX_ANNOTATORS:
        raise ValueError(f"the sentence exceeds the limit of {MAX_ANNOTATORS} annotators")
    if error_type == "noop":
        return
    if not 0 <= start <= end <= len(sentence.tokens):
        raise ValueError(f"the span {start} {end} is outside a sentence of {len(sentence.tokens)} tokens")
    edits.append(M2Edit(start, end, error_type, "" if correction == "-NONE-" else correction))


def apply_m2_edits(tokens: Sequence[str], edits: Sequence[M2Edit]) -> list[str]:
    """Apply one annotator's edits. Of overlapping edits, and of alternatives (`a||b`), the first is applied."""
    result: list[str] = []
    position = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        if not edit.is_uncorrected and edit.start >= position:
            result += [*tokens[position : edit.start], *edit.alternatives[0].split()]
            position = edit.end
    return [*result, *tokens[position:]]


def read_m2_records(path: Path) -> Iterator[Record]:
    """Yield the sentences as detokenized records."""
    records = (_create_record(s, f"{path}:{s.line}") for s in read_m2(path) if s.tokens)
    return group_consecutive_records(attach_context(records, Record("")))


def _create_record(sentence: M2Sentence, origin: str) -> Record:
    draft, token_spans = detokenize_tokens(sentence.tokens)
    annotations = sentence.edits.values()
    corrections = (
        detokenize_tokens(apply_m2_edits(sentence.tokens, edits))[0] if edits else draft
        for edits in annotations
    )
    flagged = {
        _get_character_span(e, token_spans) for edits in annotations for e in edits if e.is_uncorrected
    }
    return Record(draft, tuple(corrections), flagged=tuple(sorted(flagged)), origin=origin)


def _get_character_span(edit: M2Edit, token_spans: Sequence[Span]) -> Span:
    end = token_spans[edit.end - 1][1] if edit.end else 0
    return (token_spans[edit.start][0] if edit.start < edit.end else end), end
