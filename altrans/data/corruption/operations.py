"""Corruption operations on a correct sentence, with natural spacing and capitalization."""

import random
from collections.abc import Callable, Iterable
from typing import NamedTuple

from altrans.text.actions import capitalize
from altrans.text.pos_tagging import Tag, tag_words
from altrans.text.tokenization import normalize_quotes, split_words

_ATTACHED_PUNCTUATION = tuple(".,;:!?)'")
_PADDING_TAGS: list[Tag] = ["punctuation"] * 3


class Corruption(NamedTuple):
    """Replace the characters `[start:end]` by `text`."""

    start: int
    end: int
    text: str


class TaggedSentence:
    """A correct sentence. `lower` and `tags` are padded, so indices up to 3 beyond either end are valid."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words = split_words(text)
        lower = [normalize_quotes(word.text).lower() for word in self.words]
        self.tags: list[Tag] = [*tag_words(self.words, lower), *_PADDING_TAGS]
        self.lower = [*lower, "", "", ""]

    def find_previous_non_adverb(self, index: int) -> int:
        """Return the index of the nearest preceding non-adverb, or -1, which indexes padding."""
        index -= 1
        while self.tags[index] == "adverb":
            index -= 1
        return index

    def overwrite_word(self, index: int, new: str) -> Corruption:
        """Replace one word without adjusting case or spacing."""
        return Corruption(self.words[index].start, self.words[index].end, new)

    def replace_words(self, first: int, last: int, new: str) -> Corruption:
        """Replace the words `[first:last]` by `new`. Either side may be empty."""
        if first == last:
            return self._insert_words(first, new)
        if not new:
            return self._delete_words(first, last)
        old = self.words[first]
        start, end = old.start, self.words[last - 1].end
        if old.text[0].isupper() and (first == 0 or (old.text != "I" and last == first + 1)):
            new = capitalize(new)
        if first and new.startswith(_ATTACHED_PUNCTUATION):
            start = self.words[first - 1].end
        elif (
            first
            and old.text.startswith((*_ATTACHED_PUNCTUATION, "’", "-"))
            and self.words[first - 1].end == start
        ):
            new = " " + new
        return Corruption(start, end, new + " " * self.text[end : end + 1].isalnum())

    def replace_word(self, index: int, new: str) -> Corruption:
        return self.replace_words(index, index + 1, new)

    def get_mid_sentence_form(self, index: int) -> str:
        """Return the word without sentence-initial capitalization."""
        word = self.words[index].text
        return word.lower() if index == 0 and self.tags[0] != "other" and word != "I" else word

    def _insert_words(self, index: int, new: str) -> Corruption:
        if index == 0:
            return self.replace_word(0, f"{new} {self.get_mid_sentence_form(0)}")
        end = self.words[index - 1].end
        return Corruption(end, end, new if new.startswith(_ATTACHED_PUNCTUATION) else f" {new}")

    def _delete_words(self, first: int, last: int) -> Corruption:
        start, end = self.words[first].start, self.words[last - 1].end
        before = self.words[first - 1].end if first else start
        if before < start:
            return Corruption(before, end, " " * self.text[end : end + 1].isalnum())
        if last < len(self.words) and self.text[start].isalpha():
            next_word = self.words[last]
            recased = capitalize(next_word.text) if self.text[start].isupper() else next_word.text
            return Corruption(start, next_word.end, recased)
        return Corruption(start, end, " " * (first > 0 and self.text[end : end + 1].isalnum()))


CorruptionFunction = Callable[[TaggedSentence, int, random.Random], Corruption | None]
"""Returns a corruption at the word index, or None if the context does not match."""


class CorruptionRule(NamedTuple):
    """A corruption function with its probability per occurrence of a word."""

    rate: float
    corrupt: CorruptionFunction


def apply_corruptions(text: str, corruptions: Iterable[Corruption]) -> str:
    """Among corruptions that overlap or touch, only the first is applied."""
    selected: list[Corruption] = []
    for corruption in corruptions:
        if all(corruption.start > other.end or corruption.end < other.start for other in selected):
            selected.append(corruption)
    for start, end, new in sorted(selected, reverse=True):
        text = text[:start] + new + text[end:]
    return text
