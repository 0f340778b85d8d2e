"""Distinguishing proper names, which must not change, from capitalized misspellings."""

import re

from rapidfuzz.distance import OSA

from altrans.text.dictionary import get_zipf_frequency, is_in_dictionary
from altrans.text.function_words import is_function_word
from altrans.text.inflections import convert_adverb, get_inflections, get_lemmas
from altrans.text.tokenization import Word, normalize_quotes
from altrans.text.word_lists import parse_word_set

_SENTENCE_START = re.compile(r"""(?:\A|[.!?:\n"“‘(•*#-])\s*\Z""")
_AFTER_TITLE = re.compile(r"\b(?:Mrs?|Ms|Miss|Dr|Prof)\.?\s+\Z")
_CONNECTIVES = parse_word_set(
    "despite furthermore moreover nevertheless nonetheless nowadays thereby whereas"
)
_CONTEXT_CHARACTERS = 20


def is_name_change(text: str, word: Word, new: list[str]) -> bool:
    """Whether `word` may be a name and the replacement `new` is not a plausible correction of it."""
    old = normalize_quotes(word.text)
    lower, new_lower = old.lower(), [new_word.lower() for new_word in new]
    if not old[0].isupper() or old in new or _is_closed_class(lower):
        return False
    before = text[max(word.start - _CONTEXT_CHARACTERS, 0) : word.start]
    if _AFTER_TITLE.search(before):
        return True
    if len(old) > 1 and old.isupper():
        return not (before + text[word.end : word.end + _CONTEXT_CHARACTERS]).isupper()
    is_initial = bool(_SENTENCE_START.search(before))
    if is_initial and is_in_dictionary(lower) and (_is_common_word(lower) or get_zipf_frequency(lower) >= 5):
        return False
    if lower in new_lower:
        return not (_is_common_word(lower) or old.upper() in new)
    return not _is_correction(lower, new_lower, is_initial)


def _is_common_word(word: str) -> bool:
    return is_in_dictionary(word) and bool(get_inflections(word) or convert_adverb(word))


def _is_correction(old: str, new: list[str], is_initial: bool) -> bool:
    if "".join(new).replace("'", "") == old:
        return all("'" in word or get_zipf_frequency(word) >= 5 for word in new) or new[-1] == "'s"
    if is_in_dictionary(old):
        return any(get_lemmas(old) & get_lemmas(word) or word.startswith(old) for word in new)
    return any(_is_typo_of(old, word, is_initial) for word in new)


def _is_typo_of(old: str, new: str, is_initial: bool) -> bool:
    """A short name is one edit away from many words, so only the most frequent words qualify."""
    min_zipf = 5.3 if len(old) < 6 else 3.3 if is_initial else 3.9
    max_distance = (len(old) + 1) // 4 + (len(old) < 3)
    return get_zipf_frequency(new) >= min_zipf and OSA.distance(old, new) <= max_distance


def _is_closed_class(word: str) -> bool:
    """An apostrophe marks "don't" as a function word, but not "O'Neill"."""
    return word in _CONNECTIVES or (is_function_word(word) and not word.startswith(("o'", "d'")))
