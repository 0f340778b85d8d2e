"""The RL loss and its gradient, shared by workers and learners.

Both estimators, and the paper's Monte Carlo policy gradient (equation 10), are settings of one loss.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from altrans.agents.network import PolicyNetwork, PolicyOutput
from altrans.agents.policy import Weights
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.frozen_layers import find_shared_layers, reuse_first_outputs
from altrans.text.actions import KEEP
from altrans.text.features import Batch

_PREFERENCE_SHARPNESS = 3.0
"""The log-odds of a preferred edit per unit of reward. At a reward of 1 its target probability is 95%."""

_PREFERENCE_LOSS_WEIGHT = 3.0
"""Preferred edits are at few slots, while all the others are held to the parent."""

_ANCHOR_LOGIT_WEIGHT, _ANCHOR_EDIT_WEIGHT = 0.02, 0.2
_KL_ADAPTATION_RATE = 0.1
_MAX_KL_SCALE = 10.0


class ScoredActions(NamedTuple):
    """Actions with known rewards. A sampled action has weight 1; a term of an expectation has its probability."""

    slots: Tensor  # [scored]
    actions: Tensor  # [scored]
    weights: Tensor  # [scored]
    rewards: Tensor  # [scored]
    is_preferred: Tensor | None = None  # [scored]: rewarded by a preference judge; None if there is none


class LossTerms(NamedTuple):
    """Each term is a sum over slots."""

    total: Tensor
    kl: Tensor
    entropy: Tensor
    value: Tensor


class ForwardPass(NamedTuple):
    output: PolicyOutput
    reference_log_probs: Tensor | None  # [slots, actions] under π₀; None if `kl_weight` is 0


class Gradient(NamedTuple):
    """Every field is a sum over episodes, so the gradients of several batches can be added."""

    flat: Any  # [trainable weights]: a tensor, or an array for Ray's object store
    episodes: float
    slots: int
    kl: float
    entropy: float
    value_loss: float

    def to_numpy(self) -> "Gradient":
        return self._replace(flat=self.flat.cpu().numpy())


def compute_rl_loss(
    output: PolicyOutput,
    reference_log_probs: Tensor | None,
    scored: ScoredActions,
    config: RLConfig,
    kl_scale: float = 1.0,
) -> LossTerms:
    """−Σ weight · (reward − baseline) · log π(action) + β·KL(π ‖ π₀) − entropy bonus + value loss.

    That gradient vanishes with π(action), so it cannot teach an improbable edit. With a preference judge, the first
    two terms are therefore replaced by the cross-entropy to their optimum, `compute_target_log_probs`.
    """
    log_probs, values = output
    # In an expectation every omitted action has reward 0. That sum is exact, and a baseline would bias it.
    has_baseline = config.estimator == "sampled" and config.value_weight > 0
    baseline = values.detach() * has_baseline
    advantages = scored.weights * (scored.rewards - baseline[scored.slots])
    value = (values - baseline.index_add(0, scored.slots, advantages)).square().sum()
    probabilities = log_probs.exp()
    entropy = -(probabilities * log_probs).sum()
    prior = log_probs.detach() if reference_log_probs is None else reference_log_probs
    slot_kl = (probabilities * (log_probs - prior)).sum(1)
    beta = config.kl_weight * kl_scale
    if scored.is_preferred is None:
        kl = slot_kl.sum()
        policy = beta * kl - (advantages * log_probs[scored.slots, scored.actions]).sum()
    else:
        has_preferred = torch.zeros_like(values).index_add(0, scored.slots, scored.is_preferred.float()) > 0
        kl = (slot_kl * ~has_preferred).sum()
        targets = compute_target_log_probs(prior, scored, beta or 1)
        cross_entropy = -(targets.exp() * log_probs).sum(1)
        anchored = cross_entropy + _compute_anchor_loss(targets, log_probs)
        policy = torch.where(has_preferred, _PREFERENCE_LOSS_WEIGHT * cross_entropy, anchored).sum()
    total = policy - config.entropy_weight * entropy + config.value_weight * value
    return LossTerms(total, kl, entropy, value)


def _compute_anchor_loss(targets: Tensor, log_probs: Tensor) -> Tensor:  # [slots]
    """Match the error logit and p(edit | error) at every slot, which cross-entropy does only where errors are probable.

    A small corpus has few errors, so without this the policy's corrections would drift.
    """
    target_edits, edits = targets[:, KEEP + 1 :], log_probs[:, KEEP + 1 :]
    logit_shift = (edits.logsumexp(1) - log_probs[:, KEEP]) - (target_edits.logsumexp(1) - targets[:, KEEP])
    edit_cross_entropy = -(target_edits.softmax(1) * edits.log_softmax(1)).sum(1)
    return _ANCHOR_LOGIT_WEIGHT * logit_shift.square() + _ANCHOR_EDIT_WEIGHT * edit_cross_entropy


def compute_target_log_probs(
    prior_log_probs: Tensor, scored: ScoredActions, beta: float
) -> Tensor:  # [slots, actions]
    """Return the log of π₀·exp(R/β), normalized, after raising π₀ of each slot's preferred edits to even odds.

    The parent's training data says nothing about a user's preference, so its low probability is no evidence
    against such an edit. The edit is therefore made wherever its total reward is positive.
    """
    assert scored.is_preferred is not None
    index = scored.slots, scored.actions
    rewards = torch.zeros_like(prior_log_probs).index_put(index, scored.rewards)
    is_preferred = torch.zeros_like(prior_log_probs, dtype=torch.bool).index_put(index, scored.is_preferred)
    preferred_mass, other_mass = (
        prior_log_probs.masked_fill(mask, -torch.inf).logsumexp(1, keepdim=True)
        for mask in (~is_preferred, is_preferred)
    )
    raised = (other_mass - preferred_mass).clamp(min=0) + _PREFERENCE_SHARPNESS * rewards
    return (prior_log_probs + torch.where(is_preferred, raised, rewards / beta)).log_softmax(1)


class Objective:
    def __init__(self, network: PolicyNetwork, reference: Weights, config: RLConfig) -> None:
        """`reference` holds the weights of π₀. It may omit frozen weights that π₀ shares with `network`."""
        self.network, self.config = network, config
        self._kl_scale = 1.0
        self._shared_layers = find_shared_layers(network, reference.keys())
        self._parameters = list(network.trainable().values())
        self._reference = {name: weight.to(self._parameters[0].device) for name, weight in reference.items()}

    def forward(self, arrays: Batch) -> ForwardPass:
        batch, reference_log_probs = self.network.move_to_device(arrays), None
        with reuse_first_outputs(self._shared_layers):
            if self.config.kl_weight:
                with torch.no_grad():
                    reference_log_probs, _ = torch.func.functional_call(
                        self.network, self._reference, (batch,), tie_weights=False
                    )
            return ForwardPass(self.network(batch), reference_log_probs)

    def compute_gradient(
        self, steps: Sequence[tuple[ForwardPass, ScoredActions]], episodes: float
    ) -> Gradient:
        losses = [compute_rl_loss(*forward, scored, self.config, self._kl_scale) for forward, scored in steps]
        sums = LossTerms(*(torch.stack(terms).sum() for terms in zip(*losses, strict=True)))
        gradients = torch.autograd.grad(sums.total, self._parameters, materialize_grads=True)
        flat = torch.cat([gradient.flatten() for gradient in gradients])
        slot_count = sum(len(forward.output.values) for forward, _ in steps)
        gradient = Gradient(flat, episodes, slot_count, *torch.stack(sums[1:]).tolist())
        if target := self.config.kl_target:  # The proportional controller of Ziegler et al. (2019)
            error = min(gradient.kl / slot_count / target - 1, 1)
            self._kl_scale = min(max(self._kl_scale * (1 + _KL_ADAPTATION_RATE * error), 1), _MAX_KL_SCALE)
        return gradient
