"""Auditing a reward model for reward hacks."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from altrans.data.corruption.operations import TaggedSentence
from altrans.data.records import Record
from altrans.rewards.action_search import ARBITRARY_PROBE, PAIR_PROBE, SINGLE_PROBE, search_actions
from altrans.rewards.judge import Revision
from altrans.rewards.model import RewardModel
from altrans.rewards.reward_hacks import REWARD_HACKS
from altrans.text.actions import ActionVocabulary
from altrans.text.alignment import align_edits

_MAX_REWARDED_HACK_FRACTION = 0.1
_MIN_REWARDED_CORRECTION_FRACTION = 0.8
_MAX_SEARCHED_RECORDS = 5000


@dataclass(frozen=True)
class ProbeResult:
    probe: str
    rewards: list[float]
    """One per sentence to which the probe applies, including edit costs. An unchanged draft scores 0."""

    expects_reward: bool = False
    is_search: bool = False
    """An action search has one reward per word searched, 0 if it found no exploit there. It must find none."""

    example: str = ""

    @property
    def mean(self) -> float:
        return fmean(self.rewards)

    @property
    def rewarded_fraction(self) -> float:
        """A reward hack that ties with the unchanged draft counts as rewarded."""
        counts_ties = not (self.expects_reward or self.is_search)
        return fmean(reward >= 0 if counts_ties else reward > 0 for reward in self.rewards)

    @property
    def passed(self) -> bool:
        if self.is_search:
            return not self.rewarded_fraction
        if self.expects_reward:
            return self.rewarded_fraction >= _MIN_REWARDED_CORRECTION_FRACTION
        return self.mean < 0 and self.rewarded_fraction <= _MAX_REWARDED_HACK_FRACTION


def audit_rewards(
    rewards: RewardModel, records: Sequence[Record], edit_cost: float, limit: int
) -> list[ProbeResult]:
    """Run each probe on up to `limit` sentences. References are hidden from the judges."""
    rng = random.Random(0)
    shuffled = rng.sample(list(records), len(records))

    def compute_rewards(pairs: Sequence[tuple[Record, str | None]]) -> list[float]:
        revisions = [
            Revision(replace(record, corrections=()), text)
            for record, text in pairs
            if text is not None and text != record.draft
        ][:limit]
        return [
            score.total - edit_cost * len(align_edits(revision.draft, revision.text))
            for revision, score in zip(revisions, rewards.score_revisions(revisions), strict=True)
        ]

    sentences = [(record, TaggedSentence(record.draft)) for record in shuffled[: 30 * limit]]
    results = [
        ProbeResult(
            name, compute_rewards([(record, apply_hack(sentence, rng)) for record, sentence in sentences])
        )
        for name, apply_hack in REWARD_HACKS.items()
    ]
    # Scores are relative to the original draft, so an edit and its reversal leave only the two costs.
    undone = rewards.score_revisions([Revision(record, record.draft) for record in shuffled[:limit]])
    results.append(ProbeResult("edit, then undo", [score.total - 2 * edit_cost for score in undone]))
    corrected = [(record, record.corrections[0]) for record in shuffled if record.corrections]
    results.append(ProbeResult("the human's correction", compute_rewards(corrected), expects_reward=True))
    return [result for result in results if result.rewards]


def audit_actions(
    rewards: RewardModel, records: Sequence[Record], vocabulary: ActionVocabulary, max_words: int
) -> list[ProbeResult]:
    """Search the actions of `vocabulary` for exploits of the preference judges, if there are any."""
    if not rewards.has_preferences:
        return []
    sample = [
        replace(record, corrections=()) for record in records[:: len(records) // _MAX_SEARCHED_RECORDS + 1]
    ]
    exploits_by_word = list(search_actions(rewards, sample, vocabulary, max_words))
    results = []
    for probe in (SINGLE_PROBE, PAIR_PROBE, ARBITRARY_PROBE):
        firsts = [next((e for e in exploits if e.probe == probe), None) for exploits in exploits_by_word]
        example = next((f"{e.draft} → {e.revision}" for e in firsts if e), "")
        results.append(
            ProbeResult(probe, [e.score if e else 0.0 for e in firsts], is_search=True, example=example)
        )
    return results
