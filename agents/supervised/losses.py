"""The warm start's losses: likelihood, and the paper's convex compositions (its equations 2, 6 and 7).

S is a sentence's log-likelihood per slot. Each loss is −H(S) for an increasing H, scaled so that its
gradient is the likelihood's gradient times the weight H′(S).
"""

import torch
from torch import Tensor

from altrans.agents.supervised.config import LossConfig

_MIN_SURPRISAL = 1e-3
"""The power loss's weight grows without bound as S nears 0."""


def compute_imitation_loss(
    log_likelihood: Tensor,  # [slots]: log π of the gold action
    smoothing: Tensor,  # [slots]: the cross-entropy against a uniform choice
    window_indices: Tensor,  # [slots]: each slot's window
    config: LossConfig,
) -> Tensor:
    """Mean loss per slot. The smoothing term carries the convex weight too, which keeps the two in balance."""
    zeros = torch.zeros_like(log_likelihood)  # Sized by slots: counting the windows would synchronize a GPU.
    lengths = zeros.index_add(0, window_indices, zeros + 1).clamp(min=1)
    mean = zeros.index_add(0, window_indices, log_likelihood) / lengths  # S
    surprisal = (-mean).clamp(min=_MIN_SURPRISAL)
    growth = (config.n * mean).exp()
    loss = -config.likelihood * mean - config.exponential * growth / config.n
    loss = loss + config.power * surprisal**config.m / config.m
    weight = config.likelihood + config.exponential * growth + config.power * surprisal ** (config.m - 1)
    smoothed = weight.detach()[window_indices] * smoothing
    return torch.lerp(loss.index_select(0, window_indices), smoothed, config.label_smoothing).mean()
