"""Dispatching a file to the reader for its format."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from altrans.data.readers import captions, essays
from altrans.data.readers.archives import read_archive_records
from altrans.data.readers.bea import parse_bea_essay
from altrans.data.readers.context import ReadContext
from altrans.data.readers.m2 import read_m2_records
from altrans.data.readers.parallel import read_parallel_rows
from altrans.data.readers.tables.objects import read_objects, unnest_objects
from altrans.data.readers.tables.records import read_table_records
from altrans.data.readers.tables.rows import read_tables
from altrans.data.readers.text_io import get_format_suffix, read_numbered_lines, read_text
from altrans.data.records import Record
from altrans.data.sources import Columns, SourceKind
from altrans.data.splits import group_consecutive_records
from altrans.errors import AltransError

_OBJECT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet", ".arrow")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_PROSE_SUFFIXES = (".txt", ".md", ".docx")
_WIKITEXT_SUFFIXES = (".raw", ".tokens")
SUFFIXES = (".m2", *_OBJECT_SUFFIXES, *_TABLE_SUFFIXES, *_PROSE_SUFFIXES, *_WIKITEXT_SUFFIXES, ".tar", ".xz")


def read_file_records(path: Path, context: ReadContext) -> Iterator[Record]:
    """Yield the file's records, converted to the source's `kind`."""
    kind = context.source.kind
    has_records = has_corrections = False
    for record in _dispatch_reader(path, context):
        # A sentence that the annotators deleted entirely is not a correction to learn.
        if any(record.corrections) or not record.corrections:
            has_records, has_corrections = True, has_corrections or bool(record.corrections)
            for converted in convert_to_kind([record], kind):
                essays.check_alignment_size(converted)
                yield converted
    if kind == "corrected" and has_records and not has_corrections:
        raise AltransError(f"{path}: contains no corrections; name their column with ,correction=COLUMN")


def convert_to_kind(records: Iterable[Record], kind: SourceKind | None) -> Iterable[Record]:
    """Corrected text converts to uncorrected text by its drafts, and to clean text by its corrections."""
    if kind == "uncorrected":
        return (replace(record, corrections=(), flagged=(), clean=False) for record in records)
    if kind == "clean":
        return (
            replace(
                record, draft=next(filter(None, record.corrections), record.draft), corrections=(), clean=True
            )
            for record in records
            if not record.flagged
        )
    return records


def _dispatch_reader(path: Path, context: ReadContext) -> Iterable[Record]:
    suffix, source = get_format_suffix(path), context.source
    if references := context.references.get(path):
        rows = read_parallel_rows(path, references)
        return group_consecutive_records(read_table_records(path, str(path), rows, context))
    if path.name == captions.FLICKR_CAPTIONS or captions.FLICKR_SPLIT.fullmatch(path.name):
        return captions.read_flickr_records(path, source)
    if captions.REFCOCO_REFS.fullmatch(path.name):
        return captions.read_refcoco_split(path, context)
    if suffix == ".m2":
        return read_m2_records(path)
    if suffix in _OBJECT_SUFFIXES:
        return _read_object_records(path, context)
    if suffix == ".tsv" and captions.is_conceptual_captions(path):
        return captions.read_conceptual_records(path)
    if suffix in _TABLE_SUFFIXES or (suffix == ".txt" and (source.columns != Columns() or _is_table(path))):
        tables = read_tables(str(path), path, dict(source.columns).values())
        return (record for name, rows in tables for record in read_table_records(path, name, rows, context))
    if suffix in _WIKITEXT_SUFFIXES:
        return essays.read_wikitext_records(path)
    if essays.OPENWEBTEXT_DOCUMENT.fullmatch(path.name):
        return essays.split_essay_text(read_text(path), str(path), clean=True)
    if suffix in _PROSE_SUFFIXES:
        return essays.read_prose_records(path, context)
    if suffix in (".tar", ".tgz") or path.suffix.lower() == ".xz":
        return read_archive_records(path)
    raise AltransError(f"{path}: unsupported file format; save it as one of {' '.join(SUFFIXES)}")


def _is_table(path: Path) -> bool:
    """Spreadsheets save tab-separated text as .txt, and one edition of Flickr8k is a CSV file named .txt."""
    lines = (line.strip() for _, line in read_numbered_lines(path))
    first_line = next(lines, "")
    has_tab = Counter("\t" in line for line in itertools.chain([first_line], lines))
    return first_line == "image,caption" or has_tab[True] > has_tab[False]


def _read_object_records(path: Path, context: ReadContext) -> Iterable[Record]:
    """Recognize a data set by the keys of its first object, unless the source names its columns."""
    source = context.source
    rows = unnest_objects(path, read_objects(path), source.columns)
    if not (head := list(itertools.islice(rows, 1))):
        return ()
    rows, first = itertools.chain(head, rows), head[0][1]
    keys = first.keys() if source.columns == Columns() else set()
    if {"text", "edits"} <= keys:
        selected = context.filter_split(rows)
        return (record for line, essay in selected for record in parse_bea_essay(essay, f"{path}:{line}"))
    if {"images", "annotations"} <= keys:
        return captions.read_coco_records(path, first, source)
    if "images" in keys and keys <= {"images", "dataset"}:
        return captions.read_karpathy_records(path, first["images"], context)
    if {"filename", "sentences", "split"} <= keys and "image" not in keys:
        return captions.read_karpathy_records(path, (row for _, row in rows), context)
    if {"img_id", "sents"} <= keys:
        return captions.read_refcoco_records(path, rows, source)
    if "regions" in keys:
        return captions.read_visual_genome_records(path, rows, source)
    return read_table_records(path, str(path), rows, context)
