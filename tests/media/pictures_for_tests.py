"""A tiny image encoder, and images that it can distinguish even with random weights."""

import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageColor

from altrans.data.records import Record

CAPTIONS = {
    "red": "A dog runs on the beach.",
    "green": "Two cats sleep on the grass.",
    "blue": "A horse stands in the snow.",
}


def save_tiny_dinov2(directory: Path, seed: int = 0) -> Path:
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(seed)
    config = Dinov2Config(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, patch_size=56, image_size=336
    )
    Dinov2Model(config).save_pretrained(directory)
    preprocessing = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3, "size": {"shortest_edge": 224}}
    (directory / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return directory


def write_image(path: Path, color: str, seed: int = 0) -> Path:
    noise = np.random.default_rng(seed).normal(0, 40, (4, 4, 3))
    Image.fromarray((ImageColor.getrgb(color) + noise).clip(0, 255).astype(np.uint8)).save(path)
    return path


def create_captioned_images(directory: Path, images_per_caption: int = 12) -> list[Record]:
    """An image's color determines its caption. All captions share the word "photograph"."""
    return [
        Record(
            f"A photograph. {caption}",
            clean=True,
            picture=write_image(directory / f"{color}{seed}.png", color, seed),
        )
        for color, caption in CAPTIONS.items()
        for seed in range(images_per_caption)
    ]
