"""A visual judge based on OpenCLIP image-text similarity."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import batched
from pathlib import Path

import numpy as np
import torch

from altrans.caching import lookup_batch
from altrans.data.licenses import License
from altrans.media.pictures import read_picture
from altrans.models.device import scale_batch_size, select_device
from altrans.models.hub import translate_load_errors
from altrans.models.vision.backbones import load_open_clip
from altrans.models.vision.feature_transfer import ImageReader
from altrans.rewards.judge import Revision
from altrans.rewards.visual import MAX_VISUAL_SCORE

_BATCH_SIZE = 64
_IMAGE_CACHE_SIZE = 20_000


class OpenClipJudge:
    """The change in image-text similarity, scaled to log-odds by the model's temperature.

    `pretrained` is an OpenCLIP tag or a local file. `terms` is the license of the weights.
    """

    def __init__(
        self, model: str = "ViT-B-32", pretrained: str | Path = "openai", terms: License = "unknown"
    ) -> None:
        import open_clip
        from open_clip.transform import PreprocessCfg, image_transform_v2

        self.terms = terms
        self._device = select_device()
        with translate_load_errors(f"open_clip:{model}/{pretrained}"):
            self._model = load_open_clip(model, str(pretrained)).to(self._device)
            self._tokenize = open_clip.get_tokenizer(model)
        self._preprocess = image_transform_v2(
            PreprocessCfg(**self._model.visual.preprocess_cfg), is_train=False
        )
        self._logit_scale = self._model.logit_scale.exp().item()
        embed_image = lru_cache(_IMAGE_CACHE_SIZE)(self._embed_image)
        self._image_reader = ImageReader(
            f"clip:{model}/{pretrained}", lambda paths: np.stack([embed_image(path) for path in paths])
        )

    def __call__(self, revisions: Sequence[Revision]) -> list[float]:
        texts = [text for r in revisions if r.record.picture for text in (r.draft, r.text)]
        vectors = dict(zip(texts, lookup_batch({}, texts, self._embed_texts), strict=True))
        return [
            self._score_shift(vectors[r.text] - vectors[r.draft], image)
            if (image := r.record.picture)
            else 0.0
            for r in revisions
        ]

    def _score_shift(self, shift: np.ndarray, image: Path) -> float:
        log_odds = self._logit_scale * (shift @ self._image_reader([image])[0])
        return float(np.clip(log_odds, -MAX_VISUAL_SCORE, MAX_VISUAL_SCORE))

    @torch.no_grad()
    def _embed_texts(self, texts: list[str]) -> Iterator[np.ndarray]:
        for batch in batched(texts, scale_batch_size(_BATCH_SIZE, self._device)):
            token_ids = self._tokenize(list(batch)).to(self._device)
            yield from self._model.encode_text(token_ids, normalize=True).cpu().numpy()

    @torch.no_grad()
    def _embed_image(self, path: Path) -> np.ndarray:
        pixels = self._preprocess(read_picture(path)).unsqueeze(0).to(self._device)
        return self._model.encode_image(pixels, normalize=True)[0].cpu().numpy()
