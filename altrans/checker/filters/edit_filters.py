"""Rules that reject an edit regardless of its confidence."""

import re
from collections.abc import Collection, Iterator, Sequence

from breame.spelling import get_american_spelling

from altrans.checker.filters.languages import find_foreign_spans
from altrans.checker.filters.names import is_name_change
from altrans.checker.filters.protected_spans import find_protected_spans, is_after_unit
from altrans.checker.filters.style import StyleMatcher
from altrans.checker.segmentation import SentenceWindow, is_allowed_in_fragment
from altrans.text.alignment import split_word_texts
from altrans.text.edits import Span, TextEdit
from altrans.text.inflections import get_lemmas
from altrans.text.quotations import find_verbatim_spans
from altrans.text.tokenization import normalize_quotes, split_words

_EDITABLE, _READ_ONLY, _ISOLATED = range(3)
"""Protection level of a character. `_ISOLATED` also forbids placing text directly next to it."""

_LAYOUT = re.compile(r"[\r\n\t\f\v\u2028\u2029]")


class UserDictionary:
    """Words and phrases that must not be edited, matched case-insensitively."""

    def __init__(self, entries: Collection[str]) -> None:
        self._entries = {tuple(split_word_texts(entry.lower())) for entry in entries} - {()}
        self._lengths = {len(entry) for entry in self._entries}

    def find_spans(self, text: str) -> Iterator[Span]:
        words = split_words(text) if self._entries else []
        lower = [normalize_quotes(word.text).lower() for word in words]
        for length in self._lengths:
            for first in range(len(words) - length + 1):
                if tuple(lower[first : first + length]) in self._entries:
                    yield words[first].start, words[first + length - 1].end


class EditFilter:
    """Checks the edits of one text, each in time independent of the text length."""

    def __init__(
        self, text: str, windows: Sequence[SentenceWindow], words: UserDictionary, style: StyleMatcher
    ) -> None:
        self._text, self._style = text, style
        self._levels = bytearray(len(text) + 1)
        spans = [(span, _READ_ONLY) for span in (*words.find_spans(text), *find_verbatim_spans(text))]
        for start, end, *_ in windows:
            spans += [
                ((start + low, start + high), _READ_ONLY) for low, high in find_foreign_spans(text[start:end])
            ]
        spans += [
            (span, _ISOLATED if is_isolated else _READ_ONLY)
            for span, is_isolated in find_protected_spans(text)
        ]
        for (start, end), level in sorted(spans, key=lambda item: item[1]):
            self._levels[start:end] = bytes([level]) * (end - start)

    def is_allowed(self, edit: TextEdit, window: SentenceWindow) -> bool:
        old = self._text[edit.start : edit.end]
        if self._is_protected(edit) or _LAYOUT.findall(old) != _LAYOUT.findall(edit.replacement):
            return False
        return bool(self._style.find_violation(self._text, edit, window)) or not (
            (old == "´" and not edit.replacement.strip())  # Used as an apostrophe, as in "it´s".
            or (
                _is_dialect_change(old, edit.replacement)
                and not self._style.allows_dialect_change(old, edit.replacement)
            )
            or self._has_name_change(edit)
            or (old.lower() == edit.replacement.lower() and is_after_unit(self._text, edit.start))
            or (window.is_fragment and not is_allowed_in_fragment(self._text, edit, window.start, window.end))
        )

    def _is_protected(self, edit: TextEdit) -> bool:
        text, levels, start, end = self._text, self._levels, edit.start, edit.end
        if any(levels[start:end]) or (start == end and levels[start - 1] and levels[start]):
            return True
        first = (edit.replacement + text[end : end + 1])[:1].strip()
        last = (text[max(start - 1, 0) : start] + edit.replacement)[-1:].strip()
        return bool((first and levels[start - 1] == _ISOLATED) or (last and levels[end] == _ISOLATED))

    def _has_name_change(self, edit: TextEdit) -> bool:
        new = split_word_texts(edit.replacement)
        return any(
            is_name_change(
                self._text, word._replace(start=edit.start + word.start, end=edit.start + word.end), new
            )
            for word in split_words(self._text[edit.start : edit.end])
        )


def _is_dialect_change(old: str, new: str) -> bool:
    """Whether a British spelling becomes American or the reverse, in any inflection of the word."""
    old_words, new_words = ({word.lower() for word in split_word_texts(side)} for side in (old, new))
    return any(
        _get_american_forms(old_word) & _get_american_forms(new_word)
        and (_is_spelling_variant(old_word, new_word) or not get_lemmas(old_word) & get_lemmas(new_word))
        for old_word in old_words - new_words
        for new_word in new_words - old_words
    )


def _is_spelling_variant(old_word: str, new_word: str) -> bool:
    return get_american_spelling(old_word) == get_american_spelling(new_word)


def _get_american_forms(word: str) -> set[str]:
    return {get_american_spelling(form) for form in (word, *get_lemmas(word))}
