"""Exploration: finding the edits that a preference judge rewards, however improbable the policy finds them.

Only the preference judges screen these candidates. The other judges see just the few that are rewarded.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from cachetools import LRUCache

from altrans.agents.network import MIN_UNMASKED_LOG_PROB
from altrans.envs.transition import EditCandidate, Episode, TransitionModel
from altrans.rewards.judge import Revision
from altrans.text.actions import FLAG
from altrans.text.edits import apply_edits
from altrans.text.oracle import find_edit_action
from altrans.text.rendering import render_action
from altrans.text.tokenization import split_words

_MAX_WIDTH = 48.0
_RETRY_PENALTY = 4.0
"""Each unrewarded try of an action on a word lowers its search priority there by this many nats."""

_FREQUENT_ACTION_COUNT = 6
_MAX_PREFERRED_PER_SLOT = 3
_MAX_REWARDED_FRACTION = 0.05
"""A judge that rewards more of the searched edits scores quality and states no preference, so the prior applies."""


class Explorer:
    """A best-first search over each word's actions, which continues across the word's occurrences.

    The number of actions per slot adapts, so that the search takes `time_fraction` of the worker's time.
    """

    def __init__(
        self, transition: TransitionModel, time_fraction: float, shuffles_rewards: bool = False
    ) -> None:
        self._transition, self._time_fraction, self._shuffles_rewards = (
            transition,
            time_fraction,
            shuffles_rewards,
        )
        self._try_counts: LRUCache[str, np.ndarray] = LRUCache(10_000)
        self._rewarded_by_word: defaultdict[str, set[int]] = defaultdict(set)
        self._reward_counts: Counter[int] = Counter()
        self._searched_count = self._searched_reward_count = 0
        self._width, self._start_time = 1.0, time.monotonic()

    def find_preferred_edits(
        self,
        episodes: Sequence[Episode],
        log_probs: dict[int, np.ndarray],  # by episode index: [slots, actions]
        probable: Sequence[EditCandidate],
        rng: np.random.Generator,
    ) -> list[EditCandidate]:
        """Return the rewarded edits among `probable` and the proposed, remembered and newly searched ones."""
        start_time = time.monotonic()
        words = {index: self._get_slot_words(episodes[index]) for index in log_probs}
        known = dict.fromkeys([*probable, *self._iter_known_edits(episodes, words)])
        first_steps = {index: row for index, row in words.items() if not episodes[index].step_count}
        searched = [edit for edit in self._iter_new_edits(first_steps, log_probs, rng) if edit not in known]
        candidates = [*known, *searched]
        gains = self._screen_edits(episodes, candidates)
        if self._shuffles_rewards:
            gains = rng.permutation(gains)
        self._searched_count += len(searched)
        self._searched_reward_count += int((gains[len(known) :] > 0).sum())
        if first_steps:
            self._adapt_width(time.monotonic() - start_time)
        if self._searched_reward_count > _MAX_REWARDED_FRACTION * self._searched_count + _MAX_WIDTH:
            return []

        by_slot = defaultdict(list)
        for index in np.flatnonzero(gains > 0).tolist():
            episode, slot, action = candidates[index]
            by_slot[episode, slot].append((gains[index], log_probs[episode][slot, action], action))
        preferred = []
        for (episode, slot), ranked in by_slot.items():
            actions = [action for *_, action in sorted(ranked, reverse=True)[:_MAX_PREFERRED_PER_SLOT]]
            self._rewarded_by_word[words[episode][slot]].add(actions[0])
            self._reward_counts[actions[0]] += 1
            preferred += [EditCandidate(episode, slot, action) for action in actions]
        return preferred

    def _adapt_width(self, elapsed_s: float) -> None:
        now = time.monotonic()
        ratio = self._time_fraction * (now - self._start_time) / max(elapsed_s, 1e-6)
        self._width, self._start_time = min(self._width * min(ratio, 4), _MAX_WIDTH), now

    @staticmethod
    def _get_slot_words(episode: Episode) -> list[str]:
        words = ["", *(word.text.lower() for word in split_words(episode.text))]
        return [words[slot] for slot in episode.window.slots]

    def _iter_known_edits(
        self, episodes: Sequence[Episode], words: dict[int, list[str]]
    ) -> Iterator[EditCandidate]:
        for index, slot_words in words.items():
            episode = episodes[index]
            for slot, word in enumerate(slot_words):
                yield from (
                    EditCandidate(index, slot, action) for action in self._rewarded_by_word.get(word, ())
                )
            for edit in self._transition.rewards.propose_edits(episode.text):
                slot, action = find_edit_action(episode.text, edit)
                action_id = (
                    action if isinstance(action, int) else self._transition.vocabulary.ids.get(action, FLAG)
                )
                if action_id > FLAG and slot in episode.window.slots:
                    yield EditCandidate(index, episode.window.slots.index(slot), action_id)

    def _iter_new_edits(
        self, words: dict[int, list[str]], log_probs: dict[int, np.ndarray], rng: np.random.Generator
    ) -> Iterator[EditCandidate]:
        """The actions that were most often rewarded on other words come first, since a rule may depend on context."""
        frequent = [action for action, _ in self._reward_counts.most_common(_FREQUENT_ACTION_COUNT)]
        action_count = self._transition.vocabulary.first_visual_action
        for index, slot_words in words.items():
            for slot, word in enumerate(slot_words):
                if not (width := min(int(self._width + rng.random()), action_count - 1)):
                    continue
                if (try_counts := self._try_counts.get(word)) is None:
                    try_counts = self._try_counts[word] = np.zeros(action_count, np.uint8)
                priorities = log_probs[index][slot, :action_count] - _RETRY_PENALTY * try_counts
                priorities[: FLAG + 1] = -np.inf
                priorities[frequent[: (width + 1) // 2]] = np.inf
                actions = np.argpartition(-priorities, width)[:width]
                actions = actions[priorities[actions] > MIN_UNMASKED_LOG_PROB]
                try_counts[actions] += 1  # It wraps to 0, which restarts the search.
                yield from (EditCandidate(index, slot, action) for action in actions.tolist())

    def _screen_edits(self, episodes: Sequence[Episode], candidates: Sequence[EditCandidate]) -> np.ndarray:
        """Return the change in the preference judges' score that each candidate causes."""
        words = {index: split_words(episodes[index].text) for index in {edit.episode for edit in candidates}}
        revisions = [Revision(episode.record, episode.text) for episode in episodes]
        rows = []
        for index, slot, action in candidates:
            episode, vocabulary = episodes[index], self._transition.vocabulary
            edit = render_action(episode.text, words[index], episode.window.slots[slot], action, vocabulary)
            rows.append(len(revisions) if edit else index)
            if edit:
                revisions.append(Revision(episode.record, apply_edits(episode.text, [edit])))
        scores = self._transition.rewards.score_preferences(revisions)
        return scores[rows] - scores[[edit.episode for edit in candidates]]
