"""The policies, data and judges that the RL benchmarks share."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from altrans.agents.a3c.phase import RLPhase, batch_by_length
from altrans.agents.phase import TrainingProgress
from altrans.agents.policy import Policy
from altrans.agents.rl.actor import Actor
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.global_weights import select_rl_parameters
from altrans.agents.sampler import WeightedSampler
from altrans.data.records import Record
from altrans.data.starter import load_starter_records
from altrans.data.store import RecordStore
from altrans.envs.config import EpisodeConfig
from altrans.envs.task import EditTask
from altrans.envs.transition import TransitionModel
from altrans.models.manifest import Manifest
from altrans.models.pretrained import load_backend_tokenizer
from altrans.rewards.config import RewardConfig
from altrans.rewards.judge import Revision
from altrans.rewards.model import RewardModel
from altrans.text.actions import ActionVocabulary
from altrans.text.features import Featurizer

TESTS_DIRECTORY = Path(__file__).resolve().parents[1] / "tests"
sys.path.append(str(TESTS_DIRECTORY))

import tiny_models  # noqa: E402
import toy_task  # noqa: E402

ALL_TEXT_JUDGES: dict[str, Any] = {"visual": {"weight": 0}}
MODEL_FREE_JUDGES = ALL_TEXT_JUDGES | {
    "grammar": {"judges": {"masked_lm": {"weight": 0}}},
    "coherence": {"judges": {"meaning": {"weight": 0}}},
}
TOY_SETTINGS = toy_task.RL_SETTINGS


@dataclass(frozen=True)
class Workload:
    """Small enough to send to other processes, which each build the same policy from it."""

    manifest: Manifest
    rewards: dict[str, Any]
    records: list[Record]

    def create_policy(self) -> Policy:
        torch.manual_seed(0)
        return Policy(self.manifest)

    def create_sampler(self) -> WeightedSampler:
        sampler = tiny_models.create_sampler(self.records)
        source = replace(sampler.sources[0], records=RecordStore().add_records(self.records))
        return WeightedSampler([source], sampler.error_maker, sampler.seed)

    def create_task(self) -> EditTask:
        featurizer = Featurizer(load_backend_tokenizer(self.manifest.network.encoder))
        editor = TransitionModel(
            featurizer, self.manifest.vocabulary, RewardModel(RewardConfig(self.rewards))
        )
        return EditTask(editor, tiny_models.create_sampler(self.records).sources)

    def open_phase(self, policy: Policy, **settings: Any) -> closing[RLPhase]:
        configs = EpisodeConfig(), RewardConfig(self.rewards), RLConfig(**settings)
        return closing(RLPhase(policy, policy.get_weights(), self.create_sampler(), *configs))

    def iter_batches(self, config: RLConfig) -> Iterator[list[Record]]:
        group = partial(batch_by_length, config.episodes_per_update)
        return (
            batch for batch, _ in self.create_sampler().iter_batches(config.epochs, TrainingProgress(), group)
        )

    @contextmanager
    def open_actor(self, policy: Policy, config: RLConfig) -> Iterator[Actor]:
        """Within the block, `policy` is frozen as a worker's is."""
        policy.network.encoder.merge_lora()
        parameters = policy.network.trainable()
        trainable = select_rl_parameters(policy.network, False, config.trained_layers)
        for name, parameter in parameters.items():
            parameter.requires_grad_(name in trainable)
        yield Actor(policy, policy.get_weights(), self.create_task().editor, config)
        for parameter in parameters.values():
            parameter.requires_grad_()


def select_trainable_parameters(policy: Policy) -> dict[str, torch.nn.Parameter]:
    """Those of a text-only run with the default settings."""
    return select_rl_parameters(policy.network, False)


def load_essays() -> list[Record]:
    return next(iter(load_starter_records().values()))[:128]


def create_tiny_manifest(directory: str, vocabulary: ActionVocabulary) -> Manifest:
    return tiny_models.create_policy(tiny_models.save_encoder(directory), vocabulary).manifest


def create_toy_workload(directory: str) -> Workload:
    return Workload(
        create_tiny_manifest(directory, ActionVocabulary()), toy_task.REWARDS, toy_task.TRAIN_RECORDS
    )


def compute_toy_reward(policy: Policy | None) -> float:
    """The mean return on the toy task's held-out sentences. With no policy, the optimum."""
    records = toy_task.VALIDATION_RECORDS
    drafts = [record.draft for record in records]
    texts, edit_counts = (
        [draft.replace("very ", "") for draft in drafts],
        [draft.count("very") for draft in drafts],
    )
    if policy:
        results = policy.create_decoder().correct_texts(drafts, [None] * len(drafts), threshold=0.5, passes=3)
        texts, edit_counts = [result.text for result in results], [len(result.edits) for result in results]
    scores = toy_task.DeletionJudge()(list(map(Revision, records, texts)))
    return fmean(scores) - EpisodeConfig().edit_cost * fmean(edit_counts)
