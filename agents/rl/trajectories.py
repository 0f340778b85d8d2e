"""The trajectories feed: workers send states and scored actions, and learners replay them off-policy."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.objective import Gradient, Objective, ScoredActions
from altrans.text.features import FloatArray, Window, bucket_by_length, collate_windows

_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}
_MAX_LOG_RATIO = 50
"""Keeps the ratio finite for an explored edit whose probability has since risen from nearly 0."""


class Transition(NamedTuple):
    """One step of one episode, without padding or action distributions."""

    window: Window
    image: FloatArray | None
    scored_actions: np.ndarray
    """[scored, 6]: the fields of `ScoredActions`, with -1 for None, then the behavior log-probability."""


class Trajectories(NamedTuple):
    transitions: list[Transition]
    episodes: int


def split_transitions(
    windows: Sequence[Window], images: Sequence[FloatArray | None], scored: ScoredActions, log_probs: Tensor
) -> list[Transition]:
    """Split a batched step by episode. `scored` must be sorted by slot."""
    is_preferred = torch.full_like(scored.slots, -1) if scored.is_preferred is None else scored.is_preferred
    columns = [*scored[:-1], is_preferred, log_probs[scored.slots, scored.actions]]
    table = torch.stack([column.float() for column in columns], 1).cpu().numpy()
    offsets = _get_slot_offsets(windows)
    tables = np.split(table, np.searchsorted(table[:, 0], offsets[1:]))
    return [
        Transition(window, image, _shift_slots(rows, -offset))
        for window, image, rows, offset in zip(windows, images, tables, offsets, strict=True)
    ]


def replay(
    objective: Objective, trajectories: Sequence[Trajectories], rank: int = 0, learners: int = 1
) -> Iterator[Gradient]:
    """Gradients of this rank's shard under the current weights. Over all ranks they sum to the full gradient."""
    transitions = [transition for batch in trajectories for transition in batch.transitions]
    shard = sorted(transitions, key=lambda transition: len(transition.window.token_ids))[rank::learners]
    lengths = [len(transition.window.token_ids) for transition in shard]
    episodes = sum(batch.episodes for batch in trajectories)
    device = objective.network.option_weight.device
    for indices in bucket_by_length(lengths, _BATCH_TOKENS[device.type]):
        windows, images, tables = zip(*(shard[index] for index in indices), strict=True)
        table = np.concatenate(list(map(_shift_slots, tables, _get_slot_offsets(windows))))
        slots, actions, weights, rewards, is_preferred, behavior_log_probs = torch.as_tensor(
            table, device=device
        ).T
        forward = objective.forward(collate_windows(windows, images))
        has_preferences = len(table) and table[0, 4] >= 0
        scored = ScoredActions(
            slots.long(), actions.long(), weights, rewards, is_preferred.bool() if has_preferences else None
        )
        scored = apply_importance_weights(
            scored, behavior_log_probs, forward.output.log_probs, objective.config
        )
        yield objective.compute_gradient([(forward, scored)], episodes * len(indices) / len(transitions))


def apply_importance_weights(
    scored: ScoredActions,
    behavior_log_probs: Tensor,  # [scored], under the behavior policy μ
    log_probs: Tensor,  # [slots, actions], under π
    config: RLConfig,
) -> ScoredActions:
    """Weight each action by π/μ. That makes an expectation exact; for a sample it is clipped at 1, as in V-trace."""
    ratios = (
        (log_probs.detach()[scored.slots, scored.actions] - behavior_log_probs)
        .clamp(max=_MAX_LOG_RATIO)
        .exp()
    )
    if config.estimator == "sampled":
        ratios = ratios.clamp(max=1)
    return scored._replace(weights=scored.weights * ratios)


def _get_slot_offsets(windows: Sequence[Window]) -> np.ndarray:
    """The index of each window's first slot in the collated batch."""
    return np.cumsum([0, *(len(window.shapes) for window in windows[:-1])])


def _shift_slots(table: np.ndarray, offset: int) -> np.ndarray:
    return table + np.array([offset, 0, 0, 0, 0, 0], np.float32)
