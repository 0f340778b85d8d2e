"""The RL phase of a run: A3C on the corpus, within a budget of epochs and minutes."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from altrans.agents.a3c.algorithm import A3C, METRICS_KEY, A3CConfig
from altrans.agents.a3c.artifact_sync import ArtifactSync
from altrans.agents.a3c.learner_group import LearnerGroup, create_learner_group
from altrans.agents.a3c.weight_sync import WeightReplica
from altrans.agents.a3c.work_queue import WorkItem, WorkQueue
from altrans.agents.a3c.worker_spec import InitialWeights, WorkerSpec
from altrans.agents.phase import TrainingProgress
from altrans.agents.policy import Policy, Weights
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.global_weights import select_rl_parameters
from altrans.agents.sampler import WeightedSampler
from altrans.data.records import Record
from altrans.envs.config import EpisodeConfig
from altrans.models.vision.feature_transfer import ImageReader, pack_features
from altrans.rewards.config import RewardConfig

_MAX_UNFINISHED_PROGRESS = 0.999


class RLPhase:
    """A `Phase`. Ray must be running. `close` stops the workers and learners."""

    def __init__(
        self,
        policy: Policy,
        reference: Weights,
        sampler: WeightedSampler,
        episode: EpisodeConfig,
        rewards: RewardConfig,
        config: RLConfig,
        image_readers: Sequence[ImageReader] = (),
    ) -> None:
        """The driver computes image features for the workers, with the policy's reader and `image_readers`."""
        self._sampler, self._config = sampler, config
        self.position = TrainingProgress()
        image_source = policy.create_image_source()
        self._image_readers = [r for r in (image_source, *image_readers) if isinstance(r, ImageReader)]
        self._work_queue = WorkQueue(self._iter_work_items())
        if config.max_steps and config.max_steps < episode.max_steps:
            episode = episode.model_copy(update={"max_steps": config.max_steps})
        has_images = image_source is not None and any(
            source.records.with_images for source in sampler.sources
        )
        parameters = select_rl_parameters(policy.network, has_images, config.trained_layers)
        artifacts = ArtifactSync.from_configs(policy.manifest, rewards)
        spec = WorkerSpec(policy.manifest, episode, rewards, config, artifacts, frozenset(parameters))
        initial = InitialWeights.from_tensors(policy.get_weights(), reference)
        learners = create_learner_group(
            spec, initial, WeightReplica(list(parameters.values()), config.transfer_bits)
        )
        self.algorithm = A3C(A3CConfig().set_worker_spec(spec))
        self.algorithm.start_training(initial, learners, self._work_queue, self._get_learning_rate)

    @property
    def optimizer(self) -> LearnerGroup:
        """It has `state_dict` and `load_state_dict`, wherever the optimizer itself runs."""
        return self.algorithm.learners

    def iter_steps(self) -> Iterator[dict[str, float]]:
        algorithm, position = self.algorithm, self.position
        start_updates, start_sentences = position.updates, position.sentences
        self._work_queue.quarantined = position.set_aside
        while not algorithm.is_finished and position.progress < 1:
            start_time, thread_count = time.monotonic(), torch.get_num_threads()
            torch.set_num_threads(1)  # The other cores belong to the workers.
            try:
                metrics = algorithm.train()[METRICS_KEY]
                position.updates = start_updates + algorithm.updates
                position.sentences = start_sentences + algorithm.episodes
                progress = (
                    1.0 if algorithm.is_finished else min(algorithm.data_progress, _MAX_UNFINISHED_PROGRESS)
                )
                # Waiting for the cluster does not count against the phase's minutes.
                seconds = time.monotonic() - start_time if algorithm.is_active else 0.0
                position.advance_progress(progress, seconds, self._config)
                algorithm.learners.sync_replica(exact=position.progress == 1)
            finally:
                torch.set_num_threads(thread_count)
            yield {**metrics, "set_aside": len(position.set_aside)} if metrics else metrics

    def close(self) -> None:
        self.algorithm.stop()

    def _get_learning_rate(self, data_progress: float) -> float:
        progress = max(self.position.progress, min(data_progress, _MAX_UNFINISHED_PROGRESS))
        return replace(self.position, progress=progress).get_learning_rate(self._config)

    def _iter_work_items(self) -> Iterator[WorkItem]:
        position, group = self.position, partial(batch_by_length, self._config.episodes_per_update)
        for records, data_progress in self._sampler.iter_batches(self._config.epochs, position, group):
            paths = list({record.picture: None for record in records if record.picture})
            [seed] = np.random.SeedSequence(
                [self._sampler.seed, position.pool, position.batch]
            ).generate_state(1)
            yield WorkItem(records, pack_features(self._image_readers, paths), int(seed), data_progress)


def batch_by_length(size: int, records: list[Record], _rng: np.random.Generator) -> list[list[Record]]:
    """Batches of `size` records that need little padding."""
    ordered = sorted(records, key=lambda record: len(record.draft))
    return [ordered[start : start + size] for start in range(0, len(ordered), size)]
