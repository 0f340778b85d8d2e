"""The aligner's vocabulary. Imports no torch, so that an exported checker can read it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, cast

from altrans.data.visual_words import GrammaticalNumber, VisualCategory, VisualWord, load_visual_words
from altrans.models.vision.caption_words import get_content_lemma
from altrans.settings import Settings
from altrans.text.inflections import get_inflections

UNKNOWN_ID, PADDING_ID = range(2)

_MIN_IMAGES_PER_STEM = 3
_MAX_STEMS = 3000


class LexiconEntry(NamedTuple):
    form: str
    stem: str
    """Forms of one stem share an embedding."""

    visual_word: VisualWord | None = None
    """Set for a word that an image can confirm or contradict."""

    def __str__(self) -> str:
        word = self.visual_word
        details = (word.category, word.word_class, word.number, *sorted(word.concepts)) if word else ()
        return " ".join([self.form, self.stem, *details])


class Lexicon(Settings):
    lines: tuple[str, ...] = ()
    """A form and its stem; then, for a visual word, its category, class, number and concepts."""

    @cached_property
    def entries(self) -> list[LexiconEntry]:
        """Indexed by id."""
        return [LexiconEntry("", "something"), LexiconEntry("", "something"), *map(_parse_entry, self.lines)]

    @cached_property
    def ids(self) -> dict[str, int]:
        return {entry.form: index for index, entry in enumerate(self.entries)}

    @cached_property
    def stems(self) -> dict[str, int]:
        return {stem: row for row, stem in enumerate(dict.fromkeys(entry.stem for entry in self.entries))}

    @cached_property
    def visual_words(self) -> dict[str, VisualWord]:
        """In the order of their actions."""
        return {entry.form: entry.visual_word for entry in self.entries if entry.visual_word}

    def encode_words(self, words: Iterable[str]) -> list[int]:
        """Encode "an" as "a": the article agrees with the written word, and is no evidence of the intended one."""
        return [self.ids.get("a" if word == "an" else word, UNKNOWN_ID) for word in map(str.lower, words)]

    def add_words(
        self, caption_words: Iterable[Iterable[str]], substituted_words: Iterable[str] = ()
    ) -> "Lexicon":
        """A copy with the built-in visual words, `substituted_words` as visual words, and frequent caption words.

        `caption_words` holds each image's lower-case words. New entries are appended, so existing ids stay valid.
        """
        visual_words = {
            word: VisualWord("object", "own", frozenset([word]), word, "either")
            for word in sorted(substituted_words)
        } | load_visual_words()
        entries = {form: LexiconEntry(form, word.singular, word) for form, word in visual_words.items()}
        for entry in _iter_frequent_entries(caption_words):
            entries.setdefault(entry.form, entry)
        new_lines = (str(entry) for form, entry in entries.items() if form not in self.ids)
        return Lexicon(lines=(*self.lines, *new_lines))


def _parse_entry(line: str) -> LexiconEntry:
    form, stem, *details = line.split()
    if not details:
        return LexiconEntry(form, stem)
    category, word_class, number, *concepts = details
    word = VisualWord(
        cast(VisualCategory, category), word_class, frozenset(concepts), stem, cast(GrammaticalNumber, number)
    )
    return LexiconEntry(form, stem, word)


def _iter_frequent_entries(caption_words: Iterable[Iterable[str]]) -> Iterator[LexiconEntry]:
    stems: dict[str, str] = {}
    image_counts: Counter[str] = Counter()
    for words in caption_words:
        image_stems = {word: get_content_lemma(word) or word for word in sorted(words)}
        stems |= image_stems
        image_counts.update(sorted(set(image_stems.values())))
    frequent = {stem for stem, count in image_counts.most_common(_MAX_STEMS) if count >= _MIN_IMAGES_PER_STEM}
    for form, stem in sorted(stems.items()):
        if stem in frequent:
            yield LexiconEntry(form, stem)
            plural = get_inflections(form).get("plural", "")
            if plural.isalpha() and get_content_lemma(plural) == stem:
                yield LexiconEntry(plural, stem)
