"""The learner's step without Ray: trajectories against gradients, and the GPU against the CPU."""

import pickle

import numpy as np
import pytest
import torch
import toy_task
from tiny_models import create_policy

from altrans.agents.policy import Policy
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.global_weights import GlobalWeights, sum_gradients
from altrans.agents.rl.objective import Objective
from altrans.agents.rl.trajectories import replay

SETTINGS = {
    "expected": toy_task.RL_SETTINGS,
    "sampled": {"estimator": "sampled"},
    "paper": {"estimator": "sampled", "credit": "sentence", "value_weight": 0, "kl_weight": 0},
}
ALL_CANDIDATES = toy_task.RL_SETTINGS | {"candidates": 100}
BATCHES = [toy_task.TRAIN_RECORDS[:12], toy_task.TRAIN_RECORDS[40:45]]


def perturb_weights(policy, seed):
    flat = policy.get_flat_weights()
    policy.set_flat_weights(flat + 0.05 * np.random.default_rng(seed).standard_normal(len(flat), np.float32))


@pytest.fixture
def policy(encoder):
    """Its `reference` attribute holds its weights from before a perturbation."""
    policy = create_policy(encoder)
    policy.reference = policy.get_weights()
    perturb_weights(policy, 0)
    return policy


def collect_outputs(policy, settings, feed, max_steps=2):
    actor = toy_task.create_actor(policy, RLConfig(**settings, feed=feed), max_steps, policy.reference)
    return [actor.rollout(records, seed).lesson for seed, records in enumerate(BATCHES)]


def compute_worker_gradient(policy, settings, max_steps=2):
    gradients = collect_outputs(policy, settings, "gradients", max_steps)
    return sum_gradients(gradients, torch.tensor(policy.get_flat_weights()))


def compute_replay_gradient(policy, settings, trajectories, learners=1):
    objective = Objective(policy.network, policy.reference, RLConfig(**settings))
    gradients = [g for rank in range(learners) for g in replay(objective, trajectories, rank, learners)]
    return sum_gradients(gradients, torch.tensor(policy.get_flat_weights()))


def compute_relative_error(actual, expected):
    return ((actual.flat - expected.flat).norm() / expected.flat.norm()).item()


def create_global_weights(policy, **settings):
    return GlobalWeights(list(policy.network.trainable().values()), RLConfig(**settings))


@pytest.mark.parametrize("name", SETTINGS)
def test_both_feeds_give_the_same_on_policy_gradient_with_any_learner_count(policy, name):
    expected = compute_worker_gradient(policy, SETTINGS[name])
    trajectories = collect_outputs(policy, SETTINGS[name], "trajectories")
    for learners in (1, 3):
        actual = compute_replay_gradient(policy, SETTINGS[name], trajectories, learners)
        assert compute_relative_error(actual, expected) < 1e-4
        assert actual[1:] == pytest.approx(expected[1:], rel=1e-4)
    assert len(pickle.dumps(trajectories[0])) < 4000 * len(trajectories[0].transitions)


def test_stale_trajectories_give_the_expectation_under_the_current_policy(policy):
    trajectories = collect_outputs(policy, ALL_CANDIDATES, "trajectories", max_steps=1)
    stale = compute_worker_gradient(policy, ALL_CANDIDATES, max_steps=1)
    perturb_weights(policy, 1)
    current = compute_worker_gradient(policy, ALL_CANDIDATES, max_steps=1)
    assert compute_relative_error(stale, current) > 0.1
    assert (
        compute_relative_error(compute_replay_gradient(policy, ALL_CANDIDATES, trajectories), current) < 1e-3
    )


def test_update_is_adam_on_the_clipped_mean_and_skips_non_finite_gradients(policy):
    gradients = collect_outputs(policy, toy_task.RL_SETTINGS, "gradients")
    mean, before = (gradients[0].flat + gradients[1].flat) / 17, policy.get_flat_weights()
    weights = create_global_weights(policy, gradient_clip=1e-3)
    infinite = gradients[0]._replace(flat=np.full_like(mean, np.inf))
    assert weights.update([gradients[1], infinite], 0.1) == {}
    assert np.array_equal(policy.get_flat_weights(), before)
    assert not weights.optimizer.state

    assert weights.update(gradients, 0.1)["gradient_norm"] == pytest.approx(np.linalg.norm(mean), rel=1e-4)
    clipped = mean * 1e-3 / np.linalg.norm(mean)
    expected_step = -0.1 * clipped / (abs(clipped) + 1e-8)
    assert policy.get_flat_weights() - before == pytest.approx(expected_step, abs=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-2), (torch.bfloat16, 0.15)])
def test_gpu_gradients_and_update_match_the_cpu(policy, dtype, tolerance):
    gpu_policy = Policy(policy.manifest, "cuda", dtype)
    gpu_policy.set_weights(policy.get_weights())
    gpu_policy.reference = policy.reference
    trajectories = collect_outputs(policy, ALL_CANDIDATES, "trajectories")
    expected = compute_replay_gradient(policy, ALL_CANDIDATES, trajectories)
    replayed = compute_replay_gradient(gpu_policy, ALL_CANDIDATES, trajectories)
    assert compute_relative_error(replayed, expected) < tolerance
    assert (
        compute_relative_error(compute_worker_gradient(gpu_policy, ALL_CANDIDATES), expected) < 2 * tolerance
    )

    for each in (policy, gpu_policy):
        create_global_weights(each).update([expected.to_numpy()], 0.01)
    assert gpu_policy.get_flat_weights() == pytest.approx(policy.get_flat_weights(), abs=1e-4)
