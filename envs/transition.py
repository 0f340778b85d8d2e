"""Transitions and rewards for a batch of episodes. Both environments delegate to this module."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from altrans.data.records import Record
from altrans.envs.config import EpisodeConfig
from altrans.envs.observations import (
    SLOT_COUNT,
    Observation,
    create_action_space,
    create_observation_space,
    encode_observation,
)
from altrans.models.vision.source import ImageSource, load_record_features
from altrans.rewards.calibration import get_calibration_type
from altrans.rewards.judge import Revision
from altrans.rewards.model import RewardModel, Score
from altrans.text.actions import FLAG, ActionVocabulary
from altrans.text.alignment import align_edits
from altrans.text.features import Featurizer, FloatArray, Window
from altrans.text.rendering import revise_text


@dataclass
class Episode:
    record: Record
    image: FloatArray | None
    text: str
    window: Window
    window_index: int
    """The window that this episode edits, if the sentence has several."""

    step_count: int = 0
    is_done: bool = False
    scores: dict[str, Score] = field(default_factory=dict)
    """Cached scores by revision, relative to the original draft."""

    candidate_texts: dict[tuple[int, int], str] = field(default_factory=dict)
    """Cached result of applying one (slot, action) to the current text."""


class StepResult(NamedTuple):
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class EditCandidate(NamedTuple):
    """A hypothetical edit in the episode with index `episode`."""

    episode: int
    slot: int
    action: int


class TransitionModel:
    def __init__(
        self,
        featurizer: Featurizer,
        vocabulary: ActionVocabulary,
        rewards: RewardModel,
        image_source: ImageSource | None = None,
        config: EpisodeConfig | None = None,
        image_shape: tuple[int, int] | None = None,
    ) -> None:
        """`image_shape` is the shape of the features that `image_source` returns for one image."""
        self.featurizer, self.vocabulary, self.rewards = featurizer, vocabulary, rewards
        self.config = config or EpisodeConfig()
        self._image_source = image_source
        self._image_shape = image_shape or (1, 1)

    def create_spaces(self) -> tuple[Any, Any]:
        """Return a new observation space and action space."""
        token_count, action_count = self.featurizer.tokenizer.get_vocab_size(), len(self.vocabulary)
        return create_observation_space(token_count, self._image_shape), create_action_space(action_count)

    def start_episodes(self, records: Sequence[Record], rng: np.random.Generator) -> list[Episode]:
        episodes = []
        for record, image in zip(records, load_record_features(records, self._image_source), strict=True):
            windows = self.featurizer.encode_windows(record.draft)
            index = int(rng.integers(len(windows)))
            episodes.append(Episode(record, image, record.draft, windows[index], index))
        return episodes

    def get_observation(self, episode: Episode) -> Observation:
        return encode_observation(episode.window, episode.image, self._image_shape)

    def get_info(self, episode: Episode) -> dict[str, Any]:
        return {"draft": episode.record.draft, "text": episode.text}

    def step(self, episodes: Sequence[Episode], actions: Sequence[np.ndarray]) -> list[StepResult]:
        """The reward is the change in score minus `edit_cost` per edit.

        The credit of an edit is the score with it, minus the score without it, minus `edit_cost`.
        """
        plans = [(e, *self._plan_step(e, action)) for e, action in zip(episodes, actions, strict=True)]
        self._cache_scores([(e, t) for e, text, ablations in plans for t in (text, *ablations.values())])
        return [self._apply_step(*plan) for plan in plans]

    def score_candidates(
        self, episodes: Sequence[Episode], candidates: Sequence[EditCandidate]
    ) -> np.ndarray:
        """Return the reward of each candidate as the only edit of a step, without advancing any episode."""
        revisions = [(episodes[n], self._apply_candidate(episodes[n], *edit)) for n, *edit in candidates]
        self._cache_scores(revisions)
        return np.array([self._compute_credit(e, text, e.text) for e, text in revisions], np.float32)

    def score_additions(
        self, episodes: Sequence[Episode], pairs: Sequence[tuple[EditCandidate, EditCandidate]]
    ) -> np.ndarray:
        """For pairs of edits in one episode, return the reward that the second adds to the first."""
        comparisons = [
            (
                episodes[n],
                self._apply_actions(episodes[n], {slot: action, second.slot: second.action}),
                self._apply_candidate(episodes[n], slot, action),
            )
            for (n, slot, action), second in pairs
        ]
        self._cache_scores([(episode, text) for episode, *texts in comparisons for text in texts])
        return np.array([self._compute_credit(*comparison) for comparison in comparisons], np.float32)

    def classify_candidate(self, episode: Episode, slot: int, action: int) -> str:
        changes = align_edits(episode.text, self._apply_candidate(episode, slot, action))
        return get_calibration_type(changes[0]) if changes else "none"

    def _apply_candidate(self, episode: Episode, slot: int, action: int) -> str:
        if (slot, action) not in episode.candidate_texts:
            episode.candidate_texts[slot, action] = self._apply_actions(episode, {slot: action})
        return episode.candidate_texts[slot, action]

    def _apply_actions(self, episode: Episode, actions: Mapping[int, int]) -> str:
        sentence_actions = {episode.window.slots[slot]: action for slot, action in actions.items()}
        return revise_text(episode.text, sentence_actions, self.vocabulary)

    def _plan_step(self, episode: Episode, action: np.ndarray) -> tuple[str, dict[int, str]]:
        """Return the next text, and for each slot whose action has an effect, that text without the action."""
        unpadded = np.asarray(action)[: len(episode.window.slots)]
        edits = {slot: int(unpadded[slot]) for slot in np.flatnonzero(unpadded > FLAG).tolist()}
        text = self._apply_actions(episode, edits)
        ablations = {slot: self._apply_actions(episode, {**edits, slot: FLAG}) for slot in edits}
        return text, {slot: ablation for slot, ablation in ablations.items() if ablation != text}

    def _cache_scores(self, revisions: Sequence[tuple[Episode, str]]) -> None:
        """Score, in one batch, the uncached texts among `revisions` and their episodes' current texts."""
        missing = {
            (id(episode), text): episode
            for episode, revision in revisions
            for text in (episode.text, revision)
            if text not in episode.scores
        }
        scores = self.rewards.score_revisions([Revision(e.record, text) for (_, text), e in missing.items()])
        for ((_, text), episode), score in zip(missing.items(), scores, strict=True):
            episode.scores[text] = score

    def _compute_credit(self, episode: Episode, with_edit: str, without_edit: str) -> float:
        if with_edit == without_edit:
            return 0.0
        return episode.scores[with_edit].total - episode.scores[without_edit].total - self.config.edit_cost

    def _apply_step(self, episode: Episode, text: str, ablations: Mapping[int, str]) -> StepResult:
        before, after = episode.scores[episode.text], episode.scores[text]
        credit = np.zeros(SLOT_COUNT, np.float32)
        for slot, ablation in ablations.items():
            credit[slot] = self._compute_credit(episode, text, ablation)
        terminated = text == episode.text and not ablations
        episode.step_count += 1
        truncated = not terminated and episode.step_count >= self.config.max_steps
        episode.is_done = terminated or truncated
        if text != episode.text:
            windows = self.featurizer.encode_windows(text)
            episode.text, episode.window = text, windows[min(episode.window_index, len(windows) - 1)]
            episode.candidate_texts.clear()
        info = {
            **self.get_info(episode),
            "edits": len(ablations),
            "credit": credit,
            "terms": {name: after.terms[name] - before.terms[name] for name in after.terms},
            "judges": {name: after.judges[name] - before.judges[name] for name in after.judges},
        }
        reward = after.total - before.total - self.config.edit_cost * len(ablations)
        return StepResult(reward, terminated, truncated, info)
