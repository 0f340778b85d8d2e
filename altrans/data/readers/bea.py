"""Essays with character-offset edits: the BEA-2019 JSON format of Write & Improve and FCE."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from altrans.data.readers.essays import MAX_ANNOTATORS, attach_context, check_limit, collapse_whitespace
from altrans.data.records import Record
from altrans.data.splits import compute_digest
from altrans.errors import AltransError
from altrans.text.edits import Span
from altrans.text.sentences import split_sentences

_MAX_EDITS = 2000
"""Per essay and annotator. Assigning edits to sentences takes time quadratic in their number."""

_REPLACEMENT_KEYS = ("text", "correction", "replacement")
_SENTENCE_END = re.compile(r"""[.!?…][\s"'”’)]*$""")
_ATTACHES_LEFT = re.compile(r"\s*(?:[.,;:!?)]|n['’]t\b|['’]s\b)")


class _Edit(NamedTuple):
    start: int
    end: int
    correction: str | None
    """None if the annotator flagged an error without correcting it."""


_Annotations = Sequence[list[_Edit]]
"""One list of edits per annotator."""


def parse_bea_essay(essay: Mapping[str, Any], origin: str) -> Iterator[Record]:
    text, annotations = _validate_essay(essay, origin)
    if not (spans := _find_sentence_spans(text, itertools.chain(*annotations))):
        return iter(())
    sentence_annotations = zip(*(_assign_edits(text, spans, edits) for edits in annotations), strict=True)
    sentences = [_create_record(text, *item) for item in _merge_run_ons(text, spans, sentence_annotations)]
    metadata = Record(
        text,
        group=str(essay.get("userid") or essay.get("id") or compute_digest(text)),
        origin=origin,
        fields={key: value for key, value in essay.items() if key not in ("text", "edits")},
    )
    return attach_context(sentences, metadata)


def _validate_essay(essay: Mapping[str, Any], origin: str) -> tuple[str, _Annotations]:
    try:
        text, annotations = essay["text"], _parse_annotations(essay["edits"])
    except (KeyError, TypeError, ValueError):
        text = None
    if not isinstance(text, str):
        raise AltransError(
            f"{origin}: expected 'text', and 'edits' as [[annotator, [[start, end, text], ...]]] "
            "or as {start: [...], end: [...], text: [...]}"
        )
    check_limit(origin, "annotators", len(annotations), MAX_ANNOTATORS)
    check_limit(origin, "edits by one annotator", max(map(len, annotations), default=0), _MAX_EDITS)
    for start, end, correction in itertools.chain(*annotations):
        if not (isinstance(start, int) and isinstance(end, int) and 0 <= start <= end <= len(text)):
            raise AltransError(
                f"{origin}: edit offsets must be integers in [0, {len(text)}], got {start!r} to {end!r}"
            )
        if not isinstance(correction, str | None):
            raise AltransError(f"{origin}: a correction must be text or null, got {correction!r:.60}")
    return text, annotations or [[]]


def _parse_annotations(edits: Any) -> _Annotations:
    """Accept the official layout, or one annotator's edits as columns (Hugging Face), objects or triples."""
    if isinstance(edits, dict):
        return [list(itertools.starmap(_Edit, zip(*_get_edit_fields(edits), strict=True)))]
    if all(isinstance(edit, dict) for edit in edits):
        return [[_Edit(*_get_edit_fields(edit)) for edit in edits]]
    if all(len(edit) >= 3 for edit in edits):
        return [[_Edit(*edit[:3]) for edit in edits]]
    return [[_Edit(*edit[:3]) for edit in annotator_edits] for _, annotator_edits in edits]


def _get_edit_fields(edit: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    return edit["start"], edit["end"], edit[next((key for key in _REPLACEMENT_KEYS if key in edit), "text")]


def _find_sentence_spans(text: str, edits: Iterable[_Edit]) -> list[Span]:
    """Every line is a paragraph. Sentences that one correction spans are merged."""
    corrected = [edit for edit in edits if edit.correction is not None]
    spans: list[Span] = []
    for line in re.finditer(r"[^\n]+", text):
        for start, end in split_sentences(line[0]):
            start, end = start + line.start(), end + line.start()
            if spans and any(edit.start < spans[-1][1] and edit.end > start for edit in corrected):
                start = spans.pop()[0]
            spans.append((start, end))
    return spans


def _assign_edits(text: str, spans: Sequence[Span], edits: Iterable[_Edit]) -> list[list[_Edit]]:
    """Return the edits of each sentence. A flag that covers several sentences is assigned to each."""
    sentence_edits: list[list[_Edit]] = [[] for _ in spans]
    for edit in edits:
        indices = [index for index, (start, end) in enumerate(spans) if start < edit.end and edit.start < end]
        for index in indices or [_find_nearest_sentence(text, spans, edit)]:
            sentence_edits[index].append(edit)
    return sentence_edits


def _find_nearest_sentence(text: str, spans: Sequence[Span], edit: _Edit) -> int:
    """Assign an edit that lies between two sentences. Words inserted after a period start the second."""
    next_index = bisect.bisect_left(spans, (edit.end, 0))
    if next_index in (0, len(spans)):
        return max(next_index - 1, 0)
    previous_text = text[slice(*spans[next_index - 1])]
    gap = text[edit.end : spans[next_index][0]]
    correction = (edit.correction or "").strip()
    if "\n" in gap or _ATTACHES_LEFT.match(correction):
        return next_index - 1
    starts_next = not gap or (correction[:1].isalnum() and _SENTENCE_END.search(previous_text))
    return next_index if starts_next else next_index - 1


def _merge_run_ons(
    text: str, spans: Sequence[Span], sentence_annotations: Iterable[_Annotations]
) -> list[tuple[Span, _Annotations]]:
    """Merge a sentence with the next one in its paragraph if a correction removes its terminator."""
    merged: list[tuple[Span, _Annotations]] = []
    is_unterminated = False
    for span, annotations in zip(spans, sentence_annotations, strict=True):
        if is_unterminated and "\n" not in text[merged[-1][0][1] : span[0]]:
            (start, _), previous = merged.pop()
            merged.append(((start, span[1]), [a + b for a, b in zip(previous, annotations, strict=True)]))
        else:
            merged.append((span, annotations))
        is_unterminated = _is_terminator_removed(text, span, annotations)
    return merged


def _is_terminator_removed(text: str, span: Span, annotations: _Annotations) -> bool:
    return bool(_SENTENCE_END.search(text[slice(*span)])) and any(
        any(edit.end >= span[1] for edit in edits)
        and not _SENTENCE_END.search(_apply_edits(text, span, edits))
        for edits in annotations
    )


def _create_record(text: str, span: Span, annotations: _Annotations) -> Record:
    # FCE keeps a space on both sides of a missing word, which would leak the label.
    gaps = [
        _Edit(edit.start, edit.end, "")
        for edit in itertools.chain(*annotations)
        if edit.start == edit.end and (edit.correction or "")[:1].isalnum()
    ]
    draft = _apply_edits(text, span, gaps)
    corrections = tuple(_apply_edits(text, span, edits) if edits else draft for edits in annotations)
    flagged = {
        _map_span_to_draft(text, span, draft, edit)
        for edits in annotations
        for edit in edits
        if edit.correction is None and not any(_is_corrected_by(edit, other) for other in edits)
    }
    return Record(draft, corrections, flagged=tuple(sorted(flagged)))


def _is_corrected_by(flag: _Edit, edit: _Edit) -> bool:
    return edit.correction is not None and edit.start <= flag.start < edit.end and flag.end <= edit.end


def _apply_edits(text: str, span: Span, edits: Iterable[_Edit]) -> str:
    """Return the corrected sentence. The outermost of nested corrections already includes the inner ones."""
    result, position = "", span[0]
    previous = None
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.start < edit.end, -edit.end)):
        if edit.correction is None or (previous and edit.start < previous.end):
            continue
        result = _join_fragments(result, text[position : edit.start], _is_inside_word(text, previous))
        result = _join_fragments(result, edit.correction, _is_inside_word(text, edit))
        position, previous = max(position, edit.end), edit
    return collapse_whitespace(
        _join_fragments(result, text[position : span[1]], _is_inside_word(text, previous))
    )


def _is_inside_word(text: str, edit: _Edit | None) -> bool:
    """Whether `edit` needs no space around it: it changes a few letters of a word, or deletes one space."""
    if edit is None:
        return False
    if not edit.correction:
        return edit.end - edit.start <= 1 or text[edit.start : edit.end].isalpha()
    return len(edit.correction) <= 2 and any(
        0 < index < len(text) and text[index - 1 : index + 1].isalpha() for index in (edit.start, edit.end)
    )


def _join_fragments(left: str, right: str, is_inside_word: bool) -> str:
    """Concatenate at an edit boundary, adding or removing the space that the annotation omits or leaves."""
    if _ATTACHES_LEFT.match(right):
        return left.rstrip() + right.lstrip()
    needs_space = (
        (left[-1:].isalnum() and right[:1].isalnum())
        or (left.endswith(tuple(",;:!?")) and right[:1].isalpha())
        or (left.endswith(".") and right[:1].isupper())
    )
    return f"{left} {right}" if needs_space and not is_inside_word else left + right


def _map_span_to_draft(text: str, span: Span, draft: str, edit: _Edit) -> Span:
    """`draft` differs from `text` only in whitespace, so offsets are mapped by counting other characters."""
    offsets = [index for index, character in enumerate(draft) if not character.isspace()]
    first, last = (
        len("".join(text[span[0] : min(index, span[1])].split())) for index in (edit.start, edit.end)
    )
    end = offsets[last - 1] + 1 if last else 0
    return (offsets[first] if first < last else end), end
