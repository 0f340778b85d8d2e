"""A visual judge that compares the image's support for the old and the new words."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import zip_longest
from pathlib import Path

import numpy as np

from altrans.caching import lookup_batch
from altrans.errors import AltransError
from altrans.models.vision.caption_words import get_content_lemma
from altrans.rewards.grounding import WORD_BOUND, AlignerGrounding, ProbeGrounding, WordSupport
from altrans.rewards.judge import Revision
from altrans.text.alignment import align_edits, split_word_texts
from altrans.text.inflections import get_inflections

MAX_VISUAL_SCORE = 2 * WORD_BOUND
"""The bound on the absolute score of every visual judge."""

_SHIPPED_ALIGNER = Path(str(files("altrans").joinpath("weights", "policy", "weights.safetensors")))


class PictureMatchJudge:
    """Rewards only the replacement of a word that the image contradicts by a word that it supports.

    Insertions and deletions are never rewarded. Inserting a contradicted word or deleting a supported word is
    penalized. Function words, inflections and word order score 0.
    """

    def __init__(self, probe: str | Path | None = None, aligner: str | Path | None = None) -> None:
        """`probe` and `aligner` are mutually exclusive paths. The default is the shipped policy's aligner."""
        if probe is not None and aligner is not None:
            raise AltransError(f"probe={probe} and aligner={aligner} are mutually exclusive")
        self._grounding = (
            AlignerGrounding(aligner or _SHIPPED_ALIGNER) if probe is None else ProbeGrounding(probe)
        )
        self.terms = self._grounding.terms
        self.image_readers = self._grounding.image_readers

    def __call__(self, revisions: Sequence[Revision]) -> list[float]:
        pairs = [
            (text, image) for r in revisions if (image := r.record.picture) for text in (r.draft, r.text)
        ]
        if not pairs:  # Text-only batches must not load the image encoder.
            return [0.0] * len(revisions)
        support = dict(zip(pairs, lookup_batch({}, pairs, self._grounding), strict=True))
        return [
            _score_revision(r, support[r.draft, image], support[r.text, image])
            if (image := r.record.picture)
            else 0.0
            for r in revisions
        ]


def _score_revision(revision: Revision, before: WordSupport, after: WordSupport) -> float:
    pairs = _iter_substitutions(revision.draft, revision.text)
    total = sum(_score_substitution(before.get(old, 0.0), after.get(new, 0.0)) for old, new in pairs)
    return float(np.clip(total, -MAX_VISUAL_SCORE, MAX_VISUAL_SCORE))


def _score_substitution(old: float, new: float) -> float:
    """Score the replacement of a word with support `old` by one with support `new`; a missing word has 0.

    A loss counts in full. A gain is limited by the weaker of the evidence against the old word and the
    evidence for the new word, so replacing a supported word by a better-supported one scores 0.
    """
    return new - old if new < old else 2 * max(0.0, min(-old, new))


def _iter_substitutions(draft: str, revision: str) -> Iterator[tuple[str | None, str | None]]:
    """Yield (removed lemma, added lemma) pairs. Either may be None."""
    before, after = _collect_forms(split_word_texts(draft)), _collect_forms(split_word_texts(revision))
    for change in align_edits(draft, revision):
        removed, added = _collect_unseen_lemmas(change.old, after), _collect_unseen_lemmas(change.new, before)
        if len(added) > len(removed):  # A one-to-many replacement has no known pairing.
            added = [None] * len(removed) + added
        yield from zip_longest(removed, added)


def _collect_forms(words: Sequence[str]) -> set[str]:
    """Return every inflection of the content words."""
    lemmas = {word.lower(): lemma for word in words if (lemma := get_content_lemma(word))}
    return {form for word, lemma in lemmas.items() for form in (word, lemma, *get_inflections(word).values())}


def _collect_unseen_lemmas(words: Sequence[str], seen: set[str]) -> list[str | None]:
    """Return the lemmas of the content words not in `seen`, and add them to it so that repeats count once."""
    unseen: list[str | None] = []
    for word in words:
        forms = _collect_forms([word])
        if forms and forms.isdisjoint(seen):
            unseen.append(get_content_lemma(word))
            seen |= forms
    return unseen
