"""The action space of the sequence tagger: one action per word, and one for the slot before the first word.

An action id indexes `FIXED_ACTIONS`, then the vocabulary's substitutes, inserts and visual words.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from breame.spelling import get_american_spelling, get_british_spelling

from altrans.text.alignment import split_word_texts
from altrans.text.dictionary import get_zipf_frequency, is_in_dictionary, split_compound, suggest_spellings
from altrans.text.inflections import FORMS, convert_adverb, get_inflections
from altrans.text.tokenization import Word, normalize_quotes

SPELLING_COUNT = 6
CASES = ("lower", "capitalise", "upper")
_INFLECTIONS = tuple(name for names in FORMS.values() for name in names)
REWRITES = (
    *CASES,
    *_INFLECTIONS,
    "adverb",
    "apostrophe",
    "split",
    *(f"spell_{n}" for n in range(SPELLING_COUNT)),
)
"""Substitutions computed from the word itself, since a closed vocabulary cannot correct spelling."""

FIXED_ACTIONS = ("keep", "flag", "delete", "join", "swap", *REWRITES)
KEEP, FLAG, DELETE, JOIN, SWAP, FIRST_REWRITE = range(6)
"""`FLAG` labels an error that no action corrects. It does not change the text."""

SPAN_SEPARATOR = " → "
DIALECT_CONVERTERS = {"<american>": get_american_spelling, "<british>": get_british_spelling}
"""Substitutes that respell any word, so that a spelling convention generalizes beyond the words trained on."""

_SUSPICIOUS_FREQUENCY = 3.0
_MAX_WORD_LENGTH = 30
_VOWEL_SOUND = re.compile(r"(?!uni|us[eu]|ut[ei]|uk|uri|eu|ew|on[ec]e?\b)[aeiou]|hour|suv")


class Phrase(NamedTuple):
    """An action from the learned vocabulary: it inserts `text` after a word, or replaces the word by `text`.

    A substitute of the form "in order to → to" applies only where the source words start, and replaces them all.
    Its replacement may be empty.
    """

    is_insertion: bool
    text: str

    @property
    def source_words(self) -> list[str]:
        """Empty unless the phrase replaces a span."""
        return split_word_texts(self.text.rpartition(SPAN_SEPARATOR)[0])

    @property
    def replacement(self) -> str:
        return self.text.rpartition(SPAN_SEPARATOR)[2]


@dataclass(frozen=True)
class ActionVocabulary:
    substitutes: tuple[str, ...] = ()
    inserts: tuple[str, ...] = ()
    visual_words: tuple[str, ...] = ()
    """Substitutes that only the image-text aligner predicts."""

    def __len__(self) -> int:
        return self.first_visual_action + len(self.visual_words)

    @property
    def first_visual_action(self) -> int:
        return len(FIXED_ACTIONS) + len(self.substitutes) + len(self.inserts)

    @cached_property
    def phrases(self) -> dict[int, Phrase]:
        phrases = [Phrase(False, text) for text in self.substitutes] + [
            Phrase(True, text) for text in self.inserts
        ]
        phrases += [Phrase(False, text) for text in self.visual_words]
        return dict(enumerate(phrases, start=len(FIXED_ACTIONS)))

    @cached_property
    def ids(self) -> dict[Phrase, int]:
        """Action id of each phrase, excluding the visual words."""
        return {
            phrase: action for action, phrase in self.phrases.items() if action < self.first_visual_action
        }

    @cached_property
    def visual_ids(self) -> dict[str, int]:
        return {word: action for action, word in enumerate(self.visual_words, self.first_visual_action)}

    def add_phrases(self, phrases: Iterable[Phrase]) -> "ActionVocabulary":
        """Append new phrases after the existing ones of their type, so existing weight rows keep their index."""
        new = [phrase for phrase in dict.fromkeys(phrases) if phrase not in self.ids]
        return ActionVocabulary(
            self.substitutes + tuple(phrase.text for phrase in new if not phrase.is_insertion),
            self.inserts + tuple(phrase.text for phrase in new if phrase.is_insertion),
            self.visual_words,
        )

    def name(self, action: int) -> str:
        if phrase := self.phrases.get(action):
            return f"{'insert' if phrase.is_insertion else 'substitute'} {phrase.text}"
        return FIXED_ACTIONS[action]


def capitalize(text: str) -> str:
    return text[:1].upper() + text[1:]


def choose_article(word: str) -> str:
    return "an" if _VOWEL_SOUND.match(word.lower()) else "a"


def match_case(new: str, old: str) -> str:
    if len(old) > 1 and old.isupper():
        return new.upper()
    return capitalize(new) if old[0].isupper() else new


@lru_cache(maxsize=100_000)
def get_rewrites(word: str) -> tuple[str | None, ...]:
    """Return the result of each of `REWRITES` for `word`; None if it is undefined or a duplicate."""
    lower = normalize_quotes(word).lower()
    if not (lower.replace("'", "").isalpha() and lower[0] != "'" and len(word) <= _MAX_WORD_LENGTH):
        return (None,) * len(REWRITES)
    forms = get_inflections(lower)
    spellings = (
        suggest_spellings(lower, SPELLING_COUNT) if get_zipf_frequency(lower) < _SUSPICIOUS_FREQUENCY else ()
    )
    derived = [
        *(forms.get(name) for name in _INFLECTIONS),
        convert_adverb(lower),
        f"{lower[:-1]}'s"
        if lower.endswith("s") and (word[0].isupper() or is_in_dictionary(lower[:-1]))
        else None,
        split_compound(lower),
        *spellings,
        *[None] * (SPELLING_COUNT - len(spellings)),
    ]
    options = [word.lower(), word.capitalize(), word.upper(), *(o and match_case(o, word) for o in derived)]
    return tuple(
        None if option == word or option in options[:n] else option for n, option in enumerate(options)
    )


def join_words(word: Word, next_word: Word) -> str | None:
    """Return the concatenation of two words, such as "can not" or "it's", if it is in the dictionary."""
    joined = word.text + normalize_quotes(next_word.text).removeprefix("'").lower()
    is_joinable = (
        joined.isalpha() and next_word.text[-1].isalpha() and not (word.is_literal or next_word.is_literal)
    )
    return joined if is_joinable and is_in_dictionary(joined) else None


def can_swap(word: Word, next_word: Word) -> bool:
    return (
        word.text[0].isalpha()
        and next_word.text[0].isalpha()
        and not (word.is_literal or next_word.is_literal)
    )
