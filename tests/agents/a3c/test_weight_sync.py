"""The delta chain, with plain values in place of Ray's object references."""

import numpy as np
import pytest
import torch
import toy_task
from tiny_models import create_policy

from altrans.agents.a3c.weight_sync import DeltaEncoder, WeightHistory, WeightReplica
from altrans.agents.a3c.worker import pack_outputs
from altrans.agents.phase import TrainingProgress
from altrans.agents.rl.compression import QuantizedVector, Quantizer
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.global_weights import GlobalWeights
from altrans.text.actions import ActionVocabulary


@pytest.fixture(autouse=True)
def _store_objects_inline(monkeypatch):
    monkeypatch.setattr("ray.put", np.copy)


@pytest.mark.parametrize("sync_period", [1, 5, 40], ids=["in step", "lagging", "joining late"])
def test_replica_error_does_not_accumulate(sync_period):
    weights, generator = torch.zeros(6400), torch.Generator().manual_seed(0)
    encoder, history = (
        DeltaEncoder(weights, Quantizer([weights], 2)),
        WeightHistory("head", 0, weights.numpy()),
    )
    replica, version, snapshot_count = WeightReplica([torch.nn.Parameter(weights.clone())], 2), 0, 0
    for step in range(1, 201):
        weights += torch.randn(6400, generator=generator)
        history.add_update(8, weights.numpy())
        history.add_delta(encoder.encode_delta(weights), encoder.get_snapshot())
        if step % sync_period == 0:
            version, updates = history.get_updates("worker", version)
            replica.apply_updates(updates)
            snapshot_count += sum(not isinstance(update, QuantizedVector) for update in updates)
    assert version == 1600
    assert (replica.flat - weights).std() < 0.45  # One step has a standard deviation of 1.
    assert snapshot_count == (5 if sync_period == 40 else 0)
    assert history.get_updates("worker", version) == (1600, [])
    assert np.array_equal(history.get_updates("head", 0)[1], [weights.numpy()])


@pytest.mark.slow
def test_toy_task_is_learned_by_32_workers_on_four_nodes_at_two_bits(encoder):
    """As by default: sums of 4 batches, updates of 8, and a delta after each. The staleness is 32 to 36."""
    global_policy, worker_policy = (create_policy(encoder, ActionVocabulary()) for _ in range(2))
    config, rng = RLConfig(**toy_task.RL_SETTINGS, episodes_per_update=8), np.random.default_rng(0)
    parameters = list(global_policy.network.trainable().values())
    weights, quantizer = GlobalWeights(parameters, config), Quantizer(parameters, 2)
    delta_encoder = DeltaEncoder(weights.flat, quantizer)
    replica = WeightReplica(list(worker_policy.network.trainable().values()), 2)
    actor, in_flight = toy_task.create_actor(worker_policy, config, max_steps=1), []
    for step in range(168):
        batches = [[toy_task.TRAIN_RECORDS[index] for index in rng.choice(64, 8)] for _ in range(4)]
        packed = pack_outputs([actor.rollout(batch, 0).lesson for batch in batches], quantizer, replica.flat)
        in_flight.append(
            packed._replace(flat=quantizer.add_vector(torch.zeros_like(replica.flat), packed.flat))
        )
        if len(in_flight) == 10:
            weights.update(
                in_flight[:2], TrainingProgress(progress=(step - 9) / 160).get_learning_rate(config)
            )
            del in_flight[:2]
            replica.apply_updates([delta_encoder.encode_delta(weights.flat)])
    assert toy_task.compute_accuracy(global_policy) == 1
