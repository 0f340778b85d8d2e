"""Heuristic part-of-speech tagging of correct sentences, from word lists and adjacent words.

Error generation and the entity graph use the tags, and tolerate occasional mistakes.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from altrans.text.dictionary import get_zipf_frequency
from altrans.text.inflections import convert_adverb, get_inflections
from altrans.text.tokenization import Word
from altrans.text.word_lists import parse_word_list, parse_word_set

Tag = Literal[
    "adjective", "adverb", "be", "conjunction", "determiner", "do", "have", "modal", "name", "noun", "number",
    "object", "other", "preposition", "punctuation", "subject", "to", "verb", "wh",
]  # fmt: skip

_CLOSED_CLASSES: dict[Tag, str] = {
    "determiner": """a an the this these those my your his her its our their some any no every each another
        many much few several all both either neither other such""",
    "preposition": """of in on at for with from by about into onto over under between among through during
        without within against across after before around behind beside near towards toward upon than as
        despite above below along beyond per via like since until""",
    "to": "to",
    "subject": "i you he she it we they everyone everybody someone somebody nobody anyone",
    "object": """me him us them myself yourself himself herself itself ourselves themselves something anything
        nothing everything mine yours others""",
    "be": "am is are was were be been being isn't aren't wasn't weren't 'm 're",
    "have": "have has had having haven't hasn't hadn't 've",
    "do": "do does did don't doesn't didn't",
    "modal": """can could will would shall should may might must cannot can't couldn't won't wouldn't
        shouldn't mustn't 'll 'd""",
    "conjunction": "and or but because although though if unless while whereas nor whether",
    "wh": "who which that what where when why how whose whom",
    "adverb": """not never always often also just still already even only very too so quite rather almost
        sometimes ever soon now then here there again more most less least well however therefore instead
        perhaps maybe yet together away back up down out off once today yesterday tomorrow""",
    "number": "one two three four five six seven eight nine ten twelve twenty thirty fifty hundred thousand",
}
_CLOSED = {word: tag for tag, words in _CLOSED_CLASSES.items() for word in parse_word_list(words)}
_NOUN_PHRASE: tuple[Tag, ...] = ("determiner", "adjective", "number")
_PRE_VERB_TAGS: tuple[Tag, ...] = ("subject", "modal", "do")
_RELATIVES = parse_word_set("who which that")
_VERB_FORMS_GAP = 1.15
"""A word is mostly a verb if its past or its -ing form is at most this much rarer, in Zipf units."""


class _WordClasses(NamedTuple):
    forms: frozenset[str]
    """The names of the inflected forms that equal the word."""

    noun: bool
    verb: bool
    adjective: bool
    mostly_verb: bool


@lru_cache(maxsize=100_000)
def get_word_classes(word: str) -> _WordClasses:
    table = get_inflections(word)
    forms = frozenset(name for name, form in table.items() if form == word)
    verb = not forms.isdisjoint(("base", "past", "participle", "gerund", "third_person"))
    inflected = max(get_zipf_frequency(table["past"]), get_zipf_frequency(table["gerund"])) if verb else 0
    return _WordClasses(
        forms,
        noun=not forms.isdisjoint(("singular", "plural")),
        verb=verb,
        adjective=not forms.isdisjoint(("positive", "comparative", "superlative")),
        mostly_verb=verb and inflected > get_zipf_frequency(table["base"]) - _VERB_FORMS_GAP,
    )


def tag_words(words: Sequence[Word], lower: Sequence[str]) -> list[Tag]:
    tags: list[Tag] = []
    previous: tuple[Tag, str] = ("punctuation", "")
    for index, (word, text) in enumerate(zip(words, lower, strict=True)):
        tag = _CLOSED.get(text)
        if text == "'s":
            tag = "be" if previous[0] in ("subject", "wh", "punctuation") else "determiner"
        elif text == "like" and previous[0] in (*_PRE_VERB_TAGS, "to"):
            tag = "verb"
        elif tag is None:
            next_word = lower[index + 1] if index + 1 < len(lower) else ""
            tag = _tag_by_shape(word, index) or _tag_by_context(text, previous, next_word)
        tags.append(tag)
        if tag != "adverb":
            previous = (tag, text)
    return tags


def _tag_by_shape(word: Word, index: int) -> Tag | None:
    if word.is_literal:
        return "number" if word.text[0].isdigit() else "other"
    if not word.text[0].isalpha():
        return "punctuation"
    return "name" if index and word.text[0].isupper() else None


def _tag_by_context(word: str, previous: tuple[Tag, str], next_word: str) -> Tag:
    """`previous` is the tag and text of the nearest preceding non-adverb."""
    classes = get_word_classes(word)
    if not (classes.noun or classes.verb or classes.adjective):
        return "adverb" if _is_adverb(word) else "other"
    if classes.verb and _is_verb(classes, previous, next_word):
        return "verb"
    modifies = next_word not in _CLOSED and (
        get_word_classes(next_word).noun or get_word_classes(next_word).adjective
    )
    if classes.adjective and (modifies or previous[0] == "be" or not classes.noun):
        return "adjective"
    return "noun" if classes.noun else "adjective" if previous[0] in _NOUN_PHRASE else "verb"


@lru_cache(maxsize=20_000)
def _is_adverb(word: str) -> bool:
    return word.endswith("ly") and convert_adverb(word) is not None


def _is_verb(classes: _WordClasses, previous: tuple[Tag, str], next_word: str) -> bool:
    tag, word = previous
    if tag in _NOUN_PHRASE:
        return False
    if tag in _PRE_VERB_TAGS:
        return tag == "subject" or "base" in classes.forms
    if tag == "to":
        return classes.mostly_verb and not classes.forms.isdisjoint(("base", "gerund"))
    if tag in ("be", "have", "preposition"):
        return ("gerund" in classes.forms and tag != "have") or (
            "participle" in classes.forms and tag != "preposition"
        )
    if not classes.mostly_verb:
        return False
    if classes.forms.isdisjoint(("base", "third_person")) or _CLOSED.get(next_word) in (
        "determiner",
        "object",
    ):
        return True
    if _CLOSED.get(next_word) in ("be", "have", "modal") or next_word == "of":
        return False
    agrees = ("singular" in get_word_classes(word).forms and word != "people") == (
        "third_person" in classes.forms
    )
    return word in _RELATIVES or (tag in ("noun", "name") and agrees)
