"""Corrupting one word of a caption so that only the image reveals the error."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, get_args

from altrans.data.corruption.operations import Corruption, TaggedSentence
from altrans.data.records import Record
from altrans.data.visual_words import COMPOUNDS, VisualCategory, VisualWord, load_visual_words
from altrans.text.actions import choose_article, match_case
from altrans.text.alignment import split_word_texts
from altrans.text.word_lists import parse_word_set

_ARTICLES = ("a", "an", "the")
_GENDERED = parse_word_set("he him his himself she her herself")
"""Pronouns that would reveal a changed person without the image."""

_PRIOR_STRENGTH = 3.0
"""The word count at which a word's own context counts outweigh those of its class."""


class CaptionCorruption(NamedTuple):
    kind: VisualCategory
    correct_word: str
    corrupted_word: str
    corruption: Corruption
    """Includes the matching change of a preceding "a" or "an"."""


class CaptionCorrupter:
    """Samples replacements by their frequency in the same context, so text alone cannot detect them."""

    def __init__(self, captions: Iterable[str]) -> None:
        self._words = load_visual_words()
        self._counts: Counter[str] = Counter()
        self._context_counts: Counter[tuple[str, str]] = Counter()
        self._members: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for caption in captions:
            sentence = TaggedSentence(caption)
            for index, entry in self._iter_visual_words(sentence):
                for key in (sentence.lower[index], entry.word_class.upper()):
                    self._counts[key] += 1
                    self._context_counts.update(
                        (key, neighbor) for neighbor in _get_neighbors(sentence, index)
                    )
        for word, entry in self._words.items():
            if self._counts[word]:
                self._members[entry.word_class, entry.number == "plural"].append(word)

    def sample_corruption(
        self, record: Record, rng: random.Random, kinds: Collection[str] = get_args(VisualCategory)
    ) -> CaptionCorruption | None:
        """Replace a word that another caption confirms by one that no caption mentions, if possible."""
        sentence = TaggedSentence(record.draft)
        supported = self._get_concepts(record.fields.get("captions", ()))
        mentioned = supported | self._get_concepts([record.draft])
        candidates = [
            candidate
            for candidate in self._iter_visual_words(sentence)
            if candidate[1].concepts & supported and candidate[1].category in kinds
        ]
        for index, entry in rng.sample(candidates, len(candidates)) * 2:
            # The correct word is among the candidates: excluding it would bias against rare words.
            replacement = self._sample_replacement(sentence, index, entry, rng)
            if replacement and self._words[replacement].concepts.isdisjoint(mentioned):
                return CaptionCorruption(
                    entry.category,
                    sentence.lower[index],
                    replacement,
                    _create_corruption(sentence, index, replacement),
                )
        return None

    def _get_concepts(self, captions: Iterable[str]) -> set[str]:
        words = split_word_texts(" ".join(captions).lower())
        return {concept for word in words if word in self._words for concept in self._words[word].concepts}

    def _iter_visual_words(self, sentence: TaggedSentence) -> Iterator[tuple[int, VisualWord]]:
        for index, word in enumerate(sentence.lower):
            if (entry := self._words.get(word)) and is_standalone_word(sentence, index, entry):
                yield index, entry

    def _sample_replacement(
        self, sentence: TaggedSentence, index: int, entry: VisualWord, rng: random.Random
    ) -> str | None:
        members = self._members.get((entry.word_class, entry.number == "plural"), [])
        if sentence.lower[index - 1] != "the" or entry.number == "either":
            members = [word for word in members if self._words[word].number == entry.number]
        neighbors = _get_neighbors(sentence, index)
        weights = [self._compute_weight(word, entry.word_class.upper(), neighbors) for word in members]
        return rng.choices(members, weights)[0] if members else None

    def _compute_weight(self, word: str, word_class: str, neighbors: Iterable[str]) -> float:
        """Naive Bayes: the word's count times the probability of each neighbor given the word."""
        weight = count = float(self._counts[word])
        for neighbor in neighbors:
            prior = (self._context_counts[word_class, neighbor] + 1) / (self._counts[word_class] + 1)
            weight *= (self._context_counts[word, neighbor] + _PRIOR_STRENGTH * prior) / (
                count + _PRIOR_STRENGTH
            )
        return weight


def is_standalone_word(sentence: TaggedSentence, index: int, entry: VisualWord) -> bool:
    """Whether the word has its usual sense, and is not part of a name such as "train station"."""
    before, word, after = (sentence.lower[index + offset] for offset in (-1, 0, 1))
    if "-" in (before, after) or f"{before} {word}" in COMPOUNDS:
        return False
    if entry.category == "person" and not _GENDERED.isdisjoint(sentence.lower):
        return False
    if entry.category == "colour":
        return (
            word != "orange" or sentence.tags[index + 1] in ("noun", "adjective") or before in ("is", "are")
        )
    modifies = sentence.tags[index + 1] == "noun" and not after.endswith(("s", "ing"))
    return entry.category == "count" or (sentence.tags[index] != "verb" and not modifies)


def _get_neighbors(sentence: TaggedSentence, index: int) -> tuple[str, str]:
    """Return the previous word, skipping an article ("on the beach", "in the snow"), and the next word."""
    before = index - 2 if sentence.lower[index - 1] in _ARTICLES else index - 1
    return f"<{sentence.lower[before]}", f">{sentence.lower[index + 1]}"


def _create_corruption(sentence: TaggedSentence, index: int, replacement: str) -> Corruption:
    word = sentence.words[index]
    text = match_case(replacement, word.text)
    if sentence.lower[index - 1] not in ("a", "an"):
        return Corruption(word.start, word.end, text)
    article = sentence.words[index - 1]
    return Corruption(
        article.start, word.end, f"{match_case(choose_article(replacement), article.text)} {text}"
    )
