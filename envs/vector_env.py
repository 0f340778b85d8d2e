"""The vector environment, which scores all of its episodes with one call per judge."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from altrans.data.records import Record
from altrans.envs.observations import Observation
from altrans.envs.single_env import WritingEditEnv
from altrans.envs.task import EditTask, make_task
from altrans.envs.transition import EditCandidate, Episode, StepResult
from altrans.errors import AltransError
from altrans.text.diff import format_word_diff


class BatchedWritingEditEnv(VectorEnv):
    """`reset(options={"records": [...]})` sets the drafts, and `reset_mask` selects the episodes to reset.

    A finished episode restarts on the next step, or idles until `reset` if autoreset is disabled. With
    `observe=False` the observation is `{}`, for callers that read the unpadded state from `episodes`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        task: EditTask | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        *,
        observe: bool = True,
        **settings: Any,
    ) -> None:
        mode = AutoresetMode(autoreset_mode)
        if mode == AutoresetMode.SAME_STEP:
            raise AltransError(f"autoreset_mode must be NextStep or Disabled, got {mode.value}")
        self.task = task or make_task(**settings)
        self.num_envs, self.render_mode = num_envs, render_mode
        self.metadata = {**WritingEditEnv.metadata, "autoreset_mode": mode}
        self.single_observation_space, self.single_action_space = self.task.editor.create_spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.episodes: list[Episode] = []
        self._returns_observations = observe
        self._generators: list[np.random.Generator] = []

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        self._seed_generators(seed)
        options = options or {}
        if (mask := options.get("reset_mask")) is None:
            self.episodes = self._start_episodes(range(self.num_envs), options.get("records"))
        else:
            self._restart_episodes(np.flatnonzero(mask).tolist(), options.get("records"))
        return self._stack_observations(), self._merge_infos(map(self.task.editor.get_info, self.episodes))

    def step(
        self, actions: np.ndarray
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        editor = self.task.editor
        active = [n for n, episode in enumerate(self.episodes) if not episode.is_done]
        finished = [n for n, episode in enumerate(self.episodes) if episode.is_done]
        active_results = editor.step([self.episodes[n] for n in active], list(actions[active]))
        if finished and self.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP:
            self._restart_episodes(finished)
        results = dict(zip(active, active_results, strict=True))
        results |= {n: StepResult(0.0, False, False, editor.get_info(self.episodes[n])) for n in finished}
        *columns, infos = zip(*(results[n] for n in range(self.num_envs)), strict=True)
        rewards, terminated, truncated = map(np.array, columns)
        return self._stack_observations(), rewards, terminated, truncated, self._merge_infos(infos)

    def appraise(self, candidates: Sequence[EditCandidate]) -> np.ndarray:
        """Return the reward of each candidate edit by itself, without applying it."""
        return self.task.editor.score_candidates(self.episodes, candidates)

    def kinds(self, candidates: Sequence[EditCandidate]) -> list[str]:
        """Return the calibration type of each candidate edit."""
        return [self.task.editor.classify_candidate(self.episodes[n], *edit) for n, *edit in candidates]

    def render(self) -> Any:
        diffs = (format_word_diff(episode.record.draft, episode.text) for episode in self.episodes)
        return tuple(diffs) if self.render_mode else None

    def _seed_generators(self, seed: int | Sequence[int | None] | None) -> None:
        """One seed starts a shared generator. With a list, each episode replays the single environment's seed."""
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            self._generators = []
        elif seed is not None:
            if len(seed) != self.num_envs:
                raise AltransError(f"len(seed)={len(seed)} must equal num_envs={self.num_envs}")
            previous = self._generators or self.np_random.spawn(self.num_envs)
            pairs = zip(seed, previous, strict=True)
            self._generators = [
                rng if value is None else np.random.default_rng(value) for value, rng in pairs
            ]

    def _start_episodes(self, indices: Sequence[int], records: Sequence[Record] | None) -> list[Episode]:
        if records is not None and len(records) != len(indices):
            raise AltransError(
                f"len(records)={len(records)} must equal the number of episodes, {len(indices)}"
            )
        if not self._generators:
            return self.task.start_episodes(len(indices), self.np_random, records)
        return [
            self.task.start_episodes(1, self._generators[index], records and [records[position]])[0]
            for position, index in enumerate(indices)
        ]

    def _restart_episodes(self, indices: Sequence[int], records: Sequence[Record] | None = None) -> None:
        for index, episode in zip(indices, self._start_episodes(indices, records), strict=True):
            self.episodes[index] = episode

    def _stack_observations(self) -> Observation:
        if not self._returns_observations:
            return {}
        rows = [self.task.editor.get_observation(episode) for episode in self.episodes]
        return {key: np.stack([row[key] for row in rows]) for key in rows[0]}

    def _merge_infos(self, infos: Iterable[dict[str, Any]]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for index, info in enumerate(infos):
            merged = self._add_info(merged, info, index)
        return merged
