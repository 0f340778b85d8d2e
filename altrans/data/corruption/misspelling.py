"""Synthetic misspellings: mostly phonetic, sometimes keyboard typos."""

import random
import re
from functools import lru_cache

from altrans.text.dictionary import get_zipf_frequency

_PHONETIC_RULES = [
    (re.compile(pattern), replacement, weight)
    for pattern, replacement, weight in [
        (r"([b-df-hj-np-tv-z])\1", r"\1", 10), (r"(?<=[aeiou])([cflmnprst])(?=[aeiouy])", r"\1\1", 2),
        (r"(?<=[aeiu])l$", "ll", 5), ("ie", "ei", 5), ("ei", "ie", 8), ("ea", "e", 2), ("ea", "ee", 1.5),
        ("ee", "e", 1.5), ("ee", "ea", 1), ("oo", "o", 2), ("ou", "o", 2), ("ou", "u", 1), ("au", "ou", 1),
        ("au", "a", 1), ("ai", "a", 1.5), ("ai", "ia", 1), ("oa", "o", 2),
        (r"(?<=\w\w)e(?=[nr]\w)", "a", 1.5), (r"(?<=\w\w)a(?=[nrbt]\w)", "e", 2),
        (r"(?<=\w)i(?=[^aeiou])", "e", 1.2), (r"(?<=\w)e(?=[^aeiou]\w)", "i", 1),
        (r"(?<=\w)o(?=[^aeiou])", "a", 0.7), (r"(?<=\w)o(?=[mnr])", "u", 0.7),
        (r"(?<=\w)u(?=[^aeiou])", "o", 0.7), (r"(?<=\w)u(?=[^aeiou])", "a", 0.4),
        (r"(?<=[^aeiou])y(?=\w)", "i", 5), (r"ies$", "ys", 5), (r"ied$", "yed", 6), (r"ying$", "ing", 4),
        (r"(?<=[^aeiouy])e$", "", 1.5), (r"(?<=[tnmdpk])$", "e", 0.6), (r"e(?=ly$|ment|ful)", "", 8),
        (r"(?<=[aiou][kvtmsz])ing$", "eing", 3), (r"ally$", "ly", 5), (r"ous$", "us", 3),
        (r"able$", "ible", 3), (r"ible$", "able", 5), (r"or$", "er", 3), (r"er$", "or", 0.7),
        (r"ar$", "er", 2), ("tion", "cion", 1), ("sion", "tion", 4), ("tial", "cial", 4), ("ph", "f", 5),
        (r"c(?=[ei])", "s", 2.5), (r"(?<=\w)s(?=[ei])", "c", 1.5), (r"sc|xc|cq", "c", 3), ("ck", "k", 2),
        ("ck", "c", 1), ("ght", "gth", 3), ("gh", "g", 1.5), ("gth", "ght", 8), (r"^wh", "w", 4),
        (r"^w(?=[aei])", "wh", 1.5), ("th", "t", 1.2), ("ch", "c", 0.7), ("ch", "sh", 0.5),
        (r"^s(?=[pt])", "es", 0.7), (r"m(?=[pbf])", "n", 4),
        (r"(?<=[rmg])n(?=[^aeiou])|(?<=o)n(?=m)", "", 5), (r"(?<=\w\w[^aeiou])[ae](?=[rl][aeiouy])", "", 3),
    ]
]  # fmt: skip
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_PHONETIC_FRACTION = 0.62
_REAL_WORD_FREQUENCY = 3.0
"""A result with at least this Zipf frequency is a real word, and so a different error type."""


def misspell_word(word: str, rng: random.Random) -> str | None:
    """Misspell a lowercase word of at least three letters. Return None if the result is a real word."""
    options, weights = _get_phonetic_misspellings(word)
    is_phonetic = options and rng.random() < _PHONETIC_FRACTION
    misspelled = rng.choices(options, weights)[0] if is_phonetic else _sample_typo(word, rng)
    return (
        misspelled if misspelled != word and get_zipf_frequency(misspelled) < _REAL_WORD_FREQUENCY else None
    )


@lru_cache(maxsize=50_000)
def _get_phonetic_misspellings(word: str) -> tuple[list[str], list[float]]:
    weights = {
        word[: match.start()] + match.expand(replacement) + word[match.end() :]: weight
        for pattern, replacement, weight in _PHONETIC_RULES
        for match in pattern.finditer(word)
    }
    return list(weights), list(weights.values())


def _sample_typo(word: str, rng: random.Random) -> str:
    index = rng.randrange(1, len(word))
    head, letter, tail = word[:index], word[index], word[index + 1 :]
    row = next((row for row in _KEYBOARD if letter in row), letter)
    adjacent_key = rng.choice(
        row[max(row.index(letter) - 1, 0) : row.index(letter) + 2].replace(letter, "") or letter
    )
    dropped, swapped = head + tail, head + tail[:1] + letter + tail[1:]
    typos = [
        dropped,
        swapped,
        head + adjacent_key + tail,
        head + letter + adjacent_key + tail,
        head + letter * 2 + tail,
    ]
    return rng.choices(typos, [4, 3, 1.5, 1, 0.7])[0]
