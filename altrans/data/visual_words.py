"""The lexicon of words that describe image content, from `resources/picture_words.txt`."""

from collections import defaultdict
from functools import cache
from typing import Literal, NamedTuple, cast

from altrans.data.readers.text_io import read_resource_text
from altrans.text.inflections import get_inflections
from altrans.text.word_lists import parse_word_set

VisualCategory = Literal["object", "place", "colour", "person", "count"]
GrammaticalNumber = Literal["singular", "plural", "either", "uncounted"]

COMPOUNDS = parse_word_set(
    """hot_dog teddy_bear polar_bear ice_cream french_horn rock_star hot_dogs teddy_bears living_room dining_room
    fire_hydrant parking_meter cutting_board cotton_candy tennis_shoes bathing_suit life_jacket life_vest tank_top"""
)
"""Phrases whose last word cannot be substituted on its own."""

_NUMBER_SUFFIXES: dict[str, GrammaticalNumber] = {"~": "uncounted", "+": "plural", "=": "either"}


class VisualWord(NamedTuple):
    category: VisualCategory
    word_class: str
    concepts: frozenset[str]
    """Words that can describe the same thing share a concept."""

    singular: str
    number: GrammaticalNumber


@cache
def load_visual_words() -> dict[str, VisualWord]:
    """Return the lexicon, keyed by every inflected form."""
    classes: dict[str, tuple[VisualCategory, str]] = {}
    concepts: dict[str, set[str]] = defaultdict(set)
    for block in read_resource_text("picture_words.txt").split("\n\n")[1:]:
        category, word_class, *synonym_sets = block.split()
        for entries in (synonyms.split("/") for synonyms in synonym_sets):
            for entry in entries:
                classes[entry] = cast(VisualCategory, category), word_class
                concepts[entry].add(f"{entries[0]}/{entries[-1]}")
    words = {}
    # A listed plural ("glasses+") overrides the plural of another entry ("glass").
    for entry in sorted(classes, key=lambda entry: entry.endswith("+")):
        singular = entry.rstrip("".join(_NUMBER_SUFFIXES))
        for form, number in _inflect_entry(classes[entry][0], entry).items():
            words[form] = VisualWord(*classes[entry], frozenset(concepts[entry]), singular, number)
    return words


def _inflect_entry(category: VisualCategory, entry: str) -> dict[str, GrammaticalNumber]:
    if entry[-1] in _NUMBER_SUFFIXES:
        return {entry[:-1]: _NUMBER_SUFFIXES[entry[-1]]}
    if category in ("colour", "count"):
        return {entry: "singular"}
    plural = get_inflections(entry).get("plural", entry)
    if plural == entry:
        plural += "es" if entry.endswith(("s", "sh", "ch", "x")) else "s"
    return {plural: "plural", entry: "singular"}
