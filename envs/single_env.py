"""`altrans/WritingEdit-v0`: one sentence per episode."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from altrans.envs.observations import Observation
from altrans.envs.task import EditTask, make_task
from altrans.envs.transition import Episode
from altrans.text.diff import format_word_diff


class WritingEditEnv(gymnasium.Env[Observation, np.ndarray]):
    """Takes an `EditTask` or the arguments of `make_task`. `reset(options={"record": ...})` sets the draft."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["ansi"], "render_fps": 1}  # type: ignore[misc]
    _episode: Episode

    def __init__(self, task: EditTask | None = None, render_mode: str | None = None, **settings: Any) -> None:
        self.task = task or make_task(**settings)
        self.render_mode = render_mode
        self.observation_space, self.action_space = self.task.editor.create_spaces()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        record = (options or {}).get("record")
        [self._episode] = self.task.start_episodes(1, self.np_random, record and [record])
        return self.task.editor.get_observation(self._episode), self.task.editor.get_info(self._episode)

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        [result] = self.task.editor.step([self._episode], [action])
        return self.task.editor.get_observation(self._episode), *result

    def render(self) -> Any:
        return format_word_diff(self._episode.record.draft, self._episode.text) if self.render_mode else None
