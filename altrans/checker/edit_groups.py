"""Grouping edits that are correct only together, such as the two that turn "to have" into "having"."""

from collections.abc import Sequence

from rapidfuzz.distance import OSA

from altrans.text.actions import choose_article
from altrans.text.alignment import Change, align_words, split_word_texts
from altrans.text.edits import TextEdit, apply_edits
from altrans.text.function_words import is_function_word
from altrans.text.inflections import get_inflections, get_lemmas
from altrans.text.pos_tagging import get_word_classes
from altrans.text.word_lists import parse_word_set

_MAX_GAP_WORDS = 5
_MAX_GAP_CHARACTERS = 50
_AUXILIARIES = parse_word_set("""
    to am is are was were be been being have has had having do does did can could will would shall should may might
    must 'm 's 're 've 'd 'll isn't aren't wasn't weren't haven't hasn't hadn't don't doesn't didn't can't cannot
    couldn't won't wouldn't shouldn't
""")
_PREPOSITIONS = parse_word_set("of in on at for with from by about")
_VERB_GROUP_FILLERS = parse_word_set(
    "i you he she it we they not never always often also just still already even only ever all"
)
_NUMBER_MARKED = parse_word_set(
    "a an one this that these those much many each every all another other it they"
)
_FINITE_FORMS = parse_word_set(
    "is are was were has have does do isn't aren't wasn't weren't doesn't don't 's 're"
)
_DEGREE_WORDS = parse_word_set("more most")


def group_dependent_edits(text: str, edits: Sequence[TextEdit]) -> list[list[TextEdit]]:
    """Partition sorted edits of one sentence into runs that must be accepted or rejected as a whole."""
    groups: list[list[TextEdit]] = []
    for edit in edits:
        # An independent edit, such as a spelling fix, may lie between two dependent ones.
        linked = [n for n in range(len(groups))[-2:] if any(_is_dependent(text, e, edit) for e in groups[n])]
        first = linked[0] if linked else len(groups)
        groups[first:] = [[*(member for group in groups[first:] for member in group), edit]]
    return groups


def merge_edits(text: str, edits: Sequence[TextEdit]) -> TextEdit:
    """Combine sorted edits into one that also spans the text between them."""
    if len(edits) == 1:
        return edits[0]
    start, end = edits[0].start, edits[-1].end
    replacement = apply_edits(text[start:end], [edit.shift_by(-start) for edit in edits])
    return TextEdit(start, end, replacement, min(edit.confidence for edit in edits))


def _is_dependent(text: str, first: TextEdit, second: TextEdit) -> bool:
    if second.start - first.end > _MAX_GAP_CHARACTERS:
        return False
    gap = split_word_texts(text[first.end : second.start].lower())
    if len(gap) > _MAX_GAP_WORDS or not all(word[-1].isalnum() for word in gap):
        return False
    left, right = _get_changed_words(text, first), _get_changed_words(text, second)
    if not (gap or right.old or right.new):  # The case of a word follows from the punctuation before it.
        return any(word in ".!?" for word in left.old + left.new)
    return (
        _is_move(left, right, gap)
        or _is_verb_group(left, right, gap)
        or _is_agreement(left, right, gap)
        or (not gap and _is_one_replacement(left, right))
    )


def _get_changed_words(text: str, edit: TextEdit) -> Change:
    changes = align_words(text[edit.start : edit.end].lower(), edit.replacement.lower())
    return Change(0, sum((c.old for c in changes), ()), 0, sum((c.new for c in changes), ()))


def _is_inflection(change: Change) -> bool:
    return bool(change.old and change.new and get_lemmas(change.old[-1]) & get_lemmas(change.new[-1]))


def _is_inflection_between(change: Change, first_form: str, second_form: str) -> bool:
    forms = get_inflections(change.new[-1]) if _is_inflection(change) else {}
    return {*change.old[-1:], *change.new[-1:]} == {forms.get(first_form), forms.get(second_form)}


def _is_move(left: Change, right: Change, gap: Sequence[str]) -> bool:
    """A word is deleted at one position and inserted at the other. Articles and prepositions do so by chance."""
    if gap and all((left.old, left.new, right.old, right.new)):  # Two substitutions in place.
        return False
    moved = {*left.old} & {*right.new} | {*left.new} & {*right.old}
    independent = {"a", "an", "the", "to", *_PREPOSITIONS} if len(gap) > 1 else set()
    return any(word[-1].isalpha() for word in moved - independent)


def _is_verb_group(left: Change, right: Change, gap: Sequence[str]) -> bool:
    """An auxiliary, "to" or a preposition changes together with the verb form that it governs."""
    if not all(word in _VERB_GROUP_FILLERS or word.endswith("ly") for word in gap):
        return False
    left_words, right_words = {*left.old, *left.new}, {*right.old, *right.new}
    if _is_inflection(left) and _is_inflection(right):  # "He have went" has two independent errors.
        return False
    changes_governor = left_words & _AUXILIARIES or (
        left_words & _PREPOSITIONS and not (left.old and left.new)
    )
    changes_auxiliary = bool(right_words & (_AUXILIARIES - {"to"}))
    changes_verb = _is_inflection(right) and get_word_classes(right.new[-1]).verb
    if changes_governor and (changes_verb or changes_auxiliary):
        return True
    return _is_inflection(left) and not gap and changes_auxiliary


def _is_agreement(left: Change, right: Change, gap: Sequence[str]) -> bool:
    """Number changes in both a determiner and its noun, or in both a subject and its verb."""
    changes_determiner = not _NUMBER_MARKED.isdisjoint(left.old + left.new)
    changes_noun = _is_inflection_between(right, "singular", "plural")
    if changes_determiner and changes_noun and len(gap) <= 3 and not any(map(is_function_word, gap[1:])):
        return not gap or gap[0] == "very" or not is_function_word(gap[0])
    changes_subject = (changes_determiner and left.old and left.new) or _is_inflection_between(
        left, "singular", "plural"
    )
    changes_verb = _is_inflection_between(right, "base", "third_person") or (
        bool(right.old and right.new) and {*right.old, *right.new} <= _FINITE_FORMS
    )
    is_adjacent = all(word in ("who", "which", "that", *_VERB_GROUP_FILLERS) for word in gap)
    return bool(changes_subject) and changes_verb and is_adjacent


def _is_one_replacement(left: Change, right: Change) -> bool:
    """Two adjacent edits rewrite one unit: "an old" to "a new", "more easy" to "easier", "to day" to "today"."""
    if left.new[-1:] in (("a",), ("an",)) and right.old and right.new:
        return choose_article(right.old[0]) != choose_article(right.new[0])
    if _DEGREE_WORDS.intersection(left.old + left.new) and _is_inflection(right):
        return True
    if not all(word[-1].isalpha() for word in left.old + left.new + right.old + right.new):
        return False
    if (not left.new and not right.old) or (not left.old and not right.new):
        return True
    old, new = "".join(left.old + right.old), "".join(left.new + right.new)
    separate_distance = sum(OSA.distance("".join(side.old), "".join(side.new)) for side in (left, right))
    return OSA.distance(old, new) <= 1 < separate_distance
