"""Detection of revisions that add or drop a negation: a negator such as "not", or an affix such as "un-"."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import OSA

from altrans.text.alignment import Change, align_words, split_word_texts
from altrans.text.dictionary import NEGATIVE_PREFIXES, get_zipf_frequency, is_in_dictionary, suggest_spellings
from altrans.text.inflections import get_inflections, get_lemmas
from altrans.text.word_lists import parse_word_set

_AUXILIARY = (
    "do|does|dose|dos|did|is|am|are|was|were|has|have|hav|had|can?|wo|will|could|would|should|must|need|ai"
)
_VERBAL_NEGATOR = re.compile(
    rf"not|\w*n'o?t|\w+'nt|(?:{_AUXILIARY})(?:e?nt|not|'t)|cannt|(?:sha|might|cou|wou|shou)nt|dunno"
)
_CONCORD_WORDS = parse_word_set(
    "no non none never nothing nobody noone nowhere neither nor hardly scarcely barely"
)
"""Negators that can repeat an earlier negation without cancelling it, as in "I don't know nothing"."""

_OTHER_NEGATORS = parse_word_set("without unless seldom rarely nope nah nay naught nought un dis anti")
_MISTYPED_APOSTROPHE = re.compile(
    r"""(?<=\w)n[ ]?[´`ʼ′’‘',;"][ ]?t\b | (?:(?<=\bdo)|(?<=\bca)|(?<=\bwo)|(?<=[sd])|(?<=[rv]e))n[ ]t\b(?!-)""",
    re.VERBOSE,
)

_WEAK_PREFIXES = ("de", "mis", "anti", "mal", "ab")
"""These count only when the edit adds or removes them: most words that start this way are not negative."""

_MISSPELLED_PREFIXES = ("no", "not", "um", "on", "an", "en", "em", "des", "diss", "dys", "miss")
_GREEK_PREFIX = re.compile(
    r"(?:an(?=[aeiouh])|a(?![aeiou]))(\w+(?:ic|al|ous|ile|ar|ia|is[mt]|try|sis)(?:ly|ally)?)"
)
_SUFFIX = re.compile(r"(\w{3,}?)(?:less|free)(?:ly|ness)?")
_MISSPELLED_SUFFIX = re.compile(r"(\w{3,}?)l+[ei]s+(?:ly|ness)?")
_ADJECTIVE_ENDING = re.compile(r"(?:[ai]ble|ful|ous|ive|al|ic|[ae]nt|ary)$")
_PHRASES_WITH_IN = parse_word_set(
    "general particular total common short public private brief vain advance front side"
)

_CLAUSE_BOUNDARIES = parse_word_set("""
    , ; : . ! ? ( ) – — … " and or but so because although though while whereas if since until when where why how
    what who whom whose which that whether i he she we they
""")
_FINITE_AUXILIARIES = parse_word_set(
    "am is are was were has does did can could will would should must 's 're"
)
_MAX_MOVE_DISTANCE = 2
"""A negator may move this many words across a boundary, as in "why you no come" to "why don't you come"."""


class _ChangedWord(NamedTuple):
    position: int
    """The index in the draft of the word, or of the change that inserts it."""

    text: str


@lru_cache(maxsize=100_000)
def is_negator(word: str) -> bool:
    """Whether a lowercase word is a negator, including contractions and misspellings such as "dosent"."""
    if _is_listed_negator(word):
        return True
    if len(word) < 3 or len(word) > 12 or not word.replace("'", "").isalpha() or is_in_dictionary(word):
        return False
    spellings = suggest_spellings(word)[: 1 if len(word) < 6 else 2]
    return any(spelling[0] == word[0] and _is_listed_negator(spelling) for spelling in spellings)


def is_same_negative_word(first: str, second: str) -> bool:
    """Whether two lowercase words negate the same stem, as "unhonest" and "dishonest" do."""
    return not set(_strip_negative_affixes(first)).isdisjoint(_strip_negative_affixes(second))


def count_negation_changes(draft: str, revision: str) -> int:
    """Count the negations that `revision` adds or drops.

    A negation may change form or move within its clause, and a double negative may be reduced to one.
    """
    draft, revision = (_MISTYPED_APOSTROPHE.sub("n't", text.lower()) for text in (draft, revision))
    changes = [change for change in align_words(draft, revision) if not _is_same_word(change)]
    removed = [_ChangedWord(c.start + n, word) for c in changes for n, word in enumerate(c.old)]
    added = [_ChangedWord(c.start, word) for c in changes for word in c.new]
    dropped, gained = _select_negative(removed, added), _select_negative(added, removed)
    if not (dropped or gained):
        return 0
    words = split_word_texts(draft)
    gain_count = 0
    for new in gained:
        sources = [old for old in dropped if _is_local_move(words, old.position, new.position)]
        if sources:
            dropped.remove(min(sources, key=lambda old: abs(old.position - new.position)))
        elif not (new.text == "nor" and any(map(is_negator, words[: new.position]))):
            gain_count += 1
    if not dropped:
        return gain_count
    positions = {old.position for old in dropped}
    redundant = {n for group in _group_negators(words) if not group <= positions for n in group}
    return gain_count + len(positions - redundant)


def _is_listed_negator(word: str) -> bool:
    return word in _CONCORD_WORDS or word in _OTHER_NEGATORS or bool(_VERBAL_NEGATOR.fullmatch(word))


def _is_same_word(change: Change) -> bool:
    """Whether the change only respells, inflects, joins or splits a word, and keeps its polarity."""
    if len(change.old) == len(change.new) == 1:
        return _is_same_lexeme(change.old[0], change.new[0])
    joined, parts = sorted((change.old, change.new), key=len)
    if len(joined) != 1 or joined[0] != "".join(parts):
        return False
    if parts[0] in ("a", "an", "in"):  # "atypical" is not "a typical".
        return parts[1] in _PHRASES_WITH_IN or not _is_adjective(parts[1])
    if parts == ("with", "out") or not all(map(is_in_dictionary, (*joined, *parts))):
        return True
    return not any(map(is_negator, (*joined, *parts)))  # "notable" is not "not able".


def _is_same_lexeme(old: str, new: str) -> bool:
    if (old, new) == ("hardly", "hard"):  # "They work hardly."
        return True
    if is_negator(old) or is_negated_form(old, new) or is_negated_form(new, old):
        return False
    if is_negator(new):
        return not is_in_dictionary(old) and old[0] == new[0] and OSA.normalized_similarity(old, new) > 0.5
    return old[:5] == new[:5] or (not is_in_dictionary(old) and OSA.normalized_similarity(old, new) > 0.6)


def _select_negative(
    words: Sequence[_ChangedWord], counterparts: Sequence[_ChangedWord]
) -> list[_ChangedWord]:
    """Select the words that are negative by themselves, or relative to a nearby word of the other text."""
    selected = []
    for word in words:
        nearby = [c.text for c in counterparts if abs(word.position - c.position) <= _MAX_MOVE_DISTANCE]
        is_stem = any(is_negated_form(other, word.text) for other in nearby)  # "informed" of "uninformed"
        is_negated = any(is_negated_form(word.text, other) for other in nearby)
        if is_negator(word.text) or is_negated or (_has_negative_affix(word.text) and not is_stem):
            selected.append(word)
    return selected


@lru_cache(maxsize=100_000)
def _has_negative_affix(word: str) -> bool:
    """Whether the word is evidently negative out of context: "unkind" and "useless", but not "inside"."""
    if suffixed := _SUFFIX.fullmatch(word):
        return is_in_dictionary(suffixed[1])
    stems = [(prefix, word.removeprefix(prefix)) for prefix in NEGATIVE_PREFIXES if word.startswith(prefix)]
    return any(
        len(stem) > 3
        and get_zipf_frequency(stem) >= 3
        and (prefix in ("un", "non") or (_is_adjective(stem) and "plural" not in get_inflections(word)))
        for prefix, stem in stems
    )


def _is_adjective(word: str) -> bool:
    stem = word.removesuffix("ly")
    return "positive" in get_inflections(stem) or bool(_ADJECTIVE_ENDING.search(stem))


def is_negated_form(word: str, other: str) -> bool:
    """Whether `word` is `other` with a negative affix. Either may be misspelled or inflected.

    "Unhonest" is a negated form of "honest", but not of "dishonest", whose own stem is the closer match.
    """
    for stem in _strip_negative_affixes(word):
        is_similar = OSA.normalized_similarity(stem, other) >= 0.7 or other.startswith(stem)
        rivals = [OSA.distance(word, other), *(OSA.distance(stem, s) for s in _strip_negative_affixes(other))]
        if (is_similar or get_lemmas(stem) & get_lemmas(other)) and OSA.distance(stem, other) < min(rivals):
            return True
    return False


@lru_cache(maxsize=100_000)
def _strip_negative_affixes(word: str) -> tuple[str, ...]:
    """Return each stem that the word could be the negative of."""
    is_known = is_in_dictionary(word)
    prefixes = (*NEGATIVE_PREFIXES, *_WEAK_PREFIXES, *(() if is_known else _MISSPELLED_PREFIXES))
    lengths = [len(prefix) for prefix in prefixes if word.startswith(prefix)]
    if not is_known:  # The prefix and the stem may share a letter, as in "ilogical" and "unecessary".
        lengths += [length - 1 for length in lengths]
    stems = [word[length:] for length in lengths]
    if match := _GREEK_PREFIX.fullmatch(word):
        stems.append(match[1])
    if match := _SUFFIX.fullmatch(word) or (None if is_known else _MISSPELLED_SUFFIX.fullmatch(word)):
        stems += [match[1], f"{match[1]}ful"]
    return tuple(stem for stem in stems if len(stem) > 2 and (not is_known or is_in_dictionary(stem)))


def _is_local_move(words: Sequence[str], source: int, target: int) -> bool:
    between = words[source + 1 : target] if source < target else words[target:source]
    return len(between) < _MAX_MOVE_DISTANCE or _CLAUSE_BOUNDARIES.isdisjoint(between)


def _group_negators(words: Sequence[str]) -> list[set[int]]:
    """Group the indices of negators that together express one negation (negative concord)."""
    groups: list[set[int]] = []
    for index in (n for n, word in enumerate(words) if is_negator(word)):
        if groups and _is_concord(words, max(groups[-1]), index):
            groups[-1].add(index)
        else:
            groups.append({index})
    return groups


def _is_concord(words: Sequence[str], first: int, second: int) -> bool:
    between = words[first + 1 : second]
    is_final = not "".join(words[second + 1 : second + 2]).isalpha()
    if words[second] == "nor" or (words[second] == "neither" and is_final):
        return words[first] != "nor" or words[second] == "nor"
    if not _CLAUSE_BOUNDARIES.isdisjoint(between) or words[first] == "unless":
        return False
    if words[second] in _CONCORD_WORDS:
        is_list = words[first] == words[second] and bool(between)  # "no money no time"
        return not is_list and _FINITE_AUXILIARIES.isdisjoint(between[1:])
    if not _VERBAL_NEGATOR.fullmatch(words[second]):
        return False
    is_subject = words[first] in _CONCORD_WORDS and (first == 0 or words[first - 1] in _CLAUSE_BOUNDARIES)
    is_pronoun = words[first] != "no" or between[:1] == ["one"]
    return not between or (len(between) <= 2 and ((is_subject and is_pronoun) or words[first] == "never"))
