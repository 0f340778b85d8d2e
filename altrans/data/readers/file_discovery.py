"""Selecting the files of a source to read."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from altrans.console import format_count
from altrans.data.readers.captions import FLICKR_CAPTIONS, FLICKR_SPLIT
from altrans.data.readers.formats import SUFFIXES
from altrans.data.readers.parallel import is_parallel_file, pair_parallel_files
from altrans.data.readers.text_io import get_format_suffix, strip_compression_suffix
from altrans.data.splits import TargetSplit, infer_split
from altrans.errors import AltransError

_IGNORED_FILES = re.compile(
    r"""
    [.~_].* | (readme|licen[cs]e|copying|changelog|citation)([._-].*)?
  | (instances|person_keypoints|stuff|panoptic|image_info)_.*\.json    # COCO's other annotations
  | (image_data|dataset_(infos?|dict)|state|.*_stats)\.json | cache-.*\.arrow
  | flickr8k\.lemma\.token\.txt | flickr8k\.lemma\.txt | (expert|crowdflower)annotations\.txt
    """,
    re.IGNORECASE | re.VERBOSE,
)
_UNSUPPORTED_SUFFIXES = (".doc", ".odt", ".pdf", ".rtf", ".xls", ".ods")
_CONVERTED_SUFFIXES = (".parquet", ".arrow", ".ndjson", ".docx", ".gz", ".bz2", ".xz")
"""Formats that often sit beside a converted or decompressed copy, in order of preference."""


class FileSelection(NamedTuple):
    files: list[Path]

    exclusions: list[str]
    """Each names a file or subdirectory of the source, and why it is not read."""

    references: dict[Path, list[Path]]
    """The correction files of each parallel source file in `files`."""


def select_files(path: Path, split: TargetSplit) -> FileSelection:
    """A file is read whatever its split. A directory gives the files of `split`, without duplicates."""
    if not path.exists():
        raise AltransError(f"{path}: no such file or directory")
    if path.name == FLICKR_CAPTIONS and (image_lists := _find_flickr_lists(path)):
        return FileSelection(*_select_split(path.parent, image_lists, split), {})
    if not path.is_dir():
        return _select_parallel_pair(path) if is_parallel_file(path) else FileSelection([path], [], {})
    all_files = _walk_directory(path)
    references = pair_parallel_files(all_files)
    targets = {strip_compression_suffix(target) for paths in references.values() for target in paths}
    candidates = [file for file in all_files if strip_compression_suffix(file) not in targets]
    readable = [file for file in candidates if file in references or _is_readable(file)]
    if not (unique := _drop_duplicates(readable)):
        raise AltransError(f"{path}: contains no data; the supported files are {' '.join(SUFFIXES)}")
    files, exclusions = _select_split(path, unique, split)
    unsupported = Counter(
        file.suffix.lower() for file in candidates if file.suffix.lower() in _UNSUPPORTED_SUFFIXES
    )
    exclusions += (
        f"*{suffix} ({format_count(count, 'file')}; save as .docx, .txt or .xlsx)"
        for suffix, count in unsupported.items()
    )
    unpaired = (file for file in candidates if is_parallel_file(file) and file not in references)
    exclusions += (f"{file.relative_to(path)} (no parallel file)" for file in unpaired)
    return FileSelection(files, exclusions, references)


def _is_readable(path: Path) -> bool:
    # A .tar.gz in a directory is usually the download that the directory was extracted from.
    return path.suffix.lower() in SUFFIXES or get_format_suffix(path) in set(SUFFIXES) - {".tar"}


def _select_parallel_pair(path: Path) -> FileSelection:
    for source, references in pair_parallel_files(sorted(path.parent.iterdir())).items():
        if path == source or path in references:
            return FileSelection([source], [], {source: references})
    raise AltransError(f"{path}: has no parallel file beside it; name the pair like train.src and train.trg")


def _walk_directory(root: Path) -> list[Path]:
    """Follow symbolic links, but visit each directory once."""
    paths, visited = [], {root.resolve()}
    for parent, directories, names in os.walk(root, followlinks=True):
        visible = sorted(name for name in directories if not name.startswith((".", "__")))
        directories.clear()
        for name in visible:
            if (real_path := Path(parent, name).resolve()) not in visited:
                visited.add(real_path)
                directories.append(name)
        paths += [Path(parent, name) for name in names if not _IGNORED_FILES.fullmatch(name)]
    return sorted(paths)


def _find_flickr_lists(captions_path: Path) -> list[Path]:
    return sorted(path for path in captions_path.parent.iterdir() if FLICKR_SPLIT.fullmatch(path.name))


def _drop_duplicates(files: Sequence[Path]) -> list[Path]:
    """Keep one of the files that hold the same data in different formats."""
    json_names = {(path.parent, _get_dataset_name(path)) for path in files if path.suffix == ".json"}
    json_directories = {directory for directory, _ in json_names}
    m2_names = {(path.parent, path.name.partition(".")[0]) for path in files if path.suffix == ".m2"}
    best_ranks = {
        _get_stem(path): _rank_format(path) for path in sorted(files, key=_rank_format, reverse=True)
    }

    def is_duplicate(path: Path) -> bool:
        if path.suffix == ".m2":  # The JSON form of BEA-2019 has the untokenized text and the writers.
            is_beside_json = path.parent.name == "m2" and path.parent.with_name("json") in json_directories
            return is_beside_json or (path.parent, _get_dataset_name(path)) in json_names
        if path.name == FLICKR_CAPTIONS:
            return bool(_find_flickr_lists(path))
        if is_parallel_file(path) and (path.parent, path.name.partition(".")[0]) in m2_names:
            return True
        return _rank_format(path) > best_ranks[_get_stem(path)]

    return [path for path in files if not is_duplicate(path)]


def _get_dataset_name(path: Path) -> str:
    return ".".join(path.stem.split(".")[:2])


def _get_stem(path: Path) -> PurePath:
    return strip_compression_suffix(path).with_suffix("")


def _rank_format(path: Path) -> int:
    """Lower is preferred."""
    if path.suffix.lower() in _CONVERTED_SUFFIXES:
        return 2 + _CONVERTED_SUFFIXES.index(path.suffix.lower())
    return int(is_parallel_file(path))


def _select_split(root: Path, files: Sequence[Path], split: TargetSplit) -> tuple[list[Path], list[str]]:
    splits = {path: infer_split(path.relative_to(root)) for path in files}
    if split == "valid":
        selected = [path for path in files if splits[path] == "valid"] or [p for p in files if not splits[p]]
        if not selected:
            raise AltransError(f"{root}: has no dev or val split; name the file to evaluate on")
        return selected, []
    if not (selected := [path for path in files if splits[path] in ("train", None)]):
        raise AltransError(
            f"{root}: contains only dev, val or test splits; name a file to train on it anyway"
        )
    excluded = (path.relative_to(root) for path in files if splits[path] in ("valid", "test"))
    return selected, list(dict.fromkeys(map(_format_exclusion, excluded)))


def _format_exclusion(relative_path: Path) -> str:
    """Name the outermost directory that denotes the split, so that its files share one message."""
    paths = [*reversed(relative_path.parents), relative_path]
    outermost = next(path for path in paths if infer_split(path) in ("valid", "test"))
    return f"{outermost.as_posix()} ({'test' if infer_split(outermost) == 'test' else 'validation'} split)"
