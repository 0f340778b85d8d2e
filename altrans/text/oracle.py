"""The oracle: gold action labels derived from a (draft, correction) pair."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise

from altrans.text.actions import (
    CASES,
    DELETE,
    DIALECT_CONVERTERS,
    FIRST_REWRITE,
    FLAG,
    JOIN,
    KEEP,
    SPAN_SEPARATOR,
    SWAP,
    ActionVocabulary,
    Phrase,
    get_rewrites,
    join_words,
)
from altrans.text.alignment import Change, align_words, split_word_texts
from altrans.text.edits import TextEdit, apply_edits
from altrans.text.function_words import is_function_word
from altrans.text.rendering import revise_text
from altrans.text.tokenization import Word, normalize_quotes, split_words

_CASE_ACTIONS = range(FIRST_REWRITE, FIRST_REWRITE + len(CASES))
_MAX_GROUP_CHANGES = 4
_MAX_LEARNED_PHRASE_WORDS = 3
_MULTIWORD_COUNT_FACTOR = 5
"""A multiword phrase takes probability from the single-word actions, so it must be this much more frequent."""


def _join_phrase(words: Sequence[str]) -> str:
    text = "".join(word if word[0] in "'," else f" {word}" for word in words).strip().lower()
    return re.sub(r"\bi\b", "I", text)


def _create_phrase(change: Change) -> Phrase:
    return Phrase(not change.old, _join_phrase(change.new))


def _iter_multiword_phrases(draft: str, revision: str) -> Iterator[tuple[Sequence[Change], int, Phrase]]:
    """Yield each group of nearby changes, longest first, with the slot and the phrase that make them all."""
    changes = align_words(draft, revision)
    if len(changes) < 2:
        return
    old_words, new_words = split_word_texts(draft), split_word_texts(revision)
    for index, first in enumerate(changes):
        for stop in range(min(index + _MAX_GROUP_CHANGES, len(changes)), index + 1, -1):
            group = changes[index:stop]
            if group[-1].end - first.start <= _MAX_GROUP_CHANGES:
                yield group, *_create_group_phrase(group, old_words, new_words)


def _create_group_phrase(
    group: Sequence[Change], old_words: list[str], new_words: list[str]
) -> tuple[int, Phrase]:
    first, last = group[0], group[-1]
    old = old_words[first.start : last.end]
    new = new_words[first.new_start : last.new_start + len(last.new)]
    source = _join_phrase(old) + SPAN_SEPARATOR if len(old) > 1 else ""
    return first.start + bool(old), Phrase(not old, source + _join_phrase(new))


def _is_learnable(group: Sequence[Change], phrase: Phrase) -> bool:
    """Accept function-word phrases whose parts are incorrect alone, such as "has been" or "you're → your"."""
    source, target = phrase.source_words, split_word_texts(phrase.replacement)
    if not target:
        return False
    if len(target) > _MAX_LEARNED_PHRASE_WORDS or any(change.is_case_change for change in group):
        return False
    if not all(is_function_word(word) or word == "," for word in source + target):
        return False
    if source:
        return len(source) == 2 and (source[1].startswith("'") or source[0] == "no")
    return all(left.end == right.start for left, right in pairwise(group))


def _get_required_action(change: Change, words: list[Word]) -> int | Phrase:
    """Return the fixed action that performs `change`, or else the phrase that it requires."""
    if not change.old:
        return _create_phrase(change)
    word = words[change.start]
    if word.is_literal:
        return FLAG
    if not change.new:
        return DELETE
    if len(change.old) == 2:
        return SWAP if len(change.new) == 2 else JOIN if join_words(word, words[change.start + 1]) else FLAG
    phrase = _create_phrase(change)
    for action, option in enumerate(get_rewrites(word.text), start=FIRST_REWRITE):
        if option and (
            normalize_quotes(option) == change.new[0]
            if change.is_case_change
            else normalize_quotes(option).lower() == phrase.text.lower()
        ):
            return action
    return FLAG if change.is_case_change else phrase


def find_edit_action(text: str, edit: TextEdit) -> tuple[int, int | Phrase]:
    """Return the slot, and the one fixed action or phrase, that make `edit`. The action is KEEP if no word changes."""
    revision = apply_edits(text, [edit])
    changes = align_words(text, revision)
    if len(changes) > 1:  # Rendering implies the new capital of the following word.
        changes = tuple(change for change in changes if not change.is_case_change) or changes
    if len(changes) != 1:
        words = map(split_word_texts, (text, revision))
        return _create_group_phrase(changes, *words) if changes else (0, KEEP)
    [change] = changes
    slot, old, new = change.start + bool(change.old), " ".join(change.old), " ".join(change.new)
    for name, convert in DIALECT_CONVERTERS.items():
        if old.lower() != new.lower() == convert(old.lower()):
            return slot, Phrase(False, name)
    required = _get_required_action(change, split_words(text))
    return slot, Phrase(False, new) if required == FLAG and change.is_case_change else required


def derive_actions(draft: str, revision: str, vocabulary: ActionVocabulary) -> dict[int, int]:
    """Return the gold action of each slot for one pass. Further changes at a slot need later passes."""
    actions: dict[int, int] = {}
    covered: set[Change] = set()
    words = split_words(draft)
    for group, slot, phrase in _iter_multiword_phrases(draft, revision):
        is_free = slot not in actions and covered.isdisjoint(group)
        if is_free and phrase in vocabulary.ids and (phrase.is_insertion or not words[slot - 1].is_literal):
            actions[slot] = vocabulary.ids[phrase]
            covered.update(group)
    for change in align_words(draft, revision):
        slot = change.start + bool(change.old)
        if change not in covered and actions.get(slot, FLAG) == FLAG:
            required = _get_required_action(change, words)
            actions[slot] = vocabulary.ids.get(required, FLAG) if isinstance(required, Phrase) else required
    for slot, action in list(actions.items()):
        # Drop a case action that the previous slot's edit already implies.
        if action in _CASE_ACTIONS and slot - 1 in actions:
            without = {other: actions[other] for other in actions if other != slot}
            if revise_text(draft, without, vocabulary) == revise_text(draft, actions, vocabulary):
                del actions[slot]
    return actions


def derive_trajectory(
    draft: str, revision: str, vocabulary: ActionVocabulary, passes: int
) -> list[tuple[str, dict[int, int]]]:
    """Return each state with its gold actions, until no action changes the text."""
    states = []
    for _ in range(passes + 1):
        actions = derive_actions(draft, revision, vocabulary)
        states.append((draft, actions))
        if (next_state := revise_text(draft, actions, vocabulary)) == draft:
            break
        draft = next_state
    return states


def find_unreachable_changes(
    draft: str, revision: str, vocabulary: ActionVocabulary, passes: int
) -> tuple[Change, ...]:
    """Return the changes that remain after `passes` passes of gold actions."""
    final_state, _ = derive_trajectory(draft, revision, vocabulary, passes)[-1]
    return align_words(final_state, revision)


def learn_vocabulary(
    pairs: Iterable[tuple[str, str]],
    base_vocabulary: ActionVocabulary | None = None,
    *,
    min_count: int = 2,
    max_new: int = 3000,
) -> ActionVocabulary:
    """Extend `base_vocabulary` with the most frequent phrases that the (draft, revision) pairs require."""
    base_vocabulary = base_vocabulary or ActionVocabulary()
    counts: Counter[Phrase] = Counter()
    multiword_counts: Counter[Phrase] = Counter()
    for draft, revision in pairs:
        words = split_words(draft)
        required = (_get_required_action(change, words) for change in align_words(draft, revision))
        counts.update(action for action in required if isinstance(action, Phrase))
        groups = _iter_multiword_phrases(draft, revision)
        multiword_counts.update(phrase for group, _, phrase in groups if _is_learnable(group, phrase))
    counts.update({phrase: count // _MULTIWORD_COUNT_FACTOR for phrase, count in multiword_counts.items()})
    phrases = (
        phrase
        for phrase, count in counts.most_common()
        if count >= min_count
        and phrase not in base_vocabulary.ids
        and not split_words(phrase.text)[0].is_literal
    )
    return base_vocabulary.add_phrases(islice(phrases, max_new))
