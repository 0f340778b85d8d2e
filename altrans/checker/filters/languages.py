"""Detection of non-English spans, which may be as short as two words."""

from collections.abc import Iterator
from itertools import groupby

from altrans.text.dictionary import get_zipf_frequency, is_in_dictionary
from altrans.text.edits import Span
from altrans.text.function_words import is_function_word
from altrans.text.tokenization import Word, normalize_quotes, split_words
from altrans.text.word_lists import parse_word_set

_FOREIGN = parse_word_set("""
    je tu il elle nous vous ils le la les un une des du de et est sont suis pas ne que qui dans avec sur au aux
    ce c'est j'ai mon mais moi oui merci bonjour el los las una uno y es del por para con muy pero yo mi su
    lo se en como estoy tengo hola gracias der das den dem ein eine einen und ist sind ich wir sie nicht mit
    auf zu von im aber auch sehr di che gli della sono per molto io ho um uma os eu com muito em het een
    ik niet zijn och det att jag jest nie na yang dan saya ini itu bir ve bu ja ang ng mga
""")
"""The most frequent words of other languages in Latin script."""

_SHARED = parse_word_set("a i me no in on an so as do am was will die come ten has he her to we is of")
"""Common English words that are also common in another language."""

_MIN_ENGLISH_ZIPF = 4.3


def find_foreign_spans(sentence: str) -> Iterator[Span]:
    """Yield runs without a clearly English word that misspellings alone would not explain."""
    words = [word for word in split_words(sentence) if word.text[0].isalpha() and not word.is_literal]
    runs = [list(run) for is_english, run in groupby(words, _is_english) if not is_english]
    foreign = [run for run in runs if _is_foreign(run)]
    if sum(map(len, foreign)) > 0.6 * len(words):
        yield 0, len(sentence)
        return
    for run in foreign:
        unambiguous = [word for word in run if word.text.lower() not in _SHARED]
        yield unambiguous[0].start, unambiguous[-1].end
    yield from ((word.start, word.end) for word in words if _is_non_latin(word.text))


def _is_english(word: Word) -> bool:
    lower = normalize_quotes(word.text).lower()
    if lower in _FOREIGN or lower in _SHARED:
        return False
    return get_zipf_frequency(lower) >= _MIN_ENGLISH_ZIPF or (
        is_function_word(lower) and is_in_dictionary(lower)
    )


def _is_foreign(run: list[Word]) -> bool:
    texts = [normalize_quotes(word.text) for word in run]
    foreign_count = sum(text.lower() in _FOREIGN or (text.islower() and not text.isascii()) for text in texts)
    unknown_count = sum(
        text.islower() and text not in _FOREIGN and get_zipf_frequency(text) < 2.5 for text in texts
    )
    return foreign_count + unknown_count >= (2 if foreign_count else 4)


def _is_non_latin(word: str) -> bool:
    return all(letter > "\u036f" for letter in word)
