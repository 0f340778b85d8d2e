"""The actor: runs a batch of episodes and returns their gradient or their trajectories.

The gradient reuses the forward pass that selected the actions.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from altrans.agents.policy import Policy, Weights
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.exploration import Explorer
from altrans.agents.rl.objective import ForwardPass, Gradient, Objective, ScoredActions
from altrans.agents.rl.trajectories import Trajectories, split_transitions
from altrans.data.records import Record
from altrans.envs.observations import SLOT_COUNT
from altrans.envs.task import EditTask
from altrans.envs.transition import EditCandidate, TransitionModel
from altrans.envs.vector_env import BatchedWritingEditEnv
from altrans.rewards.model import JUDGE_STATISTICS
from altrans.text.actions import FLAG, KEEP
from altrans.text.features import Batch, FloatArray, Window, collate_windows

WorkerOutput = Gradient | Trajectories

_MAX_JOINT_DISTANCE = 3
_MIN_INCLUSION_PROBABILITY = 1e-30
_SAMPLED_EDIT_WEIGHT = 0.2


class Rollout(NamedTuple):
    metrics: dict[str, float]
    lesson: WorkerOutput


class RolloutStep(NamedTuple):
    """One environment step of the episodes that are still active."""

    windows: Sequence[Window]
    images: Sequence[FloatArray | None]
    forward: ForwardPass
    scored: ScoredActions
    episode_indices: np.ndarray  # [slots]
    rewards: np.ndarray  # [episodes]
    info: dict[str, Any]


class EditTypeBaseline:
    """The running mean reward of each edit type.

    With it subtracted, judges teach which commas or articles are correct, but not how often annotators add them.
    """

    def __init__(self) -> None:
        self._sums_and_counts: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))

    def center_rewards(self, edit_types: Sequence[str], rewards: np.ndarray) -> np.ndarray:
        for edit_type, reward in zip(edit_types, rewards, strict=True):
            self._sums_and_counts[edit_type] += (reward, 1)
        return rewards - [np.divide(*self._sums_and_counts[edit_type]) for edit_type in edit_types]


class Actor:
    def __init__(self, policy: Policy, reference: Weights, editor: TransitionModel, config: RLConfig) -> None:
        self._network, self.editor, self._config = policy.network, editor, config
        self._objective = Objective(policy.network, reference, config) if config.feed == "gradients" else None
        self._envs: dict[int, BatchedWritingEditEnv] = {}
        self._baseline = EditTypeBaseline()
        explores = config.exploration and editor.rewards.has_preferences
        self._explorer = Explorer(editor, config.exploration, config.shuffle_rewards) if explores else None

    def rollout(self, records: Sequence[Record], seed: int) -> Rollout:
        """Run one episode for each record."""
        env, rng = self._get_env(len(records)), np.random.default_rng(seed)
        self.editor.rewards.judge_seconds.clear()
        self.editor.rewards.judge_statistics.clear()
        env.reset(seed=seed, options={"records": records})
        steps = []
        while active := [index for index, episode in enumerate(env.episodes) if not episode.is_done]:
            steps.append(self._step_env(env, active, rng))
            if self._config.estimator == "expected":
                for index in active:
                    env.episodes[index].is_done |= rng.random() >= self._config.later_step_fraction
        if self._config.credit == "sentence":
            steps = _assign_returns(steps)
        if self._config.shuffle_rewards:
            steps = [_shuffle_rewards(step, rng) for step in steps]
        return Rollout(self._compute_metrics(steps, len(records)), self._build_output(steps, len(records)))

    def _get_env(self, size: int) -> BatchedWritingEditEnv:
        if size not in self._envs:
            task = EditTask(self.editor)
            self._envs[size] = BatchedWritingEditEnv(size, task, None, AutoresetMode.DISABLED, observe=False)
        return self._envs[size]

    def _step_env(
        self, env: BatchedWritingEditEnv, active: list[int], rng: np.random.Generator
    ) -> RolloutStep:
        windows = [env.episodes[index].window for index in active]
        images = [env.episodes[index].image for index in active]
        batch = collate_windows(windows, images)
        forward = self._run_policy(batch)
        probabilities = forward.output.log_probs.detach().exp()
        episode_indices = np.array(active)[batch.window_indices]
        slots = np.concatenate([np.arange(len(window.slots)) for window in windows])

        if self._config.estimator == "sampled":
            selected = _sample_actions(probabilities, rng)
        else:
            scored = self._score_candidates(
                env, forward.output.log_probs.detach(), episode_indices, slots, rng
            )
            # Greedy actions, so that later steps visit the states that inference will reach.
            selected = probabilities.argmax(-1)
        actions = np.full((env.num_envs, SLOT_COUNT), KEEP)
        actions[episode_indices, slots] = selected.cpu().numpy()
        _, rewards, _, _, info = env.step(actions)
        if self._config.estimator == "sampled":
            credit = probabilities.new_tensor(info["credit"][episode_indices, slots])
            rows = torch.arange(len(slots), device=selected.device)
            scored = ScoredActions(rows, selected, torch.ones_like(credit), credit)
        return RolloutStep(windows, images, forward, scored, episode_indices, rewards, info)

    def _run_policy(self, batch: Batch) -> ForwardPass:
        if self._objective:
            return self._objective.forward(batch)
        with torch.no_grad():
            return ForwardPass(self._network(self._network.move_to_device(batch)), None)

    def _score_candidates(
        self,
        env: BatchedWritingEditEnv,
        log_probs: Tensor,
        episode_indices: np.ndarray,
        slots: np.ndarray,
        rng: np.random.Generator,
    ) -> ScoredActions:
        """Judge each slot's probable edits, a sample of the others, and any preferred ones."""
        inclusion = _compute_inclusion_probabilities(log_probs.exp(), self._config)
        generator = torch.Generator(log_probs.device).manual_seed(int(rng.integers(2**63)))
        candidates = [
            EditCandidate(int(episode_indices[row]), int(slots[row]), action)
            for row, action in inclusion.bernoulli(generator=generator).nonzero().tolist()
        ]
        active, first_rows = np.unique(episode_indices, return_index=True)
        preferred: list[EditCandidate] = []
        if self._explorer:
            by_episode = dict(
                zip(active.tolist(), np.split(log_probs.cpu().numpy(), first_rows[1:]), strict=True)
            )
            preferred = self._explorer.find_preferred_edits(env.episodes, by_episode, candidates, rng)
            candidates = sorted({*candidates, *preferred})
        table = np.array(candidates, np.int64).reshape(-1, 3)
        rows = torch.as_tensor(
            first_rows[active.searchsorted(table[:, 0])] + table[:, 1], device=log_probs.device
        )
        actions = torch.as_tensor(table[:, 2], device=log_probs.device)
        probabilities = log_probs[rows, actions].exp()
        weights = probabilities / inclusion[rows, actions].clamp(min=_MIN_INCLUSION_PROBABILITY)
        rewards = env.appraise(candidates)
        is_preferred = np.array([candidate in preferred for candidate in candidates], bool)
        if self._config.center_edit_types:
            centered = self._baseline.center_rewards(env.kinds(candidates), rewards)
            rewards = np.where(is_preferred, rewards, centered)
        if not self._explorer:
            return ScoredActions(rows, actions, weights, weights.new_tensor(rewards))
        ranked = [
            n
            for n in np.lexsort((-rewards, -probabilities.cpu().numpy()))
            if is_preferred[n] and rewards[n] > 0
        ]
        if pairs := _pair_adjacent_edits(candidates, ranked):
            edit_pairs = [(candidates[first], candidates[second]) for second, first in pairs.items()]
            rewards[list(pairs)] = self.editor.score_additions(env.episodes, edit_pairs)
        return ScoredActions(
            rows,
            actions,
            weights,
            weights.new_tensor(rewards),
            torch.as_tensor(is_preferred, device=rows.device),
        )

    def _build_output(self, steps: list[RolloutStep], episodes: int) -> WorkerOutput:
        if self._objective:
            pairs = [(step.forward, step.scored) for step in steps]
            return self._objective.compute_gradient(pairs, episodes).to_numpy()
        transitions = []
        for step in steps:
            transitions += split_transitions(
                step.windows, step.images, step.scored, step.forward.output.log_probs
            )
        return Trajectories(transitions, episodes)

    def _compute_metrics(self, steps: list[RolloutStep], episodes: int) -> dict[str, float]:
        totals = {
            "reward": sum(step.rewards.sum() for step in steps),
            "steps": sum(len(step.windows) for step in steps),
        }
        for term in self.editor.rewards.config.root:
            totals[f"reward/{term}"] = sum(step.info["terms"][term].sum() for step in steps)
        for judge, seconds in self.editor.rewards.judge_seconds.items():
            totals[f"judge_seconds/{judge}"] = seconds
        for judge, values in self.editor.rewards.judge_statistics.items():
            totals |= {f"{name}/{judge}": value for name, value in zip(JUDGE_STATISTICS, values, strict=True)}
        edit_count = sum(step.info["edits"].sum() for step in steps)
        edit_rate = float(edit_count) / sum(len(step.episode_indices) for step in steps)
        return {name: float(total) / episodes for name, total in totals.items()} | {"edit_rate": edit_rate}


def _compute_inclusion_probabilities(probabilities: Tensor, config: RLConfig) -> Tensor:  # [slots, actions]
    """The probability of judging each edit. Dividing by it makes the sampled sum unbiased (Horvitz-Thompson)."""
    probabilities[:, : FLAG + 1] = 0
    best, actions = probabilities.topk(min(config.candidates, probabilities.shape[1]))
    inclusion = (probabilities / _SAMPLED_EDIT_WEIGHT).clamp(max=1)
    return inclusion.scatter_reduce(1, actions, (best > config.min_probability).float(), "amax")


def _pair_adjacent_edits(candidates: Sequence[EditCandidate], ranked: Sequence[int]) -> dict[int, int]:
    """Map each index in `ranked` to the first earlier one at a nearby slot.

    It then gets only the reward that it adds to that edit, so two ways to the same reward are not both learned.
    """
    pairs: dict[int, int] = {}
    for rank, second in enumerate(ranked):
        episode, slot, _ = candidates[second]
        for first in ranked[:rank]:
            distance = abs(candidates[first].slot - slot)
            if (
                first not in pairs
                and candidates[first].episode == episode
                and 0 < distance <= _MAX_JOINT_DISTANCE
            ):
                pairs.setdefault(second, first)
    return pairs


def _sample_actions(probabilities: Tensor, rng: np.random.Generator) -> Tensor:
    cumulative = probabilities.cumsum(-1)
    thresholds = probabilities.new_tensor(rng.random((len(cumulative), 1))) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, thresholds)[:, 0]


def _replace_rewards(step: RolloutStep, rewards: Tensor) -> RolloutStep:
    return step._replace(scored=step.scored._replace(rewards=rewards))


def _shuffle_rewards(step: RolloutStep, rng: np.random.Generator) -> RolloutStep:
    """Centered, since a positive mean would still teach the policy to edit more."""
    rewards = step.scored.rewards
    return _replace_rewards(step, rewards[rng.permutation(len(rewards)).tolist()] - rewards.mean())


def _assign_returns(steps: list[RolloutStep]) -> list[RolloutStep]:
    """Give every action the return of its episode from that step on."""
    returns = np.cumsum([step.rewards for step in steps[::-1]], axis=0)[::-1]  # [steps, episodes]
    return [
        _replace_rewards(step, step.scored.rewards.new_tensor(step_returns[step.episode_indices]))
        for step, step_returns in zip(steps, returns, strict=True)
    ]
