"""Parsing table cells that contain one text or a list of texts."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from typing import Any

from rapidfuzz import fuzz

MIN_CORRECTION_SIMILARITY = 65
"""The `compute_similarity` above which one text looks like a correction of another."""

_MAX_COMPARED_CHARACTERS = 20_000
_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_ITEMS = rf"\s*+(?:(?:{_STRING}|None|null|nan)\s*+,?\s*+)*+"
# JSON, Python and NumPy lists; sets and PostgreSQL arrays; R vectors; and tuples, which need a comma.
_LIST_LITERAL = re.compile(
    rf"(?:array\(|list\()?\[{_ITEMS}\](?:,\s*dtype=[\w<'\"]+)?\)? | \{{{_ITEMS}\}} | c\({_ITEMS}\)"
    rf"| \((?=\s*{_STRING}\s*,){_ITEMS}\)",
    re.VERBOSE | re.DOTALL,
)
_ALTERNATIVE_SEPARATORS = (r"\|+", r"<sep>|\[SEP\]", r"\t", r"\n", r" /+ ", r";", r"(?<=[.!?]), ?")


def compute_similarity(first: str, second: str) -> float:
    """Return the case-insensitive similarity in [0, 100]. It takes quadratic time, so long texts are truncated."""
    return fuzz.ratio(first[:_MAX_COMPARED_CHARACTERS].lower(), second[:_MAX_COMPARED_CHARACTERS].lower())


def parse_cell(value: Any) -> list[Any]:
    """Return the items of a list or of a serialized list, or else the one value. Blank items are dropped."""
    items = value if isinstance(value, list) else [value]
    if isinstance(value, str) and _LIST_LITERAL.fullmatch(value.strip()):
        items = list(map(_parse_string, re.findall(_STRING, value.partition("], dtype=")[0], re.DOTALL)))
    return [item for item in items if (item.strip() if isinstance(item, str) else item is not None)]


def _parse_string(literal: str) -> str:
    """Literals are parsed one by one because NumPy omits the commas, and Python would concatenate them."""
    try:
        return json.loads(literal, strict=False)
    except ValueError:
        try:
            with warnings.catch_warnings(action="ignore"):  # An unknown escape is kept as it is.
                return ast.literal_eval(literal)
        except (ValueError, SyntaxError):
            return literal[1:-1]


def is_token_list(texts: Sequence[str]) -> bool:
    return len(texts) > 2 and all(len(text.split()) == 1 for text in texts)


def split_alternatives(correction: str, draft: str) -> list[str]:
    """Split `a || b` and the like, if every part resembles `draft` more than the whole cell does."""
    if len(correction) > 1.5 * len(draft):
        threshold = max(MIN_CORRECTION_SIMILARITY, compute_similarity(draft, correction))
        is_bracketed = correction[0] + correction[-1] in ("[]", "{}") and draft[:1] != correction[0]
        for separator in _ALTERNATIVE_SEPARATORS:
            parts = [
                part.strip() for part in re.split(separator, correction[1:-1] if is_bracketed else correction)
            ]
            parts = list(filter(None, parts))
            if len(parts) > 1 and all(compute_similarity(draft, part) > threshold for part in parts):
                return parts
    return [correction]
