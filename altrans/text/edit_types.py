"""Coarse edit types, classified from the changed words alone."""

from typing import Literal

from rapidfuzz.distance import OSA

from altrans.text.alignment import Change
from altrans.text.dictionary import is_in_dictionary
from altrans.text.function_words import is_function_word
from altrans.text.inflections import convert_adverb, get_lemmas

EditType = Literal[
    "spelling",
    "form",
    "case",
    "order",
    "replace_function",
    "insert_function",
    "delete_function",
    "replace_punctuation",
    "insert_punctuation",
    "delete_punctuation",
    "content",
]


def classify_edit(change: Change) -> EditType:
    """The type `content` covers any edit that inserts, deletes or replaces a content word."""
    old, new = (" ".join(words).lower() for words in (change.old, change.new))
    if old == new:
        return "case"
    if sorted(old.split()) == sorted(new.split()):
        return "order"
    if old and new:
        if _extract_letters(old) and _extract_letters(old) == _extract_letters(new):
            return "spelling"
        if old.isalpha() and not is_in_dictionary(old) and OSA.normalized_similarity(old, new) >= 0.5:
            return "spelling"
        if get_lemmas(old) & get_lemmas(new) or convert_adverb(old) == new:
            return "form"
    # Ignore a case change that is a side effect of the edit.
    words = set(old.split()) ^ set(new.split()) or set(old.split())
    if not all(is_function_word(word) or not any(map(str.isalnum, word)) for word in words):
        return "content"
    inserts, deletes = set(old.split()) < set(new.split()), len(change.new) < len(change.old)
    if any(map(_extract_letters, words)):
        return "insert_function" if inserts else "delete_function" if deletes else "replace_function"
    return "insert_punctuation" if inserts else "delete_punctuation" if deletes else "replace_punctuation"


def _extract_letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))
