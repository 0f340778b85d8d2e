"""Trains the aligner on cached image features. No text encoder runs, so an epoch takes seconds."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from altrans.agents.aligner.config import AlignerConfig
from altrans.agents.aligner.data import CaptionBatch, collate_captions, encode_caption
from altrans.agents.aligner.losses import AlignerLosses
from altrans.agents.optimization import apply_gradient_step, create_adamw
from altrans.agents.phase import TrainingProgress
from altrans.models.aligner.network import Aligner
from altrans.models.vision.source import ImageSource

_WEIGHT_DECAY = 0.1
_MATCHING_SPLIT_RATIO = 7
"""One image in this many trains only the matching head, as the aligner is overconfident on its training images."""

_MAX_CAPTIONS_PER_IMAGE = 8
_MAX_GRADIENT_NORM = 5.0


class AlignerTrainer:
    """A batch groups captions by image, so that each image is encoded once."""

    def __init__(
        self,
        aligner: Aligner,
        captions: Mapping[Path, Sequence[str]],
        image_source: ImageSource,
        config: AlignerConfig,
        seed: int,
    ) -> None:
        self._aligner, self._image_source, self._config = aligner, image_source, config
        self._paths = list(captions)
        self._captions = [
            [encode_caption(text, aligner.spec.lexicon) for text in texts] for texts in captions.values()
        ]
        self._rng = np.random.default_rng(seed)
        self._losses = AlignerLosses(aligner)
        self.position = TrainingProgress()
        groups = [
            {"params": [p for p in aligner.parameters() if p.ndim > 1], "weight_decay": _WEIGHT_DECAY},
            {"params": [p for p in aligner.parameters() if p.ndim == 1], "weight_decay": 0.0},
        ]
        self.optimizer = create_adamw(groups)

    def iter_steps(self) -> Iterator[dict[str, float]]:
        position, config, rng = self.position, self._config, self._rng
        order = rng.permutation(len(self._paths))
        matching_split, alignment_split = np.split(order, [len(order) // _MATCHING_SPLIT_RATIO])
        matching_split = matching_split if len(matching_split) else alignment_split
        batch_count = math.ceil(len(alignment_split) / config.batch_images)
        while position.progress < 1:
            for batch in np.array_split(rng.permutation(alignment_split), batch_count):
                start_time = time.monotonic()
                metrics = self._train_step(batch, rng.permutation(matching_split)[: config.batch_images // 2])
                position.updates += 1
                position.advance_progress(
                    position.updates / (config.epochs * batch_count), time.monotonic() - start_time, config
                )
                yield metrics
                if position.progress == 1:
                    return

    def _build_batch(self, image_indices: np.ndarray) -> tuple[Tensor, CaptionBatch]:
        device = self._aligner.embeddings.device
        captions = [
            [group[index] for index in self._rng.permutation(len(group))[:_MAX_CAPTIONS_PER_IMAGE]]
            for group in (self._captions[index] for index in image_indices)
        ]
        self.position.sentences += sum(map(len, captions))
        features = self._image_source([self._paths[index] for index in image_indices])
        return torch.as_tensor(features, device=device), collate_captions(captions, device)

    def _train_step(self, alignment_split: np.ndarray, matching_split: np.ndarray) -> dict[str, float]:
        aligner = self._aligner.train()
        losses = self._losses.compute_alignment_losses(*self._build_batch(alignment_split))
        aligner.eval()
        losses |= self._losses.compute_matching_losses(*self._build_batch(matching_split))
        loss = torch.stack(list(losses.values())).sum()
        learning_rate = self.position.get_learning_rate(self._config)
        apply_gradient_step(self.optimizer, loss, learning_rate, _MAX_GRADIENT_NORM)
        return {"loss": loss.item()} | {name: term.item() for name, term in losses.items()}
