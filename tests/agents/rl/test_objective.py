import math

import pytest
import torch

from altrans.agents.network import PolicyOutput
from altrans.agents.policy import Policy
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.global_weights import select_rl_parameters
from altrans.agents.rl.objective import Objective, ScoredActions, compute_rl_loss
from altrans.agents.rl.trajectories import apply_importance_weights
from altrans.text.features import collate_windows

SAMPLED_ACTION = ScoredActions(torch.tensor([0]), torch.tensor([1]), torch.ones(1), torch.tensor([2.0]))


def test_monte_carlo_loss_is_log_probability_times_return():
    output = PolicyOutput(torch.tensor([[0.75, 0.25]]).log(), torch.tensor([5.0]))
    config = RLConfig(estimator="sampled", credit="sentence", value_weight=0, kl_weight=0)
    assert compute_rl_loss(output, None, SAMPLED_ACTION, config).total == pytest.approx(-2 * math.log(0.25))


def test_a3c_loss_adds_baseline_value_loss_kl_and_entropy():
    output = PolicyOutput(torch.tensor([[0.75, 0.25]]).log(), torch.tensor([0.5]))
    config = RLConfig(estimator="sampled", value_weight=0.5, kl_weight=2, entropy_weight=0.1)
    losses = compute_rl_loss(output, torch.tensor([[0.5, 0.5]]).log(), SAMPLED_ACTION, config)
    kl, entropy = 0.75 * math.log(1.5) + 0.25 * math.log(0.5), -0.75 * math.log(0.75) - 0.25 * math.log(0.25)
    assert losses.kl == pytest.approx(kl, rel=1e-5)
    assert losses.entropy == pytest.approx(entropy, rel=1e-5)
    assert losses.value == pytest.approx(1.5**2)
    assert losses.total == pytest.approx(-1.5 * math.log(0.25) + 2 * kl - 0.1 * entropy + 0.5 * 1.5**2)


def test_expected_gradient_is_zero_at_reference_times_exp_reward():
    reference, rewards, beta = torch.tensor([[0.7, 0.2, 0.1]]).log(), torch.tensor([0.0, 1.0, -2.0]), 0.5

    def compute_gradient_norm(logits):
        logits = logits.clone().requires_grad_()
        output = PolicyOutput(logits.log_softmax(-1), torch.tensor([3.0]))
        weights = logits.softmax(-1)[0, 1:].detach()
        scored = ScoredActions(torch.tensor([0, 0]), torch.tensor([1, 2]), weights, rewards[1:])
        loss = compute_rl_loss(output, reference, scored, RLConfig(kl_weight=beta)).total
        return torch.autograd.grad(loss, logits)[0].norm()

    assert compute_gradient_norm(reference + rewards / beta) < 1e-6
    assert compute_gradient_norm(reference) > 0.1


def test_importance_weight_of_a_sample_is_clipped_and_its_value_target_is_unbiased():
    config, behavior = RLConfig(estimator="sampled", kl_weight=0), torch.tensor([0.5]).log()
    more_likely, less_likely = (torch.tensor([[1 - p, p]]).log() for p in (0.9, 0.25))
    assert apply_importance_weights(SAMPLED_ACTION, behavior, more_likely, config).weights == 1
    scored = apply_importance_weights(SAMPLED_ACTION, behavior, less_likely, config)
    assert scored.weights == pytest.approx(0.5)
    assert compute_rl_loss(PolicyOutput(less_likely, torch.tensor([2.0])), None, scored, config).value == 0


def test_sharing_frozen_layers_runs_them_once_and_changes_no_output(trained_policy):
    policy = Policy.from_directory(trained_policy, dtype=torch.float32)
    network, batch = policy.network, collate_windows(policy.featurizer.encode_windows("He go home."))
    trained = select_rl_parameters(network, has_images=False, trained_layers=1)
    reference = {name: weight / 2 for name, weight in policy.get_weights().items() if name in trained}
    expected = Objective(network, reference, RLConfig()).forward(batch)
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name in trained)
    calls = []
    for adapter in network.encoder.adapters:
        adapter.register_forward_hook(lambda module, *_: calls.append(module))
    actual = Objective(network, reference, RLConfig()).forward(batch)
    assert [calls.count(adapter) for adapter in network.encoder.adapters] == [1, 1, 2, 2]
    assert torch.allclose(actual.output.log_probs, expected.output.log_probs)
    assert torch.allclose(actual.reference_log_probs, expected.reference_log_probs)
