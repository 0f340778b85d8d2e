"""A coherence judge for changes that embeddings and language models barely detect."""

import re
from collections import Counter
from collections.abc import Sequence

from rapidfuzz.distance import OSA

from altrans.rewards.judge import Revision
from altrans.text.alignment import split_word_texts
from altrans.text.dictionary import get_zipf_frequency
from altrans.text.inflections import get_lemmas
from altrans.text.meaning import count_meaning_violations
from altrans.text.quotations import find_verbatim_spans
from altrans.text.word_lists import parse_word_list

_NUMBER_WORDS = parse_word_list("two three four five six seven eight nine ten eleven twelve")
_DIGITS = {word: str(value) for value, word in enumerate(_NUMBER_WORDS, start=2)}
_MAX_NAME_ZIPF = 5.3
_MIN_RESPELLING_SIMILARITY = 0.7
_PENALTY = 4.0
_MAX_PENALTY = 8.0


class FactsJudge:
    """-4 for each meaning violation and each changed number, name or verbatim quotation. In [-8, 0].

    Whether a dissimilar word is a synonym is left to the `meaning` judge. With an image, numbers are left to the
    visual term.
    """

    terms = "commercial"

    def __call__(self, revisions: Sequence[Revision]) -> list[float]:
        return [max(-_PENALTY * _count_violations(revision), -_MAX_PENALTY) for revision in revisions]


def _count_violations(revision: Revision) -> int:
    old, new = split_word_texts(revision.draft), split_word_texts(revision.text)
    has_image = revision.record.picture is not None
    before, after = _extract_numbers(old), _extract_numbers(new)
    return (
        count_meaning_violations(revision.draft, revision.text, allows_synonyms=True)
        + sum(
            revision.draft[start:end] not in revision.text
            for start, end in set(find_verbatim_spans(revision.draft))
        )
        + _count_lost_names(old, new)
        + (0 if has_image else max((before - after).total(), (after - before).total()))
    )


def _extract_numbers(words: list[str]) -> Counter[str]:
    normalized = (_DIGITS.get(word.lower(), word) for word in words)
    return Counter(digits for word in normalized if word[0].isdigit() and (digits := re.sub(r"\D", "", word)))


def _count_lost_names(old: list[str], new: list[str]) -> int:
    """Count the capitalized non-initial words of which no inflection or respelling remains."""
    if " ".join(old).isupper():
        return 0
    new_words = {word.lower() for word in new}
    added = new_words - {word.lower() for word in old}
    names = {
        w.lower() for w in old[1:] if w[0].isupper() and len(w) > 1 and get_zipf_frequency(w) < _MAX_NAME_ZIPF
    }
    return sum(not any(_is_variant(name, word) for word in added) for name in names - new_words)


def _is_variant(name: str, word: str) -> bool:
    is_respelling = OSA.normalized_similarity(name, word) >= _MIN_RESPELLING_SIMILARITY
    return is_respelling or bool(get_lemmas(name) & get_lemmas(word))
