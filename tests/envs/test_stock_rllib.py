import gymnasium
import numpy as np
import pytest
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune.registry import register_env
from tiny_models import REFERENCE_ONLY_REWARDS

import altrans.envs  # noqa: F401
from altrans.cluster.ray_runtime import connect_to_ray


@pytest.mark.slow
def test_stock_ppo_improves_return_on_the_full_observation(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))
    data = tmp_path / "pairs.tsv"
    data.write_text("draft\tcorrection\nHe go\tHe goes\n")

    def create_env(_config):
        env = gymnasium.make(
            "altrans/WritingEdit-v0",
            data=str(data),
            encoder=encoder,
            rewards=REFERENCE_ONLY_REWARDS,
            episode={"max_steps": 1},
        )
        # PPO's default encoder takes one float vector. Scale it to [0, 1], with padding at 0.
        flat = gymnasium.wrappers.DtypeObservation(gymnasium.wrappers.FlattenObservation(env), np.float32)
        return gymnasium.wrappers.RescaleObservation(flat, np.float32(0), np.float32(1))

    with connect_to_ray(1):
        register_env("writing", create_env)
        algorithm = (
            PPOConfig()
            .environment("writing")
            .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
            .training(
                train_batch_size_per_learner=128,
                minibatch_size=128,
                num_epochs=2,
                lr=0.01,
                use_kl_loss=False,
                clip_param=1,
            )
            .rl_module(model_config={"fcnet_hiddens": [16]})
            .reporting(metrics_num_episodes_for_smoothing=128)
            .debugging(seed=0)
            .build_algo()
        )
        returns = [algorithm.train()["env_runners"]["episode_return_mean"] for _ in range(12)]
        algorithm.stop()
    assert np.mean(returns[-3:]) > returns[0] + 0.1
