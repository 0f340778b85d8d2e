"""Image caption data sets in their distribution formats, and the lookup of their image files."""

import os
import pickle
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from altrans.data.readers.context import NumberedRow, ReadContext, Row
from altrans.data.readers.essays import collapse_whitespace
from altrans.data.readers.text_io import read_json_values, read_numbered_lines
from altrans.data.records import Record
from altrans.data.sources import Source
from altrans.data.splits import compute_digest
from altrans.errors import AltransError
from altrans.files import get_cache_directory, write_atomically
from altrans.text.actions import capitalize
from altrans.text.detokenization import detokenize_tokens

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
FLICKR_CAPTIONS = "Flickr8k.token.txt"
FLICKR_SPLIT = re.compile(r"Flickr_8k\.\w+Images\.txt")
REFCOCO_REFS = re.compile(r"refs\(\w+\)\.p")

_IMAGE_DIRECTORIES = ("", "images", "Images", "pictures", "photos")
_DATASET_DIRECTORIES = (
    *("", "train2017", "val2017", "train2014", "val2014", "VG_100K", "VG_100K_2"),
    *("Flicker8k_Dataset", "Flickr8k_Dataset", "flickr30k-images", "flickr30k_images"),
)
_MAX_OTHER_CAPTIONS = 500
_URL = re.compile(r"https?://")


class ImageResolver:
    """Finds images under `source.pictures`, or else beside the captions and where public data sets extract."""

    def __init__(self, captions_path: Path, source: Source, sibling_directories: Sequence[str] = ()) -> None:
        parent = captions_path.absolute().parent
        self._roots = (
            [Path(source.pictures).expanduser().absolute()]
            if source.pictures
            else [parent, parent.parent, *(parent.parent / name for name in sibling_directories)]
        )
        self._cache: dict[str, Path] = {}

    @cached_property
    def _directories(self) -> list[Path]:
        parents = [root / name for root in self._roots for name in _IMAGE_DIRECTORIES]
        return [
            path for parent in parents for name in _DATASET_DIRECTORIES if (path := parent / name).is_dir()
        ]

    def resolve_path(self, name: str, origin: str, *aliases: str) -> Path:
        if name not in self._cache:
            relative_paths = [alias.strip().replace("\\", "/") for alias in (name, *aliases)]
            candidates = (directory / path for directory in self._directories for path in relative_paths)
            if not (image_path := next(filter(os.path.isfile, candidates), None)):
                raise AltransError(
                    f"{origin}: the image {name[:200]} is missing from {self._roots[0]}; "
                    "if the images are elsewhere, add ,pictures=DIRECTORY to the path"
                )
            self._cache[name] = image_path
        return self._cache[name]


def cache_image(content: bytes, suffix: str) -> Path:
    """Store an embedded image in the cache, named by its digest."""
    path = get_cache_directory("unpacked") / f"{compute_digest(content)}{suffix}"
    if not path.exists():
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return path


def create_caption_record(text: str, image_path: Path, origin: str, **fields: Any) -> Record:
    # COCO's editions and RefCOCO give one image different prefixes.
    group = re.sub(r"^COCO_[a-z]+\d{4}_", "", image_path.name)
    return Record(
        collapse_whitespace(text), clean=True, picture=image_path, group=group, origin=origin, fields=fields
    )


def collate_captions(records: Iterable[Record]) -> list[Record]:
    """Drop empty and duplicate captions, and attach each image's other captions."""
    return attach_other_captions(list({(r.picture, r.draft): r for r in records if r.draft}.values()))


def attach_other_captions(records: Sequence[Record]) -> list[Record]:
    """Put the other captions of each record's image in `fields["captions"]`."""
    captions = defaultdict(list)
    for record in records:
        captions[record.picture].append(record.draft)

    def attach_captions(record: Record) -> Record:
        others = tuple(
            text for text in captions[record.picture][:_MAX_OTHER_CAPTIONS] if text != record.draft
        )
        return replace(record, fields={**record.fields, "captions": others})

    return [attach_captions(record) if record.picture else record for record in records]


def _normalize_caption(caption: str) -> str:
    """Add the capital and the period that crowd workers often omit, since captions are used as correct text."""
    text = capitalize(caption.strip())
    return text + "." if text[-1:].isalnum() else text


@contextmanager
def _report_malformed(origin: str, description: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise AltransError(f"{origin}: malformed {description}: {error} is missing") from None
    except (AttributeError, TypeError, ValueError, EOFError, RecursionError, pickle.UnpicklingError) as error:
        raise AltransError(f"{origin}: malformed {description}: {error}") from None


def read_coco_records(path: Path, document: Row, source: Source) -> list[Record]:
    resolver = ImageResolver(path, source)
    with _report_malformed(str(path), "COCO file"):
        file_names = {image["id"]: image["file_name"] for image in document["images"]}
        annotations = list(document["annotations"])
    records = []
    for number, annotation in enumerate(annotations, 1):
        origin = f"{path}: annotation {number}"
        with _report_malformed(origin, "COCO caption"):
            if annotation["image_id"] not in file_names:
                raise ValueError(f"no image has the id {annotation['image_id']!r}")
            image_path = resolver.resolve_path(file_names[annotation["image_id"]], origin)
            records.append(
                create_caption_record(_normalize_caption(annotation["caption"]), image_path, origin)
            )
    return collate_captions(records)


def read_karpathy_records(path: Path, images: Iterable[Row], context: ReadContext) -> list[Record]:
    """Read the image list of Karpathy's splits: `dataset_coco.json`, `dataset_flickr30k.json` and the like."""
    resolver = ImageResolver(path, context.source)
    with _report_malformed(str(path), "caption file"):
        selected = list(context.filter_split(enumerate(images, 1)))
    records = []
    for number, image in selected:
        origin = f"{path}: image {number}"
        with _report_malformed(origin, "image entry"):
            name = image["filename"]
            image_path = resolver.resolve_path(str(Path(image.get("filepath") or "", name)), origin, name)
            for sentence in image["sentences"]:
                text = sentence if isinstance(sentence, str) else sentence["raw"]
                records.append(create_caption_record(_normalize_tokenized_caption(text), image_path, origin))
    return collate_captions(records)


def _normalize_tokenized_caption(caption: str) -> str:
    """Flickr's captions are tokenized. The spacing of raw text does not change."""
    return _normalize_caption(detokenize_tokens(caption.split())[0])


class _DataOnlyUnpickler(pickle.Unpickler):
    """Loads only built-in containers, strings and numbers, so a file cannot run code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it would run {module}.{name}")


def read_refcoco_split(path: Path, context: ReadContext) -> list[Record]:
    """Read one split of RefCOCO's `refs(NAME).p`, with the boxes of the `instances.json` beside it."""
    instances_path = path.with_name("instances.json")
    if not instances_path.is_file():
        raise AltransError(f"{path}: its boxes are in {instances_path}, which is missing")
    with _report_malformed(str(instances_path), "RefCOCO file"):
        documents = read_json_values(instances_path)
        boxes = {item["id"]: item["bbox"] for _, document in documents for item in document["annotations"]}
    with _report_malformed(str(path), "RefCOCO file"), path.open("rb") as file:
        rows = [
            (number, {"img_id": ref["file_name"], "sents": sentence["sent"], "bbox": boxes[ref["ann_id"]]})
            for number, ref in enumerate(_DataOnlyUnpickler(file, encoding="latin-1").load(), 1)
            if ref["split"] == ("val" if context.split == "valid" else "train")
            for sentence in ref["sentences"]
        ]
    return read_refcoco_records(path, rows, context.source)


def read_refcoco_records(path: Path, rows: Iterable[NumberedRow], source: Source) -> list[Record]:
    """Read referring expressions. `fields["box"]` is (x, y, width, height) in the original image's pixels."""
    resolver = ImageResolver(path, source, sibling_directories=["coco"])
    records = []
    for number, (line, row) in enumerate(rows, 1):
        origin = f"{path}:{line}: item {number}"
        with _report_malformed(origin, "RefCOCO expression"):
            name = f"{row['img_id'].rpartition('_')[0]}.jpg"
            image_path = resolver.resolve_path(name, origin, name.rpartition("_")[2])
            records.append(create_caption_record(row["sents"], image_path, origin, box=tuple(row["bbox"])))
    return collate_captions(records)


def read_visual_genome_records(path: Path, rows: Iterable[NumberedRow], source: Source) -> list[Record]:
    """Read region descriptions. `fields["box"]` is (x, y, width, height)."""
    resolver = ImageResolver(path, source)
    records = []
    for number, (line, row) in enumerate(rows, 1):
        origin = f"{path}:{line}: item {number}"
        with _report_malformed(origin, "Visual Genome region"):
            for region in row["regions"]:
                image_path = resolver.resolve_path(f"{region['image_id']}.jpg", origin)
                box = tuple(region[key] for key in ("x", "y", "width", "height"))
                records.append(create_caption_record(region["phrase"], image_path, origin, box=box))
    return collate_captions(records)


def read_flickr_records(path: Path, source: Source) -> list[Record]:
    """`path` is the captions file, or a split's image list that selects from it."""
    captions_path = path.with_name(FLICKR_CAPTIONS)
    image_names = None if path == captions_path else {name.strip() for _, name in read_numbered_lines(path)}
    resolver = ImageResolver(path, source)
    records = []
    for number, line in read_numbered_lines(captions_path):
        origin = f"{captions_path}:{number}"
        if not (match := re.fullmatch(r"(\S+)#\d+\s+(.*)", line)):
            raise AltransError(f"{origin}: expected 'IMAGE#NUMBER', a tab and a caption")
        if image_names is None or match[1] in image_names:
            image_path = resolver.resolve_path(match[1], origin)
            records.append(create_caption_record(_normalize_tokenized_caption(match[2]), image_path, origin))
    return collate_captions(records)


def is_conceptual_captions(path: Path) -> bool:
    cells = next((line for _, line in read_numbered_lines(path)), "").split("\t")
    return len(cells) == 2 and any(map(_URL.match, cells))


def read_conceptual_records(path: Path) -> Iterator[Record]:
    """Read the captions without fetching images. CC12M has the URL first; CC3M has it last, and is tokenized."""
    for number, line in read_numbered_lines(path):
        cells = line.strip().split("\t")
        if len(cells) != 2 or not any(map(_URL.match, cells)):
            raise AltransError(f"{path}:{number}: expected a URL and a caption, separated by a tab")
        url, caption = cells if _URL.match(cells[0]) else reversed(cells)
        text = collapse_whitespace(caption) if url == cells[0] else detokenize_tokens(caption.split())[0]
        yield Record(
            text, clean=True, group=compute_digest(url), origin=f"{path}:{number}", fields={"url": url}
        )
