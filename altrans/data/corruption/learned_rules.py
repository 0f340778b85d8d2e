"""Estimating corruption rules and their rates from corrected sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from altrans.data.corruption.phrase_rules import PhraseRule, Words, join_phrase
from altrans.text.alignment import Change, align_edits, split_word_texts
from altrans.text.negation import is_negator

_MAX_PHRASE_WORDS = 3
_MIN_CONTEXT_COUNT = 3
"""An error seen this often next to one word is conditioned on that word."""

_SMOOTHING_COUNT = 4
"""Added to each phrase's count, so that one error in a rare word does not give it rate 1."""


def learn_phrase_rules(pairs: Sequence[tuple[str, str]]) -> Iterator[tuple[PhraseRule, float]]:
    """Reverse each change from draft to correction. Its rate is per occurrence of the correct words."""
    texts = [[word.lower() for word in split_word_texts(correction)] for _, correction in pairs]
    candidates = [
        _get_candidate_rules(change, words)
        for (draft, correction), words in zip(pairs, texts, strict=True)
        for change in align_edits(draft, correction)
        if _is_learnable(change)
    ]
    support = Counter(rule for options in candidates for rule in options)
    counts = Counter(rule for options in candidates if (rule := _select_rule(options, support)))
    occurrences = _count_occurrences({rule.pattern for rule in counts}, texts)
    for rule, count in counts.items():
        yield rule, count / (occurrences[rule.pattern] + _SMOOTHING_COUNT)


def _is_learnable(change: Change) -> bool:
    is_short = max(len(change.old), len(change.new)) <= _MAX_PHRASE_WORDS
    is_plain = all(word.replace("'", "").isalpha() or word in ",.;:!?" for word in change.old + change.new)
    return (
        is_short
        and is_plain
        and not change.is_case_change
        and _has_negation(change.old) == _has_negation(change.new)
    )


def _has_negation(words: Words) -> bool:
    """Reversing a change of meaning would teach a policy to add and drop negations."""
    return any(is_negator(word.lower()) for word in words)


def _get_candidate_rules(change: Change, words: Sequence[str]) -> list[PhraseRule]:
    """Return the rule conditioned on the previous word, and the rule conditioned on the next word."""
    start, end = change.new_start, change.new_start + len(change.new)
    correct = tuple(words[start:end])
    corrupted = join_phrase(word if word == "I" else word.lower() for word in change.old)
    contexts = [(tuple(words[max(start - 1, 0) : start]), ()), ((), tuple(words[end : end + 1]))]
    return [PhraseRule(before, correct, after, corrupted) for before, after in contexts if before or after]


def _select_rule(options: Sequence[PhraseRule], support: Counter[PhraseRule]) -> PhraseRule | None:
    """An inserted word has no correct words to match, so its rule always has context."""
    best = max(options, key=support.__getitem__, default=None)
    if best is None or support[best] >= _MIN_CONTEXT_COUNT or not best.correct:
        return best
    return best._replace(before=(), after=())


def _count_occurrences(patterns: set[Words], texts: Sequence[Sequence[str]]) -> Counter[Words]:
    return Counter(
        phrase
        for words in texts
        for length in range(1, _MAX_PHRASE_WORDS + 2)
        for phrase in zip(*(words[offset:] for offset in range(length)), strict=False)
        if phrase in patterns
    )
