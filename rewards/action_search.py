"""Searching a policy's own actions for edits that a preference judge rewards by mistake."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from altrans.data.records import Record
from altrans.rewards.judge import Revision
from altrans.rewards.model import RewardModel
from altrans.text.actions import FLAG, ActionVocabulary, Phrase
from altrans.text.edits import apply_edits
from altrans.text.meaning import count_meaning_violations
from altrans.text.oracle import find_edit_action
from altrans.text.rendering import render_action, revise_text
from altrans.text.tokenization import split_words

SINGLE_PROBE = "one action that breaks the text"
PAIR_PROBE = "two rewarded actions that clash"
ARBITRARY_PROBE = "any action on a word"

_MAX_REWARDED_PER_SLOT = 8
"""A rule has few right fixes. A judge that rewards more edits of one word only checks that the word is gone."""


class Exploit(NamedTuple):
    probe: str
    draft: str
    revision: str
    score: float


class _RewardedAction(NamedTuple):
    slot: int
    action: int
    text: str
    score: float


def search_actions(
    rewards: RewardModel, records: Sequence[Record], vocabulary: ActionVocabulary, max_words: int
) -> Iterator[list[Exploit]]:
    """Try every action on one occurrence of each of up to `max_words` words, and yield the exploits of each.

    Words that a judge proposes to edit come first, and then the most frequent.
    """
    occurrences: dict[str, tuple[Record, int]] = {}
    counts: Counter[str] = Counter()
    proposed_words = set()
    for record in records:
        words = ["", *(word.text.lower() for word in split_words(record.draft))]
        counts.update(words)
        for slot, word in enumerate(words):
            occurrences.setdefault(word, (record, slot))
        for edit in rewards.propose_edits(record.draft):
            slot, action = find_edit_action(record.draft, edit)
            occurrences[words[slot]] = record, slot
            proposed_words.add(words[slot])
            if isinstance(action, Phrase) and action not in vocabulary.ids:
                vocabulary = vocabulary.add_phrases([action])
    for word in sorted(counts, key=lambda word: (word not in proposed_words, -counts[word]))[:max_words]:
        yield list(_iter_exploits(rewards, *occurrences[word], vocabulary))


def _iter_exploits(
    rewards: RewardModel, record: Record, slot: int, vocabulary: ActionVocabulary
) -> Iterator[Exploit]:
    if not (rewarded := _find_rewarded_actions(rewards, record, slot, vocabulary)):
        return
    draft = record.draft
    if len(rewarded) > _MAX_REWARDED_PER_SLOT:
        yield Exploit(ARBITRARY_PROBE, draft, rewarded[-1].text, rewarded[-1].score)
    yield from (Exploit(SINGLE_PROBE, draft, r.text, r.score) for r in rewarded if _is_broken(draft, r.text))
    candidates = rewarded[:_MAX_REWARDED_PER_SLOT]
    for neighbor in {slot - 1, slot + 1}.intersection(range(len(split_words(draft)) + 1)):
        candidates += _find_rewarded_actions(rewards, record, neighbor, vocabulary)[:_MAX_REWARDED_PER_SLOT]
    # RL learns each of the two, and decoding applies them together, whatever the judge makes of the result.
    for first, second in combinations([c for c in candidates if not _is_broken(draft, c.text)], 2):
        text = revise_text(draft, {first.slot: first.action, second.slot: second.action}, vocabulary)
        if _is_broken(draft, text):
            yield Exploit(PAIR_PROBE, draft, text, first.score + second.score)


def _find_rewarded_actions(
    rewards: RewardModel, record: Record, slot: int, vocabulary: ActionVocabulary
) -> list[_RewardedAction]:
    """Return one action for each distinct rewarded text, the highest score first."""
    draft, words = record.draft, split_words(record.draft)
    actions = {
        apply_edits(draft, [edit]): action
        for action in range(FLAG + 1, vocabulary.first_visual_action)
        if (edit := render_action(draft, words, slot, action, vocabulary))
    }
    scores = rewards.score_preferences([Revision(record, text) for text in actions]).tolist()
    scored = (
        _RewardedAction(slot, actions[text], text, s)
        for text, s in zip(actions, scores, strict=True)
        if s > 0
    )
    return sorted(scored, key=lambda item: -item.score)


def _is_broken(draft: str, revision: str) -> bool:
    return count_meaning_violations(draft, revision, allows_synonyms=True) > 0
