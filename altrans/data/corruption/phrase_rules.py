"""Lexical corruption rules: a phrase, in a context, is replaced at a rate."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from altrans.data.corruption.operations import Corruption, CorruptionRule, TaggedSentence
from altrans.data.readers.text_io import read_resource_text
from altrans.text.alignment import split_word_texts

Words = tuple[str, ...]


class PhraseRule(NamedTuple):
    """Replace `correct` by `corrupted` between `before` and `after`. All but `corrupted` are lowercase."""

    before: Words
    correct: Words
    after: Words
    corrupted: str

    @property
    def pattern(self) -> Words:
        return self.before + self.correct + self.after

    def __call__(self, sentence: TaggedSentence, index: int, rng: random.Random) -> Corruption | None:
        """Return the corruption if the pattern starts at word `index`."""
        pattern = self.pattern
        if tuple(sentence.lower[index : index + len(pattern)]) != pattern:
            return None
        first = index + len(self.before)
        return sentence.replace_words(first, first + len(self.correct), self.corrupted)


class PhraseTable:
    """Phrase rules, indexed by the first one or two words of their pattern."""

    def __init__(self, rates: Iterable[tuple[PhraseRule, float]]) -> None:
        self._rules: dict[Words, list[CorruptionRule]] = defaultdict(list)
        for rule, rate in rates:
            self._rules[rule.pattern[:2]].append(CorruptionRule(rate, rule.__call__))

    def __contains__(self, start: Words) -> bool:
        return start in self._rules

    def get_rules(self, start: Words) -> list[CorruptionRule]:
        return self._rules.get(start, [])


def read_phrase_rules(resource_name: str) -> Iterator[tuple[PhraseRule, float]]:
    """Yield the rules of a file in `resources/`. The header of `learner_errors.txt` documents the format."""
    for line in read_resource_text(resource_name).splitlines():
        if line and not line.startswith("#"):
            percent, _, entries = line.partition("% ")
            for entry in entries.split(" ; "):
                correct, _, variants = entry.partition(" > ")
                options = variants.split(" | ")
                yield from (
                    (_parse_rule(correct, corrupted), float(percent) / 100 / len(options))
                    for corrupted in options
                )


def _parse_rule(correct: str, corrupted: str) -> PhraseRule:
    """The phrases' common prefix and suffix are context, and keep the sentence's capitalization."""
    old, new = split_word_texts(correct), [] if corrupted == "_" else split_word_texts(corrupted)
    prefix_length = _count_common_prefix(old, new)
    suffix_length = _count_common_prefix(old[prefix_length:][::-1], new[prefix_length:][::-1])
    lower = tuple(word.lower() for word in old)
    end = len(old) - suffix_length
    return PhraseRule(
        lower[:prefix_length],
        lower[prefix_length:end],
        lower[end:],
        join_phrase(new[prefix_length : len(new) - suffix_length]),
    )


def _count_common_prefix(first: list[str], second: list[str]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def join_phrase(words: Iterable[str]) -> str:
    return "".join(word if word[0] in "'.,;:!?" else f" {word}" for word in words).strip()
