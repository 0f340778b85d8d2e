"""Line-aligned parallel files, such as `train.src` with `train.trg`, or `dev.source` with `dev.ref0` and `dev.ref1`."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath

from altrans.data.readers.context import NumberedRow
from altrans.data.readers.text_io import get_format_suffix, read_lines, strip_compression_suffix
from altrans.errors import AltransError

_SOURCE_MARKERS = "src|sources?|orig|original|incorrect|uncorrected|err|erroneous|inputs?"
_TARGET_MARKERS = "trg|tgt|targets?|dst|refs?|references?|corr?|correct|corrected|corrections?|gold|outputs?"
_MARKER = re.compile(
    rf"(?<![a-z])(?:(?P<source>{_SOURCE_MARKERS})|(?:{_TARGET_MARKERS})(?P<index>[._-]?\d\d?(?!\d))?)(?![a-z])",
    re.IGNORECASE,
)
_PLAIN_SUFFIX = re.compile(r"|\.(txt|tok|detok|en|\d+)")


def is_parallel_file(path: Path) -> bool:
    """Whether the suffix of `path` is a source or target marker."""
    return bool(_MARKER.fullmatch(get_format_suffix(path)[1:]))


def pair_parallel_files(paths: Iterable[Path]) -> dict[Path, list[Path]]:
    """Map each source file to the target files whose paths differ from its own only in the last marker."""
    sources: dict[tuple[Path, str], Path] = {}
    targets = []
    for path in paths:
        name = f"{path.parent.name}/{strip_compression_suffix(path.name)}"
        if (markers := list(_MARKER.finditer(name))) and (
            is_parallel_file(path) or _PLAIN_SUFFIX.fullmatch(get_format_suffix(path))
        ):
            marker = markers[-1]
            # In "a.ref1" the number is an annotator's, but beside "source1" it belongs to the name.
            ends = [marker.start("index"), marker.end()] if marker["index"] else [marker.end()]
            keys = [(path.parent.parent, f"{name[: marker.start()]}*{name[end:]}") for end in ends]
            if marker["source"]:
                sources.setdefault(keys[0], path)
            else:
                targets.append((keys, path))
    references: dict[Path, dict[PurePath, Path]] = defaultdict(dict)
    for keys, path in targets:
        if source := next(filter(None, map(sources.get, keys)), None):
            references[source].setdefault(strip_compression_suffix(path), path)
    return {source: list(paths_by_name.values()) for source, paths_by_name in references.items()}


def read_parallel_rows(path: Path, references: Sequence[Path]) -> Iterator[NumberedRow]:
    """Skip the lines that are blank on either side, which are whole inserted or deleted sentences."""
    files = [path, *references]
    for number, lines in enumerate(itertools.zip_longest(*map(read_lines, files)), 1):
        draft, *corrections = texts = [(line or "").strip() for line in lines]
        if None in lines and any(texts):
            longer = next(file for file, text in zip(files, texts, strict=True) if text)
            raise AltransError(
                f"{files[lines.index(None)]}: ends after {number - 1:,} lines, but {longer.name} has more; "
                "parallel files must have the same number of lines"
            )
        if draft and any(corrections):
            yield number, {"draft": draft, "correction": corrections}
