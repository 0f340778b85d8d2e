"""ALBEF's losses: contrastive with momentum distillation, masked words, and matching with hard negatives."""

import copy

import torch
from torch import Tensor
from torch.nn import functional

from altrans.agents.aligner.data import CaptionBatch
from altrans.models.aligner.lexicon import UNKNOWN_ID
from altrans.models.aligner.network import (
    SAME_CLASS,
    SYNONYM,
    Aligner,
    ImageEncoding,
    MaskedWordPrediction,
    gather_neighbors,
)

_TEMPERATURE = 0.07
_MOMENTUM = 0.99
_DISTILLATION_WEIGHT = 0.4
_QUEUE_SIZE = 512
_NOISE_RATE = 0.06
"""The fraction of context words that are masked, and of visual words in the context that are corrupted."""

_EXPONENTS = (1.0, 1.0, 0.5, 0.5, 0.0)
"""Negatives are sampled by their text-only probability to one of these powers. At 1, text cannot detect them."""


def compute_contrastive_loss(similarity: Tensor, momentum_similarity: Tensor) -> Tensor:
    """The positives are on the diagonal. Other pairs may match too, so the momentum model softens the target."""
    one_hot = torch.eye(*similarity.shape, device=similarity.device)
    soft_target = (momentum_similarity / _TEMPERATURE).softmax(-1)
    target = _DISTILLATION_WEIGHT * soft_target + (1 - _DISTILLATION_WEIGHT) * one_hot
    return functional.cross_entropy(similarity / _TEMPERATURE, target)


def compute_matching_loss(positive: Tensor, negative: Tensor, negative_weights: Tensor) -> Tensor:
    """Both classes have equal weight, so that a mismatch score is a log-likelihood ratio."""
    negative_sum = (functional.softplus(-negative) * negative_weights).sum()
    positive_loss = functional.softplus(positive).sum() / max(len(positive), 1)
    return positive_loss + negative_sum / negative_weights.sum().clamp(min=1)


class AlignerLosses:
    def __init__(self, aligner: Aligner) -> None:
        self._aligner = aligner
        self._momentum = copy.deepcopy(aligner).eval().requires_grad_(False)
        self._queue = aligner.embeddings.new_zeros(2, 0, aligner.spec.size)

    def compute_alignment_losses(self, images: Tensor, batch: CaptionBatch) -> dict[str, Tensor]:
        encoding = self._aligner.encode_images(images)
        contrast, similarity = self._compute_contrastive_loss(encoding, images, batch)
        _, labels, prediction = self._predict_visual_words(encoding, batch)
        return {
            "contrast": contrast,
            "caption_matching": self._compute_caption_matching_loss(encoding, batch, similarity),
            "blind_words": _compute_word_loss(prediction.text_log_probs, labels),
            "masked_words": _compute_word_loss(prediction.fused_log_probs, labels),
        }

    def compute_matching_losses(self, images: Tensor, batch: CaptionBatch) -> dict[str, Tensor]:
        """For captions with one corrupted word. `images` must be held out from `compute_alignment_losses`."""
        aligner = self._aligner
        with torch.no_grad():
            positions, labels, unblended = self._predict_visual_words(aligner.encode_images(images), batch)
        prediction, relation = aligner.blend_prediction(unblended), aligner.relation[labels]
        image_indices = batch.image_indices[batch.caption_indices[positions]]
        mentioned = images.new_zeros(len(images), len(aligner.visual_word_ids))
        mentioned.index_add_(0, image_indices, (relation == SYNONYM).float())
        negatives = self._sample_negatives(unblended, labels, relation)
        weights = batch.corruption_weights[positions] * (mentioned[image_indices, negatives] == 0)
        detached = prediction._replace(fused_log_probs=prediction.fused_log_probs.detach())
        positive, negative = (aligner.match_words(detached, words).mismatch for words in (labels, negatives))
        return {
            "blended_words": _compute_word_loss(prediction.fused_log_probs, labels),
            "word_matching": compute_matching_loss(positive, negative, weights),
        }

    def _compute_contrastive_loss(
        self, encoding: ImageEncoding, images: Tensor, batch: CaptionBatch
    ) -> tuple[Tensor, Tensor]:
        """The loss of each image against its first caption, and the [images, captions] similarity matrix."""
        first_captions = torch.searchsorted(batch.image_indices, torch.arange(len(images)).to(images.device))
        sentences = batch.words, batch.caption_indices, len(batch.image_indices)
        texts = self._aligner.encode_sentences(*sentences)
        online = torch.stack([functional.normalize(encoding.regions[:, 0]), texts[first_captions]])
        with torch.no_grad():
            for average, weight in zip(self._momentum.parameters(), self._aligner.parameters(), strict=True):
                if weight.grad is not None:
                    average.lerp_(weight, 1 - _MOMENTUM)
            momentum_texts = self._momentum.encode_sentences(*sentences)
            momentum_images = functional.normalize(self._momentum.project_images(images[:, :1])[:, 0])
            averaged = torch.stack([momentum_images, momentum_texts[first_captions]])
            self._queue = torch.cat([averaged, self._queue[:, :_QUEUE_SIZE]], 1)
        keys = self._queue.flip(0).mT  # Texts for the images, and images for the texts.
        loss = sum(map(compute_contrastive_loss, online @ keys, averaged @ keys), online.new_zeros(())) / 2
        return loss, (online[0] @ texts.T).detach()

    def _compute_caption_matching_loss(
        self, encoding: ImageEncoding, batch: CaptionBatch, similarity: Tensor
    ) -> Tensor:
        """Pair each caption with a similar image as a hard negative, except for words in that image's captions."""
        aligner, count = self._aligner, len(similarity)
        is_paired = batch.image_indices == torch.arange(count, device=similarity.device)[:, None]
        probabilities = (similarity / (2 * _TEMPERATURE)).masked_fill(is_paired, -1e4).softmax(0)
        words, rows = batch.words[batch.is_content], batch.caption_indices[batch.is_content]
        positives, negatives = batch.image_indices[rows], probabilities.T.multinomial(1)[rows, 0]
        mentioned = torch.zeros_like(encoding.global_similarity, dtype=torch.bool)
        mentioned[positives, aligner.stem_ids[words]] = True
        positive = aligner.compute_context_free_mismatch(encoding, words, positives)
        negative = aligner.compute_context_free_mismatch(encoding, words, negatives)
        return compute_matching_loss(positive, negative, ~mentioned[negatives, aligner.stem_ids[words]])

    def _predict_visual_words(
        self, encoding: ImageEncoding, batch: CaptionBatch
    ) -> tuple[Tensor, Tensor, MaskedWordPrediction]:
        """The positions of the visual words, their labels, and the aligner's predictions for them."""
        aligner = self._aligner
        positions = (aligner.visual_indices[batch.words] >= 0).nonzero()[:, 0]
        labels = aligner.visual_indices[batch.words[positions]]
        noisy = self._add_noise(batch.words, positions, aligner.relation[labels])
        neighbors = gather_neighbors(noisy, batch.caption_indices)[positions]
        image_indices = batch.image_indices[batch.caption_indices[positions]]
        return positions, labels, aligner.predict_masked_words(encoding, neighbors, image_indices)

    def _add_noise(self, words: Tensor, positions: Tensor, relation: Tensor) -> Tensor:
        noisy = words.masked_fill(torch.rand_like(words, dtype=torch.float) < _NOISE_RATE, UNKNOWN_ID)
        is_corrupted = torch.rand_like(positions, dtype=torch.float) < _NOISE_RATE
        replacements = _sample_columns((relation[is_corrupted] == SAME_CLASS) + 1e-9)
        noisy[positions[is_corrupted]] = self._aligner.visual_word_ids[replacements]
        return noisy

    def _sample_negatives(self, prediction: MaskedWordPrediction, labels: Tensor, relation: Tensor) -> Tensor:
        """The label can be sampled too, and gets weight 0: excluding it would bias the model against rare words."""
        log_probs = prediction.text_log_probs
        powers = log_probs.new_tensor(_EXPONENTS)[torch.randint(len(_EXPONENTS), (len(labels), 1))]
        logits = powers * log_probs + 1.3 * self._aligner.confusion[relation.long()]
        logits.scatter_(1, labels[:, None], powers * log_probs.gather(1, labels[:, None]))
        return _sample_columns(logits.softmax(-1))


def _compute_word_loss(log_probs: Tensor, labels: Tensor) -> Tensor:
    return functional.nll_loss(log_probs, labels, reduction="sum") / max(len(labels), 1)


def _sample_columns(weights: Tensor) -> Tensor:
    """Sample one column for each row, with one random number per row. `multinomial` takes one per element."""
    cumulative = weights.cumsum(-1)
    return torch.searchsorted(cumulative, torch.rand_like(cumulative[:, :1]) * cumulative[:, -1:])[:, 0]
