"""License classes, which a policy inherits from its data, its parent and its judges."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from altrans.data.records import Record
from altrans.settings import Settings

License = Literal["commercial", "share-alike", "non-commercial", "unknown"]
_STRICTEST_FIRST = ("non-commercial", "unknown", "share-alike", "commercial")

_PERMISSIVE_MODELS = re.compile(
    r"""
    ((FacebookAI|distilbert|facebook|google|google-bert|openai-community|sentence-transformers)/)?
    ( all-MiniLM-L(6|12)-v2 | bert-base-(un)?cased | dinov2-small | distilbert-base-uncased | (distil)?gpt2
    | (distil)?roberta-base | roberta-large | siglip-base-patch16-224 )
    """,
    re.VERBOSE,
)
_NON_COMMERCIAL_FILES = re.compile(
    r".*\.bea19\.m2 | ([ABCN]|fce)\.(train|dev|test)\..* | CWEB-.* | Flickr_?8k\..* | clear_open\.jsonl",
    re.VERBOSE,
)
_NON_COMMERCIAL_FIELDS = ({"userid", "cefr"}, {"script-s", "l1"}, {"text_id_kaggle"})
_SHARE_ALIKE_PATHS = re.compile(
    r"/wiki\.(train|valid|test)\b[^/]*\.(raw|tokens)$|/onestop\.jsonl$|/realec/[^/]+$"
)
# Free software licenses say "noncommercially" and "commercial or non-commercial"; neither must match.
_NON_COMMERCIAL_CLAUSE = re.compile(rb"(?i)(?<! or )non-?commercial\b|\bBY-NC\b")


class ProvenanceEntry(Settings):
    """A data source or model that a policy was trained with."""

    role: Literal["data", "encoder", "judge"]
    name: str
    license: License


def get_strictest_license(licenses: Iterable[License]) -> License:
    return min(licenses, key=_STRICTEST_FIRST.index)


def permits_commercial_use(license: License) -> bool:
    """Share-alike licenses permit it, on condition of attribution and of the same license for derived works."""
    return license in ("commercial", "share-alike")


def get_model_license(name: str) -> License:
    """Well-known hub models under the MIT or Apache license are commercial; any other is unknown."""
    return "commercial" if _PERMISSIVE_MODELS.fullmatch(name) else "unknown"


def infer_license(files: Sequence[Path], records: Iterable[Record]) -> License:
    """Recognize public data sets by file and column names. A license file can only make the result stricter."""
    field_sets = {frozenset(record.fields) for record in records}
    directories = {directory for path in files for directory in path.absolute().parents[:2]}
    if (
        any(signature <= names for signature in _NON_COMMERCIAL_FIELDS for names in field_sets)
        or any(_NON_COMMERCIAL_FILES.fullmatch(path.name) for path in files)
        or any(map(_has_non_commercial_license_file, directories))
    ):
        return "non-commercial"
    is_share_alike = all(_SHARE_ALIKE_PATHS.search(path.absolute().as_posix()) for path in files)
    return "share-alike" if is_share_alike else "unknown"


def _has_non_commercial_license_file(directory: Path) -> bool:
    paths = directory.glob("licen[cs]e*", case_sensitive=False)
    return any(path.is_file() and _NON_COMMERCIAL_CLAUSE.search(path.read_bytes()) for path in paths)
