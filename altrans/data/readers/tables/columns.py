"""The meaning of column headers."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path

from altrans.errors import AltransError, suggest_name
from altrans.text.word_lists import parse_word_set

_FILLER_WORDS = parse_word_set("text texts sentence sentences essay version full the s")
_HEADERS_BY_ROLE = {
    "draft": parse_word_set(
        """draft drafts source src original orig incorrect uncorrected input learner student_writing before
        erroneous wrong ungrammatical bad paragraph paragraphs content body answer response
        caption captions"""
    ),
    "correction": parse_word_set(
        """correction corrections corrected correct target tgt trg reference references ref revision revised
        edited fixed output after gold good grammatical"""
    ),
    "writer": parse_word_set(
        """writer author student pupil user userid writer_id author_id student_id learner_id user_id
        student_name"""
    ),
    "picture": parse_word_set(
        "picture image photo img image_path image_file image_name picture_path picture_file"
    ),
}
_PERSONAL_NAME = re.compile(r"((what_is_)?your_|(pupil|learner)_(s_)?)?(full_)?name")


def normalize_header(header: str) -> str:
    """Convert to snake_case."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()))


@lru_cache(maxsize=1024)
def get_column_role(header: str) -> str | None:
    """Return the `Columns` field that `header` denotes, ignoring case, digits and filler words."""
    words = re.findall(r"[a-z]+", normalize_header(header))
    name = "_".join(word for word in words if word not in _FILLER_WORDS)
    if words and not name:
        return "draft"
    return next((role for role, names in _HEADERS_BY_ROLE.items() if name in names), None)


def find_writer_columns(headers: Collection[str]) -> list[str]:
    """Return the columns that can group a corpus by writer, the most specific first.

    The held-out split of stored runs depends on the result, so it must not change.
    """
    name_columns = [header for header in headers if _PERSONAL_NAME.fullmatch(normalize_header(header))]
    return [header for header in headers if get_column_role(header) == "writer"] + name_columns


def find_column(table_name: Path | str, name: str, headers: Sequence[str]) -> str:
    """Resolve `name`, which is a header or a 1-based column index."""
    if name in headers:
        return name
    if matches := [header for header in headers if normalize_header(header) == normalize_header(name)]:
        return matches[0]
    if name.isdecimal() and 1 <= int(name) <= len(headers):
        return headers[int(name) - 1]
    raise AltransError(f"{table_name}: has no column '{name}'; {suggest_name(name, headers)}")
