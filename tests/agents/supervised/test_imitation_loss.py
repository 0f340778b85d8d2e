import math

import pytest
import torch

from altrans.agents.supervised.config import LossConfig
from altrans.agents.supervised.losses import compute_imitation_loss

WINDOW_INDICES = torch.tensor([0, 0, 1])
LOG_LIKELIHOOD = [-0.5, -1.5, -4.0]  # The sentence means are -1 over two slots, and -4 over one.


def compute_loss_and_weights(smoothing=(0.0, 0.0, 0.0), **settings):
    log_likelihood = torch.tensor(LOG_LIKELIHOOD, requires_grad=True)
    loss = compute_imitation_loss(
        log_likelihood, torch.tensor(smoothing), WINDOW_INDICES, LossConfig(**settings)
    )
    return loss.item(), (-3 * torch.autograd.grad(loss, log_likelihood)[0]).tolist()


def test_likelihood_loss_weights_all_slots_equally():
    loss, weights = compute_loss_and_weights()
    assert loss == pytest.approx(2)
    assert weights == pytest.approx([1, 1, 1])


def test_exponential_loss_upweights_likely_sentences():
    loss, weights = compute_loss_and_weights(likelihood=0, exponential=1, n=2)
    assert loss == pytest.approx(-(2 * math.exp(-2) + math.exp(-8)) / 2 / 3)
    assert weights == pytest.approx([math.exp(-2), math.exp(-2), math.exp(-8)])


def test_power_loss_upweights_likely_sentences():
    loss, weights = compute_loss_and_weights(likelihood=0, power=1, m=0.5)
    assert loss == pytest.approx((2 * 2 + 4) / 3)
    assert weights == pytest.approx([1, 1, 0.5])


def test_total_loss_is_the_weighted_sum():
    weights = {"likelihood": 0.5, "exponential": 2, "power": 3}
    terms = [
        weight * compute_loss_and_weights(**{"likelihood": 0, name: 1})[0] for name, weight in weights.items()
    ]
    assert compute_loss_and_weights(**weights)[0] == pytest.approx(sum(terms))


def test_label_smoothing_uses_the_convex_weight():
    loss, _ = compute_loss_and_weights((3.0, 3.0, 6.0), likelihood=0, power=1, m=0.5, label_smoothing=0.1)
    assert loss == pytest.approx(0.9 * 8 / 3 + 0.1 * (3 + 3 + 0.5 * 6) / 3)
