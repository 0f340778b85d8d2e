"""Supervised training on corrections or on a teacher's distribution, before RL."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched

import joblib
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from altrans.agents.network import MIN_UNMASKED_LOG_PROB, EncoderOutput, PolicyNetwork
from altrans.agents.optimization import apply_gradient_step, create_adamw
from altrans.agents.phase import TrainingProgress
from altrans.agents.policy import Policy
from altrans.agents.sampler import WeightedSampler
from altrans.agents.supervised.config import SupervisedConfig
from altrans.agents.supervised.distillation import Teacher
from altrans.agents.supervised.examples import ExampleBatch, collate_examples, make_examples
from altrans.agents.supervised.losses import compute_imitation_loss
from altrans.data.records import Record
from altrans.models.device import scale_batch_size
from altrans.models.vision.source import ImageSource, load_record_features
from altrans.text.actions import KEEP
from altrans.text.features import Batch, bucket_by_length, stack_images

_SENTENCE_PAIR_FRACTION = 0.08
"""Clean sentences that are joined to the next one, so that comma splices can be generated."""

_CPU_BATCH_TOKENS = 768
_TOKENS_PER_SENTENCE = 24
_MIN_UPDATES = 500
"""The default batch on a GPU grows only as far as leaves about this many updates."""

_GPU_UPDATES_PER_YIELD = 8
"""Reading metrics synchronizes with the GPU, so they are read once for this many updates."""


class SupervisedTrainer:
    """A `Phase`. Without a `teacher`, every record of its sampler must be corrected or clean."""

    def __init__(
        self,
        policy: Policy,
        sampler: WeightedSampler,
        images: ImageSource | None,
        config: SupervisedConfig,
        teacher: Policy | None = None,
    ) -> None:
        self._policy, self._sampler, self._images, self._config = policy, sampler, images, config
        self._teacher = Teacher(teacher, policy) if teacher else None
        if not config.train_lora:
            policy.network.encoder.merge_lora()
        device = policy.network.option_weight.device
        self._is_gpu = device.type == "cuda"
        token_count = int(config.epochs * len(sampler) * _TOKENS_PER_SENTENCE)
        self._batch_tokens = config.batch_tokens or min(
            max(token_count // _MIN_UPDATES, _CPU_BATCH_TOKENS), scale_batch_size(_CPU_BATCH_TOKENS, device)
        )
        self.position = TrainingProgress()
        self.position.pool_size = max(self.position.pool_size, self._batch_tokens // 2)
        self.optimizer = create_adamw(policy.network.trainable().values(), config.weight_decay)

    def iter_steps(self) -> Iterator[dict[str, float]]:
        config, position, start_time = self._config, self.position, time.monotonic()
        pending: list[Tensor] = []
        for (batch, teacher_inputs), data_progress in self._iter_batches():
            pending.append(self._train_batch(batch, teacher_inputs))
            position.updates += 1
            position.sentences += len(batch.inputs.token_ids)
            position.advance_progress(data_progress, time.monotonic() - start_time, config)
            if not self._is_gpu or len(pending) == _GPU_UPDATES_PER_YIELD or position.progress == 1:
                loss, gradient_norm = torch.stack(pending).mean(0).tolist()
                pending.clear()
                yield {"loss": loss, "gradient_norm": gradient_norm}
            if position.progress == 1:
                return
            start_time = time.monotonic()

    def _iter_batches(self) -> Iterator[tuple[tuple[ExampleBatch, Batch | None], float]]:
        """The sampler's batches, interleaved with later-pass states of uncorrected text.

        Those need the teacher's network, so they cannot be made by the data workers.
        """
        config, later_states = self._config, list[str]()
        worker_count = config.data_workers
        if worker_count is None:
            worker_count = max(joblib.cpu_count() - 2, 0) if self._is_gpu else 0
        for (batch, teacher_inputs), data_progress in self._sampler.iter_batches(
            config.epochs, self.position, self._create_batches, self._prepare_record, worker_count
        ):
            yield (batch, teacher_inputs), data_progress
            if self._teacher and batch.unlabeled_texts:
                rng = np.random.default_rng([self._sampler.seed, 2, self.position.updates])
                texts = [text for text in batch.unlabeled_texts if rng.random() < config.later_pass_fraction]
                later_states += self._teacher.apply_one_pass(texts)
                if len(later_states) >= len(batch.inputs.token_ids):
                    for later_batch in self._create_batches(list(map(Record, later_states)), rng):
                        yield later_batch, data_progress
                    later_states.clear()

    def _prepare_record(self, record: Record, rng: np.random.Generator) -> Record:
        error_maker, config = self._sampler.error_maker, self._config
        if record.clean:
            if record.after and not record.picture and rng.random() < _SENTENCE_PAIR_FRACTION:
                record = replace(record, draft=f"{record.draft} {record.after}")
            return error_maker.with_errors(record, rng, config.clean_fraction)
        if config.augment_fraction and not record.flagged:
            corrupted = error_maker.with_errors(replace(record, clean=True), rng, 1 - config.augment_fraction)
            return replace(record, draft=corrupted.draft)
        return record

    def _create_batches(
        self, records: list[Record], rng: np.random.Generator
    ) -> list[tuple[ExampleBatch, Batch | None]]:
        policy, config, teacher = self._policy, self._config, self._teacher
        examples = [
            example
            for record in records
            if record.corrections != (record.draft,) or rng.random() < config.unchanged_fraction
            for example in make_examples(
                record, policy.featurizer, policy.manifest.vocabulary, config.later_pass_fraction, rng
            )
            if teacher is None or teacher.find_window(example)
        ]
        lengths = [len(example.window.token_ids) for example in examples]
        buckets = (
            batched(np.argsort(lengths, kind="stable").tolist(), config.batch_sentences)
            if config.batch_sentences
            else bucket_by_length(lengths, self._batch_tokens)
        )
        groups = ([examples[n] for n in bucket] for bucket in buckets)
        return [
            (collate_examples(group), teacher.collate_inputs(group) if teacher else None) for group in groups
        ]

    def _train_batch(self, batch: ExampleBatch, teacher_inputs: Batch | None) -> Tensor:
        """Take one optimizer step. Return the negative log-likelihood and the gradient norm, on the device."""
        network, config = self._policy.network, self._config
        images = stack_images(load_record_features(batch.records, self._images), len(batch.inputs.token_ids))
        inputs = network.move_to_device(batch.inputs._replace(images=images))
        actions, error_slots = map(network.copy_to_device, (batch.actions, batch.error_slots))
        encoded = network.encode_batch(inputs)
        log_likelihood, smoothing = compute_action_log_likelihood(network, encoded, actions, error_slots)
        if self._teacher:
            expected = self._teacher.compute_expected_log_likelihood(teacher_inputs or batch.inputs, encoded)
            weights = np.where(batch.is_labeled, config.teacher_weight, 1).astype(np.float32)
            log_likelihood = torch.lerp(log_likelihood, expected, network.copy_to_device(weights))
        loss = compute_imitation_loss(log_likelihood, smoothing, inputs.window_indices, config.loss)
        norm = apply_gradient_step(self.optimizer, loss, self.position.get_learning_rate(config))
        return torch.stack([-log_likelihood.detach().mean(), norm])


def compute_action_log_likelihood(
    network: PolicyNetwork, encoded: EncoderOutput, actions: Tensor, error_slots: Tensor
) -> tuple[Tensor, Tensor]:
    """Return log π(action) and the label-smoothing term of each slot. The edit head runs only on `error_slots`."""
    error = network.compute_error_logits(encoded)
    edits = network.compute_edit_log_probs(encoded.select_slots(error_slots))  # [error slots, actions]
    is_allowed = edits > MIN_UNMASKED_LOG_PROB
    edits = edits * is_allowed
    gold_log_probs = edits.gather(1, actions[error_slots, None])[:, 0]
    detection_log_probs = logsigmoid(torch.where(actions == KEEP, -error, error))
    uniform = -(logsigmoid(error) + logsigmoid(-error)) / 2
    return (
        detection_log_probs.index_add(0, error_slots, gold_log_probs),
        uniform.index_add(0, error_slots, -edits.sum(1) / is_allowed.sum(1)),
    )
