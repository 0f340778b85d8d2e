"""Extraction and chunking of an essay's prose sentences."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from altrans.checker.segmentation import segment_text


class ProseSentence(NamedTuple):
    text: str
    start: int
    end: int
    ends_paragraph: bool


def extract_sentences(text: str) -> list[ProseSentence]:
    """The sentences of `text`, excluding titles, greetings and list items."""
    sentences = []
    for start, end, _, is_fragment in segment_text(text):
        if not is_fragment and count_words(sentence := text[start:end]) > 1:
            next_char = text[end : end + 20].lstrip(" \t")[:1]
            sentences.append(ProseSentence(" ".join(sentence.split()), start, end, next_char in "\r\n"))
    return sentences


def chunk_sentences(
    sentences: Sequence[ProseSentence],
    is_full: Callable[[list[ProseSentence]], bool],
    is_long_enough: Callable[[list[ProseSentence]], bool],
) -> list[list[ProseSentence]]:
    """Split after each full chunk. A remainder that is not long enough joins the last chunk, if any."""
    chunks: list[list[ProseSentence]] = []
    remainder: list[ProseSentence] = []
    for sentence in sentences:
        remainder.append(sentence)
        if is_full(remainder):
            chunks.append(remainder)
            remainder = []
    if is_long_enough(remainder):
        chunks.append(remainder)
    elif chunks:
        chunks[-1] += remainder
    return chunks


def count_words(text: str) -> int:
    return sum(any(map(str.isalnum, word)) for word in text.split())
