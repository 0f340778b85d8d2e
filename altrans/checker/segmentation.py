"""Segmentation of a text into blocks of lines, sentences and windows."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from altrans.text.edits import TextEdit
from altrans.text.function_words import is_function_word
from altrans.text.pos_tagging import get_word_classes, tag_words
from altrans.text.sentences import split_sentences
from altrans.text.tokenization import normalize_quotes, split_words

_LINE = re.compile(r"\S(?:[^\r\n\u2028\u2029]*\S)?")
_BREAK = re.compile(r"\r\n|[\r\n\u2028\u2029]")
_MARKER = re.compile(r"(?:[-*+•◦▪–]|\#{1,6}|\(?(?:\d{1,3}|[a-z])[.)])[ \t]+")
_MIN_WRAP_WIDTH = 40
_CONTEXT_WORDS = 24
_WINDOW_WORDS = 240
"""Rendering an edit is linear in the sentence length, so longer sentences are split into windows."""


class SentenceWindow(NamedTuple):
    """A sentence, or a window of a long sentence. It owns the edits that start in `edit_range`."""

    start: int
    end: int
    edit_range: range
    is_fragment: bool
    """Whether it ends a heading, a list item or another block that is not a sentence."""


def segment_text(text: str) -> list[SentenceWindow]:
    windows: list[SentenceWindow] = []
    for start, end, has_marker in _iter_blocks(text):
        spans = split_sentences(text[start:end])
        is_fragment = has_marker or (len(spans) == 1 and _is_label(text[start:end]))
        for low, high in spans:
            windows += _iter_windows(text, start + low, start + high, is_fragment and start + high == end)
    return windows


def is_allowed_in_fragment(text: str, edit: TextEdit, start: int, end: int) -> bool:
    """The fragment `text[start:end]` must not gain a final period or change its capitalization style."""
    old, new = text[edit.start : edit.end], edit.replacement
    if edit.end == end and new.endswith(".") and not old.endswith("."):
        return False
    is_case_change = old.lower() == new.lower() and new != "I"
    return not (is_case_change and (edit.start == start or new.islower()))


def _iter_blocks(text: str) -> Iterator[tuple[int, int, bool]]:
    """Yield (start, end, has_marker) for each run of wrapped lines, excluding its list or heading marker."""
    lines = list(_LINE.finditer(text))
    boundaries = [n for n in range(1, len(lines)) if not _is_wrapped_line(text, lines[n - 1], lines[n])]
    for first, stop in pairwise([0, *boundaries, len(lines)] if lines else []):
        marker = _MARKER.match(text, *lines[first].span())
        yield marker.end() if marker else lines[first].start(), lines[stop - 1].end(), bool(marker)


def _is_wrapped_line(text: str, line: re.Match[str], next_line: re.Match[str]) -> bool:
    """Whether `next_line` continues `line`. A short line before a capital is a title, greeting or address."""
    if len(_BREAK.findall(text, line.end(), next_line.start())) > 1 or _MARKER.match(next_line[0]):
        return False
    if line[0].startswith(("# ", "##")):
        return False
    is_short = len(line[0]) + len(next_line[0].split(maxsplit=1)[0]) < _MIN_WRAP_WIDTH
    return not (is_short and next_line[0][0].isupper() and not is_function_word(line[0].split()[-1]))


def _is_label(block: str) -> bool:
    """Whether an unpunctuated block is in title case, or is short and has no finite verb."""
    words = split_words(block)
    if len(words) > 12 or not words[-1].text[-1].isalnum():
        return False
    lower = [normalize_quotes(word.text).lower() for word in words]
    content = [word.text for word in words[1:] if word.text.isalpha() and not is_function_word(word.text)]
    tags = tag_words(words, lower)
    if "subject" not in tags and content and all(word[0].isupper() for word in content):
        return True
    return not any(
        tag in ("subject", "be", "have", "do", "modal")
        or (tag == "verb" and "gerund" not in get_word_classes(word).forms)
        for word, tag in zip(lower, tags, strict=True)
    )


def _iter_windows(text: str, start: int, end: int, is_fragment: bool) -> Iterator[SentenceWindow]:
    words = split_words(text[start:end]) if end - start > _WINDOW_WORDS else []
    if len(words) <= _WINDOW_WORDS:
        yield SentenceWindow(start, end, range(start, end + 1), is_fragment)
        return
    for first in range(0, len(words), _WINDOW_WORDS):
        stop = first + _WINDOW_WORDS
        context = words[max(first - _CONTEXT_WORDS, 0) : stop + _CONTEXT_WORDS]
        edit_range = range(
            start + words[first].start, start + words[stop].start if stop < len(words) else end + 1
        )
        yield SentenceWindow(
            start + context[0].start, start + context[-1].end, edit_range, is_fragment and stop >= len(words)
        )
