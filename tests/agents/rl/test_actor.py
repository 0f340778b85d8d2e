"""RL without Ray, from an untrained policy."""

import numpy as np
import pytest
import torch
import toy_task
from tiny_models import create_policy

from altrans.agents.phase import TrainingProgress
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.global_weights import GlobalWeights, get_batches_per_update
from altrans.data.records import Record
from altrans.text.actions import DELETE, KEEP, ActionVocabulary

EXPECTED = toy_task.RL_SETTINGS
SAMPLED = {"estimator": "sampled", "kl_weight": 0.02}


def train_and_evaluate(encoder, settings, batch_count, staleness=0):
    """Each gradient is applied `staleness` batches after it was computed, as with that many other workers."""
    policy = create_policy(encoder, ActionVocabulary())
    assert toy_task.compute_accuracy(policy) < 0.6
    config, rng = RLConfig(**settings), np.random.default_rng(0)
    actor = toy_task.create_actor(policy, config, max_steps=1)
    weights = GlobalWeights(list(policy.network.trainable().values()), config)
    in_flight, update_size = [], get_batches_per_update(staleness + 1)
    for seed in range(batch_count):
        records = [toy_task.TRAIN_RECORDS[index] for index in rng.choice(64, config.episodes_per_update)]
        in_flight.append(actor.rollout(records, seed).lesson)
        if len(in_flight) == staleness + update_size:
            position = TrainingProgress(progress=(seed + 1 - len(in_flight)) / batch_count)
            weights.update(in_flight[:update_size], position.get_learning_rate(config) if staleness else 1e-3)
            del in_flight[:update_size]
    return toy_task.compute_accuracy(policy)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [EXPECTED, SAMPLED], ids=["expected", "sampled"])
def test_each_estimator_learns_the_toy_task(encoder, settings):
    assert train_and_evaluate(encoder, settings, batch_count=150) == 1


@pytest.mark.slow
def test_toy_task_is_learned_at_staleness_32(encoder):
    assert train_and_evaluate(encoder, EXPECTED | {"episodes_per_update": 8}, 640, staleness=32) == 1


@pytest.mark.slow
@pytest.mark.parametrize("control", [{"shuffle_rewards": True}, {"kl_weight": 5}], ids=str)
def test_toy_task_is_not_learned_with_shuffled_rewards_or_a_large_kl_penalty(encoder, control):
    assert train_and_evaluate(encoder, EXPECTED | control, batch_count=150) < 0.6


def test_centering_subtracts_the_mean_of_an_edit_type_and_keeps_differences_within_it(encoder):
    def get_deletion_rewards(**settings):
        config = RLConfig(**EXPECTED | {"candidates": 30, "feed": "trajectories"}, **settings)
        actor = toy_task.create_actor(create_policy(encoder, ActionVocabulary()), config, max_steps=1)
        [transition] = actor.rollout([Record("Dogs very so bark")], 0).lesson.transitions
        rewards = {
            slot: reward for slot, action, _, reward, *_ in transition.scored_actions if action == DELETE
        }
        return [rewards[2], rewards[3]]

    assert get_deletion_rewards() == pytest.approx([2.9, -0.1])
    assert get_deletion_rewards(center_edit_types=True) == pytest.approx([1.5, -1.5])


def test_sentence_credit_gives_every_action_the_remaining_return(encoder, monkeypatch):
    actions = iter([[KEEP, KEEP, DELETE, KEEP], [KEEP, KEEP, DELETE], [KEEP, KEEP]])
    monkeypatch.setattr("altrans.agents.rl.actor._sample_actions", lambda *_: torch.tensor(next(actions)))
    config = RLConfig(estimator="sampled", credit="sentence", value_weight=0, feed="trajectories")
    actor = toy_task.create_actor(create_policy(encoder, ActionVocabulary()), config)
    rollout = actor.rollout([Record("So very very")], 0)
    rewards = [transition.scored_actions[:, 3].tolist() for transition in rollout.lesson.transitions]
    assert rewards == [pytest.approx([5.8] * 4), pytest.approx([2.9] * 3), [0, 0]]
    assert rollout.metrics["reward"] == pytest.approx(5.8)
