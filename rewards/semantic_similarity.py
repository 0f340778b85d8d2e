"""A coherence judge that measures semantic drift and fit to the context with sentence embeddings."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from cachetools import LRUCache

from altrans.caching import lookup_batch
from altrans.data.licenses import get_model_license
from altrans.models.device import scale_batch_size, select_device
from altrans.models.pretrained import load_sentence_transformer
from altrans.rewards.judge import Revision
from altrans.text.alignment import split_word_texts
from altrans.text.detokenization import detokenize_tokens
from altrans.text.edit_types import classify_edit

_DRIFT_TOLERANCE = 0.02
"""The cosine distance caused by a near synonym, which is not penalized."""

_DRIFT_WEIGHT = 10.0
_FIT_WEIGHT = 1.0
_MAX_PENALTY = 8.0


class MeaningJudge:
    """Scores content edits only, in [-8, 2]. Fit is the change in cosine similarity with adjacent sentences."""

    def __init__(self, model: str = "sentence-transformers/all-MiniLM-L6-v2") -> None:
        self._model_name = model
        self._cache: LRUCache[str, np.ndarray] = LRUCache(20_000)
        self.terms = get_model_license(model)

    @cached_property
    def _model(self) -> Any:
        return load_sentence_transformer(self._model_name, select_device())

    def __call__(self, revisions: Sequence[Revision]) -> list[float]:
        comparisons = [(r.text, _revert_content_edits(r), r.record.before, r.record.after) for r in revisions]
        keys = sorted({text for texts in comparisons if texts[0] != texts[1] for text in texts})
        vectors = dict(zip(keys, lookup_batch(self._cache, keys, self._embed_texts), strict=True))

        def score_texts(revised: str, baseline: str, *neighbors: str) -> float:
            shift = vectors[revised] - vectors[baseline]
            fit = np.mean([shift @ vectors[text] for text in neighbors if text] or [0])
            drift = max(1 - vectors[baseline] @ vectors[revised] - _DRIFT_TOLERANCE, 0)
            return float(max(_FIT_WEIGHT * fit - _DRIFT_WEIGHT * drift, -_MAX_PENALTY))

        return [score_texts(*texts) if texts[0] != texts[1] else 0.0 for texts in comparisons]

    def _embed_texts(self, texts: list[str]) -> list[np.ndarray]:
        batch_size = scale_batch_size(32, self._model.device)
        vectors = self._model.encode(texts, batch_size=batch_size, show_progress_bar=False)
        return [vector / np.linalg.norm(vector) for vector in vectors]


def _revert_content_edits(revision: Revision) -> str:
    """Undo the content edits. A spelling correction moves the embedding without changing the meaning."""
    content = [change for change in revision.get_text_changes() if classify_edit(change) == "content"]
    words = split_word_texts(revision.text)
    for change in reversed(content):
        words[change.new_start : change.new_start + len(change.new)] = change.old
    return detokenize_tokens(words)[0] if content else revision.text
