"""Inferring which columns of a table hold the draft, its corrections, the writer and the image."""

import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from altrans.data.readers.captions import IMAGE_SUFFIXES
from altrans.data.readers.context import Row
from altrans.data.readers.tables.cells import MIN_CORRECTION_SIMILARITY, compute_similarity, parse_cell
from altrans.data.readers.tables.columns import (
    find_column,
    find_writer_columns,
    get_column_role,
    normalize_header,
)
from altrans.data.readers.tables.instructions import strip_instruction
from altrans.data.sources import Source
from altrans.errors import AltransError

_ESSAY_HEADERS = ("title", "essay_id", "doc_id", "document_id")
_CLEAN_HEADERS = ("paragraphs", "caption", "captions")
_FILE_HEADERS = ("file_name", "filename", "file", "path", "file_path")
_PROMPT_HEADERS = ("input", "context", "prompt", "instruction", "question", "query", "user", "inputs")
_COMPLETION_HEADERS = ("completion", "response", "answer", "chosen", "assistant", "outputs", "targets")
_MAX_UNRELATED_SIMILARITY = 30
_SERIALIZED_ANNOTATION = re.compile(
    r"""\[/INST\] | <\|(im_start|assistant|start_header_id)\|> | <start_of_turn> | \#\#\#\s(Response|Assistant):
      | ^\[\s*\{\s*["'](role|from|content)["']""",
    re.VERBOSE,
)


class ColumnMapping(NamedTuple):
    draft: str
    corrections: tuple[str, ...]
    writer: str | None
    essay: str | None
    image: str | None
    prompt: str | None
    """Holds the draft in rows whose draft column is empty, as in the Alpaca format."""

    @property
    def is_clean(self) -> bool:
        return not self.corrections and normalize_header(self.draft) in _CLEAN_HEADERS


def infer_column_mapping(
    table_name: str, headers: Sequence[str], sample: Sequence[Row], source: Source
) -> ColumnMapping:
    """`headers` omits the columns that have neither a header nor content. Raises if the mapping is ambiguous."""
    all_headers = list(dict.fromkeys(itertools.chain(*sample, headers)))
    explicit = {
        role: find_column(table_name, name, all_headers) for role, name in source.columns if name is not None
    }
    unassigned = [header for header in headers if header not in explicit.values()]

    def find_columns(role: str) -> list[str]:
        return [explicit[role]] if role in explicit else [h for h in unassigned if get_column_role(h) == role]

    drafts, corrections = find_columns("draft"), find_columns("correction")
    is_unresolved = len(drafts) != 1 or (not corrections and source.kind in (None, "corrected"))
    if (
        is_unresolved
        and "draft" not in explicit
        and (pair := _find_unlabeled_pair(headers, corrections, sample))
    ):
        drafts, corrections = [pair[0]], [pair[1]]
        unassigned = [header for header in unassigned if header not in pair]
    elif not drafts and len(headers) == 1 and not corrections:
        drafts = list(headers)
    elif not drafts and corrections and source.kind == "clean":
        drafts, corrections = corrections[:1], []
    draft = _require_one_draft(table_name, drafts, corrections, headers)
    if "correction" not in explicit:
        corrections = _drop_label_columns(table_name, draft, corrections, sample, source)
    if not corrections and source.kind is None:
        _reject_unused_annotations(table_name, draft, headers, sample)
    # Published collections credit a few publishers as authors, and repeat a title at each reading level.
    writers = [] if {"paragraphs", "title"} <= set(headers) else find_writer_columns(unassigned)
    mapping = ColumnMapping(
        draft,
        tuple(corrections),
        writer=explicit.get("writer") or next(iter(writers), None),
        essay=next(_filter_headers(headers, _ESSAY_HEADERS), None),
        image=next(iter(find_columns("picture")), None),
        prompt=next(_filter_headers(headers, ("instruction", "prompt")), None),
    )
    # Elsewhere than in captions and in a Hugging Face ImageFolder, a file name can be that of a scanned essay.
    if not mapping.image and (mapping.is_clean or PurePath(table_name).stem == "metadata"):
        file_columns = _filter_headers(headers, _FILE_HEADERS)
        image = next(
            (h for h in file_columns if str(sample[0].get(h)).lower().endswith(IMAGE_SUFFIXES)), None
        )
        return mapping._replace(image=image)
    return mapping


def _filter_headers(headers: Sequence[str], names: Sequence[str]) -> Iterator[str]:
    return (header for header in headers if normalize_header(header) in names)


def _find_unlabeled_pair(
    headers: Sequence[str], corrections: Sequence[str], sample: Sequence[Row]
) -> tuple[str, str] | None:
    """Find a draft and its correction in two columns without headers, or in a prompt and its completion."""
    if list(headers) == ["1", "2"]:
        pairs = [("1", "2")]
    else:
        completions = corrections or list(_filter_headers(headers, _COMPLETION_HEADERS))
        pairs = list(itertools.product(_filter_headers(headers, _PROMPT_HEADERS), completions))
    return next((pair for pair in pairs if _compare_columns(*pair, sample) > MIN_CORRECTION_SIMILARITY), None)


def _require_one_draft(
    table_name: str, drafts: Sequence[str], corrections: Sequence[str], headers: Sequence[str]
) -> str:
    if len(drafts) == 1:
        return drafts[0]
    if not drafts and corrections:
        others = ", ".join(header for header in headers if header not in corrections)
        remedy = (
            f"add ,draft=COLUMN to the path to choose from {others}"
            if others
            else "add the drafts as a column"
        )
        raise AltransError(
            f"{table_name}: has corrections in '{corrections[0]}' but no draft column; {remedy}, "
            "or add ,kind=clean to train on the corrections as correct text"
        )
    raise AltransError(
        f"{table_name}: cannot tell which of the columns {', '.join(drafts or headers):.300} contains the drafts; "
        "add ,draft=COLUMN to the path, and ,correction=COLUMN if there are corrections"
    )


def _drop_label_columns(
    table_name: str, draft: str, candidates: Sequence[str], sample: Sequence[Row], source: Source
) -> list[str]:
    """A column named "target" or "correct" can also hold class labels."""
    related = [
        h for h in candidates if _compare_columns(draft, h, sample, default=100) >= _MAX_UNRELATED_SIMILARITY
    ]
    if candidates and not related and source.kind is None:
        raise AltransError(
            f"{table_name}: the column '{candidates[0]}' does not look like a correction of '{draft}'; "
            f"add ,correction={candidates[0]} to the path if it is, or else ,kind=uncorrected"
        )
    return related


def _reject_unused_annotations(
    table_name: str, draft: str, headers: Sequence[str], sample: Sequence[Row]
) -> None:
    """Reading corrected text as uncorrected would silently discard its corrections."""
    if all(_SERIALIZED_ANNOTATION.search(str(row.get(draft))) for row in sample):
        raise AltransError(
            f"{table_name}: the column '{draft}' contains whole conversations; "
            "export them as JSON Lines with a 'messages' list, or as draft and correction columns"
        )
    for header in headers:
        if header == "edits" and any(str(row.get(header)).startswith(("[[", "[{", "{")) for row in sample):
            raise AltransError(
                f"{table_name}: the column 'edits' is read only beside 'text' in JSON Lines or Parquet; "
                "export the table in that form, or add ,kind=uncorrected to the path"
            )
        if (
            header != draft
            and _compare_columns(draft, header, sample, strip=False) > MIN_CORRECTION_SIMILARITY
        ):
            raise AltransError(
                f"{table_name}: the column '{header}' looks like a correction of '{draft}'; "
                f"add ,correction={header} to the path if it is, or else ,kind=uncorrected"
            )


def _compare_columns(
    first: str, second: str, sample: Sequence[Row], *, default: float = 0, strip: bool = True
) -> float:
    """Return the median similarity of two columns, or `default` if no row fills both.

    With `strip`, a pair that is similar once its instruction is removed counts as similar.
    """
    similarities = []
    for row in sample:
        if (drafts := parse_cell(row.get(first))) and (others := parse_cell(row.get(second))):
            draft = " ".join(map(str, drafts))
            other = " ".join(map(str, others)) if len(drafts) > 1 else str(others[0])
            similarity = compute_similarity(draft, other)
            stripped = compute_similarity(*strip_instruction(draft, other)[:2]) if strip else 0
            similarities.append(
                max(similarity, stripped) if stripped > MIN_CORRECTION_SIMILARITY else similarity
            )
    return statistics.median(similarities) if similarities else default
