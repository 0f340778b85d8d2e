"""Tar archives: essays, OpenWebText, and WebDataset shards such as those of CC12M."""

import io
import json
import lzma
import re
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from altrans.data.readers.captions import IMAGE_SUFFIXES, cache_image, collate_captions, create_caption_record
from altrans.data.readers.essays import OPENWEBTEXT_DOCUMENT, split_essay_text
from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.files import decode_text

_MAX_NESTING = 3
_CAPTION_SUFFIXES = (".txt", ".caption", ".text", ".json")
_CAPTION_KEYS = ("caption", "captions", "txt", "text")
_METADATA_SUFFIX = re.compile(r"\.(url|id|key|cls|class|label|licen[cs]e|source)\.txt$")
_MODALITY_DIRECTORY = re.compile(r"(^|/)(images?|captions?)(?=/)")
_DOCUMENTATION = re.compile(r"(readme|licen[cs]e)\.txt", re.IGNORECASE)


def read_archive_records(path: Path) -> Iterator[Record]:
    """A text member is a caption if its sample has an image, and otherwise an essay."""
    captions: list[Record] = []
    try:
        with path.open("rb") as file:
            yield from _read_members(file, str(path), captions, depth=1)
    except (tarfile.TarError, lzma.LZMAError, zlib.error, EOFError, OSError) as error:
        raise AltransError(f"{path}: cannot read the archive: {str(error).splitlines()[0]}") from None
    yield from collate_captions(captions)


def _read_members(file: IO[bytes], archive_name: str, captions: list[Record], depth: int) -> Iterator[Record]:
    """Yield the essays, and append to `captions`. Members are read in order, since seeking back decompresses again."""
    if depth > _MAX_NESTING:
        raise AltransError(f"{archive_name}: archive nesting exceeds {_MAX_NESTING} levels")
    with tarfile.open(fileobj=file) as archive:
        members = [(PurePosixPath(member.name), member) for member in archive if member.isfile()]
        members = [(name, member) for name, member in members if not name.name.startswith(".")]
        caption_images = _match_images((name for name, _ in members), archive_name)
        image_names = set(caption_images.values())
        image_paths, texts = {}, []
        for name, member in members:
            origin, suffix = f"{archive_name}: {name.with_suffix('')}", name.suffix.lower()
            content = archive.extractfile(member) or io.BytesIO()
            if name in image_names:
                image_paths[name] = cache_image(content.read(), suffix)
            elif name in caption_images:
                texts += [(name, text, origin) for text in _parse_captions(content.read(), suffix, origin)]
            elif suffix in (".xz", ".tar"):
                yield from _read_members(io.BytesIO(content.read()), archive_name, captions, depth + 1)
            elif suffix == ".m2":
                raise AltransError(
                    f"{archive_name}: contains {name}; extract the archive and name its directory"
                )
            elif suffix == ".txt" and not (
                _DOCUMENTATION.fullmatch(name.name) or _METADATA_SUFFIX.search(name.name)
            ):
                is_clean = bool(OPENWEBTEXT_DOCUMENT.fullmatch(name.name))
                yield from split_essay_text(decode_text(content.read(), origin), origin, is_clean)
    captions += (
        create_caption_record(text, image_paths[caption_images[name]], origin) for name, text, origin in texts
    )


def _match_images(names: Iterable[PurePosixPath], archive_name: str) -> dict[PurePosixPath, PurePosixPath]:
    """Map each caption member to its image. As in WebDataset, a sample's key is the name up to its first period."""
    samples = defaultdict(list)
    for name in names:
        samples[
            _MODALITY_DIRECTORY.sub("", f"{name.parent}/").strip("./"), name.name.partition(".")[0]
        ].append(name)
    matches = {}
    for (_, key), sample in samples.items():
        # Of several images with one stem, the last one assigned has the preferred suffix.
        images = {n.stem: n for suffix in IMAGE_SUFFIXES[::-1] for n in sample if n.suffix.lower() == suffix}
        candidates = [name for name in sample if not _METADATA_SUFFIX.search(name.name)] if images else []
        by_suffix = ([n for n in candidates if n.suffix.lower() == suffix] for suffix in _CAPTION_SUFFIXES)
        for name in next(filter(None, by_suffix), []):
            if image := images.get(name.stem) or images.get(key):
                matches[name] = image
            elif len(images) == 1:
                [matches[name]] = images.values()
            elif not name.stem[-1].isdigit():  # Otherwise the number after the period identifies the sample.
                raise AltransError(
                    f"{archive_name}: cannot tell which of {len(images)} images {name} describes"
                )
    return matches


def _parse_captions(content: bytes, suffix: str, origin: str) -> list[str]:
    text = decode_text(content, origin)
    if suffix != ".json":
        return [text]
    try:
        metadata = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise AltransError(f"{origin}: is not valid JSON: {error}") from None
    value = next(filter(None, map(metadata.get, _CAPTION_KEYS)), None) if isinstance(metadata, dict) else None
    return [
        caption for caption in (value if isinstance(value, list) else [value]) if isinstance(caption, str)
    ]
