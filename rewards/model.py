"""The reward model: the weighted sum of the judges' scores, grouped by reward term."""

import hashlib
import json
import pkgutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from altrans.data.licenses import ProvenanceEntry
from altrans.errors import AltransError
from altrans.models.vision.feature_transfer import ImageReader
from altrans.rewards.config import BUILTIN_JUDGES, JudgeConfig, RewardConfig
from altrans.rewards.judge import Judge, Revision, instantiate_judge
from altrans.text.edits import TextEdit

JUDGE_STATISTICS = ("judge_scored", "judge_rewarded", "judge_score_sum", "judge_score_squares")

_MIN_TIMED_SCORES, _MIN_CACHED_SECONDS = 200, 2e-4
"""Once it has computed this many scores, a judge bypasses the cache if each took less than this on average."""


@dataclass(frozen=True, slots=True)
class Score:
    """The improvement of a revision over its draft. All values are weighted and sum to `total`."""

    terms: Mapping[str, float]
    judges: Mapping[str, float]
    """Keyed by `term.judge`."""

    @property
    def total(self) -> float:
        return sum(self.terms.values())

    @property
    def grammar(self) -> float:
        return self.terms["grammar"]

    @property
    def coherence(self) -> float:
        return self.terms["coherence"]

    @property
    def visual(self) -> float:
        return self.terms["visual"]


def get_preference_weights(config: RewardConfig) -> dict[tuple[str, str], float]:
    """Return the effective weight of each active preference judge, keyed by (term, name)."""
    return {
        (term, name): config.root[term].weight * judge.weight
        for (term, name), judge in config.get_active_judges().items()
        if (judge.class_path or name == "style_guide" if judge.preference is None else judge.preference)
    }


class ScoreCache(Protocol):
    def get_or_compute(
        self, keys: list[bytes], compute: Callable[[list[int]], Sequence[float]]
    ) -> list[float]:
        """Return the score of each key. `compute` takes the indices of the keys that are not cached."""
        ...


class RewardModel:
    def __init__(self, config: RewardConfig, score_cache: ScoreCache | None = None) -> None:
        """`score_cache` holds the unweighted scores of the judges that are slower than a lookup."""
        self.config, self._score_cache = config, score_cache
        self._computed_totals: dict[tuple[str, str], NDArray[np.float64]] = defaultdict(lambda: np.zeros(2))
        """The number of scores that each judge has computed, and the seconds that they took."""
        self._judges = {
            key: _create_judge(*key, judge) for key, judge in self.config.get_active_judges().items()
        }
        self.judge_seconds: dict[str, float] = defaultdict(float)
        """Cumulative time in each judge, keyed by `term.judge`."""
        self.judge_statistics: dict[str, NDArray[np.float64]] = defaultdict(
            lambda: np.zeros(len(JUDGE_STATISTICS))
        )
        """Cumulative `JUDGE_STATISTICS` of each judge's unweighted scores, keyed by `term.judge`."""
        self._preference_weights = get_preference_weights(config)

    @property
    def has_preferences(self) -> bool:
        return bool(self._preference_weights)

    def propose_edits(self, text: str) -> list[TextEdit]:
        """Return the edits of `text` that the preference judges propose."""
        edits = []
        for term, name in self._preference_weights:
            if propose := getattr(self._judges[term, name], "propose_edits", None):
                with _translate_judge_errors(term, name):
                    edits += propose(text)
        return edits

    def score_preferences(self, revisions: Sequence[Revision]) -> NDArray[np.float64]:
        """Return the weighted sum of the preference judges alone."""
        scores = np.zeros(len(revisions))
        if changed := [n for n, revision in enumerate(revisions) if revision.text != revision.draft]:
            for (term, name), weight in self._preference_weights.items():
                scores[changed] += weight * self._call_judge(term, name, [revisions[n] for n in changed])
        return scores

    @property
    def provenance(self) -> list[ProvenanceEntry]:
        return [
            ProvenanceEntry(
                role="judge",
                name=key[1],
                license=judge.terms or getattr(self._judges[key], "terms", "unknown"),
            )
            for key, judge in self.config.get_active_judges().items()
        ]

    @property
    def image_readers(self) -> list[ImageReader]:
        """The readers whose outputs must be sent to workers that cannot open the image files."""
        return [reader for judge in self._judges.values() for reader in _get_image_readers(judge)]

    def score_revisions(self, revisions: Sequence[Revision]) -> list[Score]:
        """Call each judge once, with all revisions that differ from their drafts."""
        changed = [n for n, revision in enumerate(revisions) if revision.text != revision.draft]
        terms = {term: np.zeros(len(revisions)) for term in self.config.root}
        judges = {}
        for (term, name), judge in self.config.get_active_judges().items():
            column = judges[f"{term}.{name}"] = np.zeros(len(revisions))
            if changed:
                weight = self.config.root[term].weight * judge.weight
                column[changed] = weight * self._call_judge(term, name, [revisions[n] for n in changed])
            terms[term] += column
        return [Score(_get_row(terms, n), _get_row(judges, n)) for n in range(len(revisions))]

    def _call_judge(self, term: str, name: str, revisions: list[Revision]) -> NDArray[np.float64]:
        count, seconds = self._computed_totals[term, name]
        if self._score_cache and (count < _MIN_TIMED_SCORES or seconds > count * _MIN_CACHED_SECONDS):
            judge_key = get_judge_key(name, self.config.root[term].judges[name])
            keys = [_hash_revision(judge_key, revision) for revision in revisions]
            scores = np.array(
                self._score_cache.get_or_compute(
                    keys,
                    lambda indices: self._compute_scores(
                        term, name, [revisions[n] for n in indices]
                    ).tolist(),
                )
            )
        else:
            scores = self._compute_scores(term, name, revisions)
        self.judge_seconds.setdefault(f"{term}.{name}", 0.0)  # Fully cached batches count in its mean too.
        self.judge_statistics[f"{term}.{name}"] += np.array(
            [len(scores), (scores > 0).sum(), scores.sum(), scores @ scores]
        )
        return scores

    def _compute_scores(self, term: str, name: str, revisions: list[Revision]) -> NDArray[np.float64]:
        start_time = time.perf_counter()
        with _translate_judge_errors(term, name):
            scores = np.asarray(self._judges[term, name](revisions), dtype=np.float64)
        if scores.shape != (len(revisions),):
            raise AltransError(
                f"the judge {term}.{name} returned {scores.size} scores for {len(revisions)} revisions"
            )
        if not np.isfinite(scores).all():
            origin = revisions[int(np.isfinite(scores).argmin())].record.origin or "a revision"
            raise AltransError(f"the judge {term}.{name} returned a score that is not finite, for {origin}")
        seconds = time.perf_counter() - start_time
        self.judge_seconds[f"{term}.{name}"] += seconds
        self._computed_totals[term, name] += (len(scores), seconds)
        return scores


def get_judge_key(name: str, judge: JudgeConfig) -> str:
    """Equal for two judges that give the same unweighted scores."""
    return json.dumps([name, judge.class_path, judge.options], sort_keys=True)


def _hash_revision(judge_key: str, revision: Revision) -> bytes:
    return hashlib.blake2b(
        ascii((judge_key, revision.record, revision.text)).encode(), digest_size=12
    ).digest()


@contextmanager
def _translate_judge_errors(term: str, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise AltransError(f"the judge {term}.{name} failed: {_format_error(error)}") from error


def _get_image_readers(judge: Judge) -> list[ImageReader]:
    attributes = getattr(judge, "__dict__", {}).values()
    return getattr(judge, "image_readers", [value for value in attributes if isinstance(value, ImageReader)])


def _get_row(columns: Mapping[str, NDArray[np.float64]], row: int) -> dict[str, float]:
    return {name: float(column[row]) for name, column in columns.items()}


def _format_error(error: Exception) -> str:
    return str(error) if isinstance(error, AltransError) else f"{type(error).__name__}: {error}"


def _create_judge(term: str, name: str, config: JudgeConfig) -> Judge:
    path = config.class_path or BUILTIN_JUDGES[name]
    try:
        return instantiate_judge(pkgutil.resolve_name(path), config.options)
    except Exception as error:
        raise AltransError(
            f"cannot start the judge {term}.{name} ({path}): {_format_error(error)}"
        ) from error
