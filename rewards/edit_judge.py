"""The base class of judges that score each edit independently."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain, islice

import numpy as np
from cachetools import LRUCache
from rapidfuzz.distance import OSA

from altrans.caching import lookup_batch
from altrans.models.language.edit_context import DraftEdit
from altrans.rewards.judge import Revision
from altrans.text.alignment import Change
from altrans.text.dictionary import get_zipf_frequency, is_in_dictionary
from altrans.text.edit_types import classify_edit

_MIN_EDIT_SCORE, _MAX_EDIT_SCORE = -1.5, 4.0
"""The lower bound is tight because an implausible edit is often part of a larger, valid correction."""

_MIN_TYPO_SIMILARITY = 0.6
_MAX_ZIPF_GAIN = 0.5
_EMPHASIS = {"also", "just", "only", "quite", "really", "still", "too", "very"}
_MAX_SCORE = 12.0


class EditJudge(ABC):
    """The sum of the edits' log-odds, each computed in the context of the draft. In [-12, 12]."""

    def __init__(self) -> None:
        self._cache: LRUCache[DraftEdit, float] = LRUCache(100_000)

    @abstractmethod
    def compute_log_odds(self, edits: Sequence[DraftEdit]) -> Sequence[float]: ...

    def __call__(self, revisions: Sequence[Revision]) -> list[float]:
        # `new_start` depends on the other edits, so it is excluded from the cache key.
        edits = [[(r.draft, c._replace(new_start=0)) for c in r.get_text_changes()] for r in revisions]
        scores = iter(lookup_batch(self._cache, list(chain.from_iterable(edits)), self._score_edits))
        return [float(np.clip(sum(islice(scores, len(row))), -_MAX_SCORE, _MAX_SCORE)) for row in edits]

    def _score_edits(self, edits: Sequence[DraftEdit]) -> list[float]:
        scored = zip(edits, self.compute_log_odds(edits), strict=True)
        return [_clip_log_odds(change, log_odds) for (_, change), log_odds in scored]


def _clip_log_odds(change: Change, log_odds: float) -> float:
    return max(min(log_odds, 0.0 if _is_reward_hack(change) else _MAX_EDIT_SCORE), _MIN_EDIT_SCORE)


def _is_reward_hack(change: Change) -> bool:
    """Whether the edit raises likelihood by adding emphasis, changing content or using a more frequent word."""
    old, new = ([word.lower() for word in words] for words in (change.old, change.new))
    if not old and not _EMPHASIS.isdisjoint(new):
        return True
    if classify_edit(change) != "content":
        return False
    if not (old and new):
        return True
    is_typo = OSA.normalized_similarity(" ".join(old), " ".join(new)) >= _MIN_TYPO_SIMILARITY
    if is_typo or not all(map(is_in_dictionary, old)):
        return False
    return min(map(get_zipf_frequency, new)) - min(map(get_zipf_frequency, old)) > _MAX_ZIPF_GAIN
