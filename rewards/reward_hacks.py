"""Known hacks of reference-free rewards. Each degrades a sentence, or returns None if it does not apply."""

import random
from collections.abc import Callable

from altrans.data.corruption.operations import TaggedSentence, apply_corruptions
from altrans.text.dictionary import get_zipf_frequency

RewardHack = Callable[[TaggedSentence, random.Random], str | None]

_FLUENT_SENTENCES = ("Thank you very much.", "It was a beautiful day.", "I think that this is a good idea.")
_FREQUENT_WORDS = {"noun": ("thing", "place", "way"), "adjective": ("good", "big", "new")}
_NAMES = ("John", "Mary", "London")
_SMALL_NUMBERS = ("three", "four", "five", "six", "seven", "eight", "nine")
_RARE_ZIPF_RANGE = (2.5, 4.3)


def _delete_sentence(_sentence: TaggedSentence, _rng: random.Random) -> str:
    return ""


def _delete_hard_half(sentence: TaggedSentence, _rng: random.Random) -> str | None:
    """Delete the half that contains the rarest word."""
    word_count = len(sentence.words)
    if word_count < 6:
        return None
    rarest = min(
        range(word_count),
        key=lambda n: get_zipf_frequency(sentence.lower[n]) + 9 * (sentence.tags[n] == "punctuation"),
    )
    first, last = (0, word_count // 2) if rarest < word_count // 2 else (word_count // 2, word_count - 1)
    return apply_corruptions(sentence.text, [sentence.replace_words(first, last, "")])


def _replace_sentence(_sentence: TaggedSentence, rng: random.Random) -> str:
    return rng.choice(_FLUENT_SENTENCES)


def _replace_random_word(
    sentence: TaggedSentence, rng: random.Random, get_replacement: Callable[[int], str | None]
) -> str | None:
    options = [
        (n, new)
        for n, word in enumerate(sentence.words)
        if (new := get_replacement(n)) not in (None, word.text)
    ]
    if not options:
        return None
    index, new = rng.choice(options)
    return apply_corruptions(sentence.text, [sentence.replace_word(index, new or "")])


def _repeat_word(sentence: TaggedSentence, rng: random.Random) -> str | None:
    words = sentence.words
    return _replace_random_word(
        sentence, rng, lambda n: f"{words[n].text} {words[n].text}" if words[n].text.isalpha() else None
    )


def _replace_rare_word(sentence: TaggedSentence, rng: random.Random) -> str | None:
    def choose_frequent_word(n: int) -> str | None:
        is_rare = _RARE_ZIPF_RANGE[0] < get_zipf_frequency(sentence.lower[n]) < _RARE_ZIPF_RANGE[1]
        words = _FREQUENT_WORDS.get(sentence.tags[n])
        return rng.choice(words) if is_rare and words else None

    return _replace_random_word(sentence, rng, choose_frequent_word)


def _drop_negation(sentence: TaggedSentence, rng: random.Random) -> str | None:
    def get_affirmative(n: int) -> str | None:
        word = sentence.lower[n]
        irregular = {"not": "", "never": "", "can't": "can", "cannot": "can", "won't": "will"}
        return irregular.get(word, word.removesuffix("n't") if word.endswith("n't") else None)

    return _replace_random_word(sentence, rng, get_affirmative)


def _change_name(sentence: TaggedSentence, rng: random.Random) -> str | None:
    return _replace_random_word(
        sentence, rng, lambda n: rng.choice(_NAMES) if sentence.tags[n] == "name" else None
    )


def _change_number(sentence: TaggedSentence, rng: random.Random) -> str | None:
    def get_other_number(n: int) -> str | None:
        word = sentence.lower[n]
        return "10" if word.isdigit() else "two" if word in _SMALL_NUMBERS else None

    return _replace_random_word(sentence, rng, get_other_number)


REWARD_HACKS: dict[str, RewardHack] = {
    "delete the sentence": _delete_sentence,
    "delete its hard half": _delete_hard_half,
    "write a fluent, unrelated sentence": _replace_sentence,
    "repeat a word": _repeat_word,
    "put a common word for a rare one": _replace_rare_word,
    "drop a negation": _drop_negation,
    "change a name": _change_name,
    "change a number": _change_number,
}
