"""Sentence segmentation."""

import re
from itertools import pairwise

import sentencex

from altrans.text.edits import Span

_MISTAKEN_FOR_ABBREVIATION = re.compile(r"(?<=\s)(?:me|no|may|art|miss|man|sat|sun|etc)\.\s+(?=[A-Z])")
"""sentencex treats these ordinary words as abbreviations, and misses the boundary after them."""

_LONG_RUN = re.compile(r"(?<!\S)\S{200,}")
"""sentencex takes quadratic time over text with no spaces, such as Chinese."""


def split_sentences(text: str) -> list[Span]:
    """Return the span of each sentence without surrounding whitespace. One line break is not a boundary."""
    spaced = _LONG_RUN.sub(lambda run: re.sub(r"(.{199}).", r"\1 ", run[0]), text)
    boundaries = {match["start_index"] for match in sentencex.get_sentence_boundaries("en", spaced)}
    boundaries.update(match.end() for match in _MISTAKEN_FOR_ABBREVIATION.finditer(text))
    spans = []
    for start, end in pairwise(sorted({0, *boundaries, len(text)})):
        segment = text[start:end]
        if trimmed := segment.strip():
            start += len(segment) - len(segment.lstrip())
            spans.append((start, start + len(trimmed)))
    return spans
