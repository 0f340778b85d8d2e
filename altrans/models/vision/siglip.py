"""SigLIP (Zhai et al. 2023), which embeds images, their regions and phrases in one space."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from altrans.models.device import scale_batch_size, select_dtype
from altrans.models.hub import TOKENIZER, fetch_model, translate_load_errors
from altrans.models.picture_config import PictureConfig

_BATCH_PHRASES = 32


def pool_patches(network: Any, patches: Tensor, grid: int) -> Tensor:
    """V from `patches` [batch, patches, width]: the model's attention pooling over all patches, then each cell's."""
    patch_count = patches.shape[1]
    side = math.isqrt(patch_count)
    centers = (torch.arange(side, device=patches.device) + 0.5) / side
    cells = (torch.arange(grid, device=patches.device) + 0.5) / grid
    overlaps = (cells[:, None] - centers).abs() < (1 / grid + 0.5 / side) / 2  # [grid, side]
    inside = (overlaps[:, None, :, None] & overlaps[None, :, None, :]).reshape(grid**2, patch_count)
    mask = torch.cat([torch.zeros_like(inside[:1]), ~inside])
    head = network.head
    pooled = head.attention(head.probe.expand(len(patches), len(mask), -1), patches, patches, attn_mask=mask)[
        0
    ]
    rows = (pooled + head.mlp(head.layernorm(pooled))).float()
    return functional.layer_norm(rows, rows.shape[-1:])


@torch.no_grad()
def embed_phrases(config: PictureConfig, phrases: Sequence[str], device: str) -> Tensor:  # [phrases, width]
    from transformers import PreTrainedTokenizerFast, SiglipTextModel

    from altrans.models.pretrained import load_frozen_model

    model = load_frozen_model(SiglipTextModel, config.source, select_dtype(device), config.revision, device)
    with translate_load_errors(config.source):
        directory = fetch_model(config.source, TOKENIZER, revision=config.revision)
        tokenizer = PreTrainedTokenizerFast.from_pretrained(directory)
    # SigLIP was trained with padding to the maximum length, and pools the last position.
    max_length = model.config.max_position_embeddings
    tokens = tokenizer(
        list(phrases), padding="max_length", truncation=True, max_length=max_length, return_tensors="pt"
    )
    batches = tokens["input_ids"].to(device).split(scale_batch_size(_BATCH_PHRASES, device))
    return torch.cat([model(input_ids=batch).pooler_output for batch in batches]).float().cpu()
