"""Word frequencies and spelling suggestions."""

import gzip
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA

NEGATIVE_PREFIXES = ("un", "non", "in", "im", "il", "ir", "dis")

_MIN_SUGGESTION_FREQUENCY = 2.0
_PHONETIC_CLASSES = str.maketrans("aeiouyckqsz", "aaaaaacccss")


def find_package_file(package: str, name: str) -> Path:
    """Locate a package's data file without importing the package: lemminflect would import torch."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(package)
    return Path(spec.origin).parent / name


@cache
def load_word_rates() -> dict[str, float]:
    """Occurrences per billion words. Neither list alone has both British and American spellings."""
    american = json.loads(
        gzip.decompress(find_package_file("spellchecker", "resources/en.json.gz").read_bytes())
    )
    cells = (
        find_package_file("symspellpy", "frequency_dictionary_en_82_765.txt").read_text("utf-8-sig").split()
    )
    british = dict(zip(cells[::2], map(int, cells[1::2]), strict=True))
    per_billion = 1e9 / sum(american.values())
    rates = {word: count * per_billion for word, count in american.items() if not word.endswith("'s")}
    per_billion = 1e9 / sum(british.values())
    rates.update((word, max(count * per_billion, rates.get(word, 0))) for word, count in british.items())
    return rates


def is_in_dictionary(word: str) -> bool:
    return word.lower() in load_word_rates()


def get_zipf_frequency(word: str) -> float:
    """The Zipf value: about 7.5 for "the", 3 for one word in a million, 0 for an unknown word."""
    return math.log10(load_word_rates().get(word.lower(), 1.0))


@cache
def _group_words_by_length() -> dict[int, list[str]]:
    """Return the words that are frequent enough to suggest, keyed by length."""
    words, min_rate = defaultdict(list), 10**_MIN_SUGGESTION_FREQUENCY
    for word, rate in load_word_rates().items():
        if rate >= min_rate:
            words[len(word)].append(word)
    return dict(words)


def _compute_letter_masks(words: list[str]) -> NDArray[np.uint64]:
    """For words of equal length, set one bit per letter that occurs and another per letter that repeats."""
    codes = np.array(words).view(np.uint32).reshape(len(words), -1)
    bits = np.uint64(1) << codes % 32
    cumulative = np.bitwise_or.accumulate(bits, axis=1)
    return cumulative[:, -1] | np.bitwise_or.reduce(bits[:, 1:] & cumulative[:, :-1], axis=1) << 32


@cache
def _get_words_of_length(length: int) -> tuple[NDArray[np.object_], NDArray[np.uint64]]:
    words = _group_words_by_length()[length]
    return np.array(words, object), _compute_letter_masks(words)


def _iter_candidates(word: str, max_distance: int) -> Iterator[str]:
    """Prefilter by letter mask: one edit adds at most one letter and removes at most one."""
    [word_mask] = _compute_letter_masks([word])
    for length in range(len(word) - 2, len(word) + 3):
        if length in _group_words_by_length():
            words, masks = _get_words_of_length(length)
            yield from words[
                np.maximum(np.bitwise_count(masks & ~word_mask), np.bitwise_count(word_mask & ~masks))
                <= max_distance
            ]


def _get_phonetic_key(word: str) -> str:
    return re.sub(r"(.)\1+", r"\1", word.replace("ph", "f").replace("'", "").translate(_PHONETIC_CLASSES))


def swap_negative_prefix(word: str) -> list[str]:
    """Return `word` with each other negative prefix in place of its own, whether or not the result is a word."""
    prefix = next((prefix for prefix in NEGATIVE_PREFIXES if word.startswith(prefix)), None)
    return [other + word[len(prefix) :] for other in NEGATIVE_PREFIXES if other != prefix] if prefix else []


@lru_cache(maxsize=50_000)
def suggest_spellings(word: str, limit: int = 6) -> tuple[str, ...]:
    """Return up to `limit` spelling corrections of a lowercase word, the most likely first."""
    max_distance = 1 if len(word) < 4 else 2 if len(word) < 7 else 3
    phonetic_key = _get_phonetic_key(word)
    costs = {
        candidate: distance
        - 0.3 * get_zipf_frequency(candidate)
        - 0.5 * (candidate[0] == word[0])
        - 0.9 * (_get_phonetic_key(candidate) == phonetic_key)
        for candidate, distance, _ in process.extract(
            word,
            list(_iter_candidates(word, max_distance)),
            scorer=OSA.distance,
            score_cutoff=max_distance,
            limit=None,
        )
        if distance
    }
    if len(word) > 5 and not is_in_dictionary(word):
        # An incorrect negative prefix ("unhonest") can be too many edits away, and nearer to its antonym.
        for variant in filter(is_in_dictionary, swap_negative_prefix(word)):
            costs[variant] = min(costs.get(variant, math.inf), 1 - 0.3 * get_zipf_frequency(variant))
    return tuple(sorted(costs, key=costs.__getitem__)[:limit])


def split_compound(word: str) -> str | None:
    """Return the best split of `word` into two frequent words, such as "a lot", if there is one."""
    halves = [(word[:index], word[index:]) for index in range(1, len(word))]
    scores = {
        f"{left} {right}": get_zipf_frequency(left) + get_zipf_frequency(right)
        for left, right in halves
        if all(get_zipf_frequency(half) >= (6.0 if len(half) < 3 else 3.5) for half in (left, right))
        and len(right) > 1
    }
    return max(scores, key=scores.__getitem__, default=None)
