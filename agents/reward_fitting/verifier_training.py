"""Trains the edit verifier on a policy's proposals for corrected text outside the policy's training data."""

import time
from collections.abc import Iterator

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch.nn.functional import binary_cross_entropy_with_logits

from altrans.agents.optimization import apply_gradient_step, create_adamw
from altrans.agents.phase import PhaseConfig, TrainingProgress
from altrans.agents.policy import Policy
from altrans.agents.reward_fitting.edit_candidates import (
    MIN_TRAINING_PROBABILITY,
    propose_edits,
    propose_labeled_edits,
    sample_corrected_records,
)
from altrans.data.corpus import Corpus
from altrans.data.licenses import License
from altrans.models.language.verifier import Verifier, VerifierManifest

_HELD_OUT_SENTENCES = 400


class VerifierTrainer:
    def __init__(self, proposer: Policy, corpus: Corpus, max_sentences: int, license: License) -> None:
        """The verifier is initialized from the proposer's adapters, which already detect errors."""
        self._proposals = propose_labeled_edits(
            proposer, sample_corrected_records(corpus.records, max_sentences)
        )
        held_out = sample_corrected_records(corpus.held_out, _HELD_OUT_SENTENCES)
        self._held_out = propose_edits(proposer, held_out, min_probability=MIN_TRAINING_PROBABILITY)
        encoder_fields = proposer.manifest.network.model_dump(include={"encoder", "revision", "adapter_size"})
        self.verifier = Verifier(VerifierManifest(**encoder_fields, license=license))
        self.verifier.encoder.adapters.load_state_dict(proposer.network.encoder.adapters.state_dict())

    def iter_steps(self, config: PhaseConfig) -> Iterator[TrainingProgress]:
        verifier, position = self.verifier, TrainingProgress()
        labels = torch.tensor([proposal.is_correct for proposal in self._proposals], dtype=torch.float32)
        prior = labels.mean().logit().item()
        contexts = verifier.build_contexts([proposal.edit for proposal in self._proposals])
        batches = verifier.group_contexts(contexts)
        update_count = max(round(config.epochs * len(batches)), 1)
        optimizer = create_adamw(verifier.trainable().values())
        for batch_index in np.resize(np.random.default_rng(0).permutation(len(batches)), update_count):
            start_time, batch = time.monotonic(), batches[batch_index]
            logits = verifier([contexts[index] for index in batch]) + prior
            loss = binary_cross_entropy_with_logits(logits, labels[batch].to(logits.device))
            apply_gradient_step(optimizer, loss, position.get_learning_rate(config))
            position.updates += 1
            position.sentences += len(batch)
            position.advance_progress(position.updates / update_count, time.monotonic() - start_time, config)
            yield position

    def format_validation_report(self) -> str:
        labels = [proposal.is_correct for proposal in self._held_out]
        if len(set(labels)) < 2:
            return "AUC is undefined: the held-out edits are all correct or all incorrect."
        log_odds = self.verifier.compute_log_odds([proposal.edit for proposal in self._held_out])
        verifier_auc = 100 * roc_auc_score(labels, log_odds)
        proposer_auc = 100 * roc_auc_score(labels, [proposal.probability for proposal in self._held_out])
        return (
            f"AUC on {len(labels):,} held-out edits: {verifier_auc:.1f}. The proposer's: {proposer_auc:.1f}."
        )
