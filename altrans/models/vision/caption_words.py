"""The content words of a caption, which an image can confirm or contradict."""

from functools import lru_cache

from altrans.data.visual_words import load_visual_words
from altrans.text.alignment import Change
from altrans.text.dictionary import get_zipf_frequency
from altrans.text.edit_types import classify_edit
from altrans.text.function_words import is_function_word
from altrans.text.inflections import get_lemmas


@lru_cache(maxsize=100_000)
def get_content_lemma(word: str) -> str | None:
    """The canonical lemma that all forms of a word share. None for a function word."""
    if not word.isalpha() or len(word) < 2 or is_function_word(word):
        return None
    # Applied twice, so that "buildings" maps through "building" to "build".
    return _get_shortest_lemma(_get_shortest_lemma(word))


def is_word_substitution(change: Change) -> bool:
    """Whether one content word or numeral replaces another."""
    if not len(change.old) == len(change.new) == 1:
        return False
    entries = (load_visual_words().get(word.lower()) for word in change.old + change.new)
    are_numerals = all(entry and entry.category == "count" for entry in entries)
    return classify_edit(change) == ("replace_function" if are_numerals else "content")


def _get_shortest_lemma(word: str) -> str:
    return min(get_lemmas(word), key=lambda lemma: (len(lemma), -get_zipf_frequency(lemma), lemma))
