"""Converting table rows to records: parallel text, essays, clean paragraphs or captions."""

import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath

from altrans.data.readers import tokenized
from altrans.data.readers.captions import IMAGE_SUFFIXES, ImageResolver, attach_other_captions, cache_image
from altrans.data.readers.context import NumberedRow, ReadContext, Row
from altrans.data.readers.essays import split_into_sentences
from altrans.data.readers.tables.cells import (
    compute_similarity,
    is_token_list,
    parse_cell,
    split_alternatives,
)
from altrans.data.readers.tables.columns import normalize_header
from altrans.data.readers.tables.instructions import InstructionStripper
from altrans.data.readers.tables.mapping import infer_column_mapping
from altrans.data.records import Record
from altrans.data.splits import compute_digest
from altrans.errors import AltransError
from altrans.text.tokenization import SURROGATE

_Example = tuple[str, list[str]]
"""A draft and its corrections."""

_SAMPLE_ROWS = 30
_MAX_TRACKED_COLUMNS = 200


def read_table_records(
    path: Path, table_name: str, rows: Iterable[NumberedRow], context: ReadContext
) -> Iterable[Record]:
    """Read `rows` in one pass. The columns and the text conventions are inferred from the first rows."""
    rows = context.filter_split(rows)
    if not (sample := list(itertools.islice(rows, _SAMPLE_ROWS))):
        return ()
    parser = _RowParser(path, table_name, sample, context)
    records = (
        record for line, row in itertools.chain(sample, rows) for record in parser.parse_row(line, row)
    )
    return (
        attach_other_captions(list(records)) if parser.mapping.image and parser.mapping.is_clean else records
    )


class _RowParser:
    def __init__(
        self, path: Path, table_name: str, sample: Sequence[NumberedRow], context: ReadContext
    ) -> None:
        self._name, self._context = table_name, context
        self._sample = [row for _, row in sample]
        self._headers = dict.fromkeys(header for row in self._sample for header in _get_used_headers(row))
        self.mapping = infer_column_mapping(table_name, list(self._headers), self._sample, context.source)
        self._image_resolver = ImageResolver(path, context.source)

        examples = [
            example for line, row in sample for example in self._get_examples(row, f"{table_name}:{line}")
        ]
        self._stripper = InstructionStripper([(draft, texts[0]) for draft, texts in examples if texts])
        pairs = [self._stripper.strip_pair(draft, texts[0] if texts else "") for draft, texts in examples]
        self._has_tokenized_corrections = tokenized.is_tokenized(
            (p.correction for p in pairs), is_trusted=True
        )
        is_clean = (self.mapping.is_clean or context.source.kind == "clean") and not self.mapping.corrections
        self._has_tokenized_drafts = tokenized.is_tokenized(
            (pair.draft for pair in pairs), is_trusted=is_clean or self._has_tokenized_corrections
        )

    def parse_row(self, line: int, row: Row) -> Iterator[Record]:
        origin = f"{self._name}:{line}"
        self._update_mapping(row, origin)
        mapping = self.mapping
        image_path = self._resolve_image(row, origin)
        group = self._get_group(row) or (image_path and image_path.name)
        fields = {
            key: value for key, value in row.items() if key not in (mapping.draft, *mapping.corrections)
        }
        if mapping.image and isinstance(fields.get(mapping.image), dict):
            fields[mapping.image] = str(image_path)
        for example in self._get_examples(row, origin):
            draft, corrections = self._restore_raw_text(*example)
            essay = Record(
                draft,
                tuple(corrections),
                clean=mapping.is_clean,
                picture=image_path,
                group=group or compute_digest(draft),
                origin=origin,
                fields=fields,
            )
            yield from split_into_sentences(essay)

    def _update_mapping(self, row: Row, origin: str) -> None:
        """A column can first appear after the sample, since JSON objects need not share their keys."""
        if len(self._headers) > _MAX_TRACKED_COLUMNS or self._headers.keys() >= set(_get_used_headers(row)):
            return
        self._headers |= dict.fromkeys(_get_used_headers(row))
        mapping = infer_column_mapping(self._name, list(self._headers), self._sample, self._context.source)
        if mapping.corrections and not self.mapping.corrections:
            raise AltransError(f"{origin}: has '{mapping.corrections[0]}', but the rows before it do not")
        self.mapping = mapping

    def _get_examples(self, row: Row, origin: str) -> list[_Example]:
        mapping = self.mapping
        if missing := [column for column in (mapping.draft, *mapping.corrections[:1]) if column not in row]:
            raise AltransError(f"{origin}: has no '{missing[0]}'")
        drafts = _get_texts(row, mapping.draft, origin)
        columns = [_get_texts(row, column, origin) for column in mapping.corrections]
        if is_token_list(drafts):
            return [(" ".join(drafts), [" ".join(tokens) for tokens in columns if tokens])]
        corrections = list(itertools.chain(*columns))
        if corrections and not drafts and not (drafts := _get_texts(row, mapping.prompt, origin)):
            raise AltransError(f"{origin}: has a correction, but its '{mapping.draft}' is empty")
        draft = "\n\n".join(drafts)
        # The corrections are parallel to the drafts, unless each is one annotator's version of the whole.
        if (
            len(drafts) > 1
            and corrections
            and compute_similarity(drafts[0], corrections[0]) > compute_similarity(draft, corrections[0])
        ):
            if any(len(texts) != len(drafts) for texts in columns if texts):
                raise AltransError(f"{origin}: has {len(drafts)} drafts but {len(corrections)} corrections")
            return [(text, texts) for text, *texts in zip(drafts, *filter(None, columns), strict=True)]
        return [
            (draft, [text for correction in corrections for text in split_alternatives(correction, draft)])
        ]

    def _restore_raw_text(self, draft: str, corrections: list[str]) -> _Example:
        """Remove any instruction and tokenization."""
        pairs = [self._stripper.strip_pair(draft, correction) for correction in corrections or [""]]
        draft, corrections = pairs[0].draft, [pair.correction for pair in pairs if corrections]
        if pairs[0].instruction:
            self._context.log_exclusion("the instruction or task prefix", pairs[0].instruction)
        if self._has_tokenized_drafts or self._has_tokenized_corrections:
            self._context.log_exclusion(tokenized.EXCLUSION_MESSAGE)
        return (
            tokenized.detokenize_text(draft) if self._has_tokenized_drafts else draft,
            list(map(tokenized.detokenize_text, corrections))
            if self._has_tokenized_corrections
            else corrections,
        )

    def _resolve_image(self, row: Row, origin: str) -> Path | None:
        column = self.mapping.image
        if column and isinstance(image := row.get(column), dict):  # Hugging Face's Image feature.
            if isinstance(content := image.get("bytes"), bytes):
                suffix = PurePath(str(image.get("path"))).suffix.lower()
                return cache_image(content, suffix if suffix in IMAGE_SUFFIXES else ".jpg")
            row = {column: image.get("path") or image}
        names = _get_texts(row, column, origin)
        return self._image_resolver.resolve_path(names[0], origin) if names else None

    def _get_group(self, row: Row) -> str:
        """Return the writer's normalized name, or else the essay's."""
        cells = (row.get(column) if column else None for column in (self.mapping.writer, self.mapping.essay))
        writer, essay = ("" if cell is None else str(cell) for cell in cells)
        return normalize_header(unicodedata.normalize("NFKC", writer).casefold()) or essay


def _get_used_headers(row: Row) -> Iterator[str]:
    """Spreadsheets save empty columns, which have an index in place of a header."""
    return (header for header, value in row.items() if value != "" or not header.isdecimal())


def _get_texts(row: Row, column: str | None, origin: str) -> list[str]:
    texts = parse_cell(row.get(column)) if column is not None else []
    if not all(isinstance(text, str) for text in texts):
        raise AltransError(f"{origin}: '{column}' must be text, got {row[column or '']!r:.60}")
    if surrogate := SURROGATE.search("".join(texts)):
        raise AltransError(f"{origin}: '{column}' contains the unpaired surrogate {surrogate[0]!a}")
    return texts
