"""The changes that no correction may make. The checker rejects them and the `facts` judge penalizes them."""

from collections.abc import Container
from itertools import pairwise

from altrans.text.alignment import align_words, split_word_texts
from altrans.text.negation import count_negation_changes
from altrans.text.rare_words import is_rare_word_replacement


def count_meaning_violations(
    draft: str, revision: str, *, allows_synonyms: bool = False, exempt_words: Container[str] = ()
) -> int:
    """Count changed negations, replaced rare words and newly doubled words.

    With `allows_synonyms`, a rare word may be replaced by a word that does not resemble it: that is a deliberate
    choice of style or a visual edit, not a mistaken spelling fix. `exempt_words` may be replaced by any word.
    """
    rare_word_count = sum(
        change.old[0] not in exempt_words
        and is_rare_word_replacement(change, allows_synonyms=allows_synonyms)
        for change in align_words(draft, revision)
        if change.old
    )
    doubled_count = max(_count_doubled_words(revision) - _count_doubled_words(draft), 0)
    return count_negation_changes(draft, revision) + rare_word_count + doubled_count


def _count_doubled_words(text: str) -> int:
    """The past perfect "had had" is not a doubled word."""
    words = split_word_texts(text.lower())
    return sum(first == second != "had" and first[0].isalpha() for first, second in pairwise(words))
