"""A3C on a real Ray. It has one logical GPU, which tests placement but not CUDA."""

import time
from contextlib import closing
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import ray
import toy_task
from tiny_models import create_policy, create_sampler

from altrans.agents.a3c.global_network import GlobalNetwork
from altrans.agents.a3c.phase import RLPhase
from altrans.agents.a3c.worker import Worker
from altrans.agents.phase import TrainingProgress
from altrans.agents.policy import Policy
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.global_weights import GlobalWeights
from altrans.cluster.ray_runtime import connect_to_ray
from altrans.data.records import Record
from altrans.envs.config import EpisodeConfig
from altrans.errors import AltransError
from altrans.rewards.config import RewardConfig
from altrans.text.actions import ActionVocabulary

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def _start_ray():
    with patch("ray.init", partial(ray.init, num_gpus=1)), connect_to_ray(2):
        yield


def open_phase(policy, judge=None, records=toy_task.TRAIN_RECORDS, **settings):
    rewards = RewardConfig(toy_task.REWARDS | ({"extra": {"judges": {"extra": judge}}} if judge else {}))
    config = RLConfig(**{**toy_task.RL_SETTINGS, "gpus_per_learner": 0, **settings})
    return closing(
        RLPhase(policy, policy.get_weights(), create_sampler(records), EpisodeConfig(), rewards, config)
    )


def test_schedulable_workers_learn_the_toy_task_and_stale_gradients_are_dropped(encoder):
    policy = create_policy(encoder, ActionVocabulary())
    assert toy_task.compute_accuracy(policy) < 0.6
    with open_phase(policy, epochs=80, max_staleness=0, max_steps=1, workers=3) as phase:
        position, rows = phase.position, []
        for row in filter(None, phase.iter_steps()):
            rows += [row] if "workers" in row else []
            assert 16 * (64 * position.pool + position.batch) <= position.sentences + 2 * 16
    assert toy_task.compute_accuracy(policy) == 1
    assert position.sentences == 80 * len(toy_task.TRAIN_RECORDS)
    assert 80 < position.updates < position.sentences / 16
    assert all(bool(row["dropped"]) == bool(row["staleness"]) for row in rows)
    assert max(row["workers"] for row in rows) == 2
    assert max(row["steps"] for row in rows) == 1


@pytest.mark.parametrize("feed", ["gradients", "trajectories"])
def test_workers_on_another_node_learn_the_toy_task_from_packed_outputs(encoder, monkeypatch, feed):
    class OffNodeWorker(Worker):
        def get_node_id(self):
            return "another node"

    monkeypatch.setattr("altrans.agents.a3c.algorithm.Worker", OffNodeWorker)
    policy = create_policy(encoder, ActionVocabulary(), lora_rank=2)
    with open_phase(policy, epochs=80, max_steps=1, feed=feed, max_staleness=16) as phase:
        rows = list(filter(None, phase.iter_steps()))
    assert toy_task.compute_accuracy(policy) == 1
    assert phase.algorithm.learners.history.version == 80 * 4
    assert phase.position.updates < 0.75 * 80 * 4  # Two workers' batches travel together.
    assert not any(row.get("dropped") for row in rows)
    assert not policy.get_weights()["encoder.lora.0.up.weight"].any()


def test_driver_follows_a_learner_on_another_node_and_ends_with_its_exact_weights(encoder, monkeypatch):
    class OffNodeNetwork(GlobalNetwork):
        def initialize(self, *arguments):
            return "another node", super().initialize(*arguments)[1]

        def get_weights(self):
            return self._weights.flat.numpy()

    monkeypatch.setattr("altrans.agents.a3c.learner_group.GlobalNetwork", OffNodeNetwork)
    policy, accuracies = create_policy(encoder, ActionVocabulary()), []
    with open_phase(policy, epochs=80, max_steps=1, workers=1, gpus_per_learner=0.5) as phase:
        accuracies += [toy_task.compute_accuracy(policy) for row in phase.iter_steps() if row]
        [learner] = phase.algorithm.learners.actors
        assert np.array_equal(policy.get_flat_weights(), ray.get(learner.get_weights.remote()))
    assert accuracies[-2:] == [1, 1]


def test_dispatch_continues_during_an_update_until_the_backlog_limit(encoder, monkeypatch):
    update, episode_counts = GlobalWeights.update, []

    def update_slowly(*arguments):
        deadline = time.monotonic() + 60
        while phase.algorithm.episodes < 32 and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(0.5)
        episode_counts.append(phase.algorithm.episodes)
        return update(*arguments)

    monkeypatch.setattr(GlobalWeights, "update", update_slowly)
    with open_phase(create_policy(encoder), workers=1, max_steps=1) as phase:
        list(phase.iter_steps())
    assert episode_counts[0] == 32
    assert phase.position.updates == 4


def test_record_that_crashes_and_hangs_workers_is_quarantined_and_the_rest_are_used(
    encoder, tmp_path, caplog
):
    judge = {"class": "toy_task.CrashingJudge", "options": {"directory": str(tmp_path), "start_seconds": 7}}
    records = [*toy_task.TRAIN_RECORDS[:31], Record("It is a very big crash.", origin="news.txt:7")]
    policy = create_policy(encoder, ActionVocabulary())
    with open_phase(policy, judge, records, workers=1, epochs=3, task_minutes=0.1) as phase:
        rows = list(filter(None, phase.iter_steps()))
    assert "Quarantined news.txt:7, on which workers died: 'It is a very big crash.'" in caplog.messages
    assert (tmp_path / "failures").read_text() == "!!!"
    assert phase.position.sentences == 3 * 31
    assert phase.position.progress == 1
    assert rows[-1]["set_aside"] == 1


def test_judge_exception_in_a_worker_stops_the_run_with_its_cause(encoder):
    with (
        open_phase(create_policy(encoder), {"class": "tiny_models.FailingJudge"}, workers=1) as phase,
        pytest.raises(AltransError, match=r"^worker 1: .*extra\.extra failed: ConnectionError"),
    ):
        list(phase.iter_steps())
    assert phase.position.updates == 0


def test_two_learners_resume_survive_a_loss_and_match_the_gradients_feed(encoder, caplog):
    policy = Policy(create_policy(encoder, ActionVocabulary()).manifest)
    local_policy = Policy(policy.manifest)
    local_policy.set_weights(policy.get_weights())
    deterministic = {"candidates": 100, "later_step_fraction": 1, "exploration": 0}
    config = RLConfig(**toy_task.RL_SETTINGS | deterministic)
    adjectives = ["good", "cold", "tall", "kind", "busy", "late", "fast", "slow"]
    # With equal lengths, each epoch is one batch.
    records = [
        Record(f"{subject} is very {adjective}.") for subject in ("He", "It") for adjective in adjectives
    ]
    actor = toy_task.create_actor(local_policy, config)
    local_weights = GlobalWeights(list(local_policy.network.trainable().values()), config)
    local_weights.update([actor.rollout(toy_task.VALIDATION_RECORDS, 0).lesson], 0.0)  # Fills Adam's moments.

    settings = {"feed": "trajectories", "learners": 2, "gpus_per_learner": None, "max_staleness": 0}
    settings |= deterministic
    with open_phase(policy, None, records, workers=1, gpus_per_worker=0.25, epochs=2, **settings) as phase:
        phase.position = TrainingProgress(progress=0.5)
        phase.optimizer.load_state_dict(local_weights.optimizer.state_dict())
        learners, steps = phase.algorithm.learners, phase.iter_steps()
        next(None for _ in steps if learners.is_ready)
        ray.kill(learners.actors[1])  # The first update is lost in the all-reduce.
        list(steps)
        states = ray.get([actor.get_optimizer_state.remote() for actor in learners.actors])
    assert [resources["GPU"] for resources in learners.resources] == [0.25, 0.25]
    assert "A learner was lost; restarting the learners" in caplog.messages
    assert states[0]["state"][0]["step"] == 2
    assert states[0]["state"][2]["exp_avg"].equal(states[1]["state"][2]["exp_avg"])

    before = local_policy.get_flat_weights()
    local_weights.update(
        [actor.rollout(records, 0).lesson], TrainingProgress(progress=0.5).get_learning_rate(config)
    )
    expected, actual = local_policy.get_flat_weights() - before, policy.get_flat_weights() - before
    assert np.linalg.norm(actual - expected) < 0.05 * np.linalg.norm(expected)  # They may compute in bf16.


def test_unschedulable_learners_are_reported_and_then_refused(encoder, caplog):
    settings = {"feed": "trajectories", "learners": 2, "gpus_per_learner": 1, "wait_minutes": 0.005}
    with (
        open_phase(create_policy(encoder), **settings) as phase,
        pytest.raises(AltransError, match="takes 0 CPU and 2 GPU, and the cluster has 2 CPU and 1 GPU"),
    ):
        list(phase.iter_steps())
    assert "Waiting up to 0.005 minutes for the cluster to grow" in caplog.text
    assert phase.position.seconds == 0
