"""Learning the action vocabulary from a corpus."""

import itertools
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from altrans.data.corruption.generator import ErrorMaker
from altrans.data.records import Record
from altrans.data.store import sample_evenly
from altrans.text.actions import ActionVocabulary
from altrans.text.oracle import learn_vocabulary

_MIN_SYNTHETIC_RECORDS = 5000
"""Errors are resampled every epoch, so a small clean corpus is corrupted several times to cover them."""

_MAX_SAMPLE_SIZE = 500_000
_MAX_CLEAN_SAMPLE_SIZE = 40_000
"""Generating errors is much slower than reading corrections."""


def learn_corpus_vocabulary(
    records: Sequence[Record],
    error_maker: ErrorMaker,
    base_vocabulary: ActionVocabulary | None = None,
    **limits: int,
) -> ActionVocabulary:
    """Learn from the corrections and from synthetic errors in clean text. `limits` go to `learn_vocabulary`.

    Pass only labeled records, since a large corpus is subsampled.
    """
    if base_vocabulary is not None and limits.get("max_new") == 0:
        return base_vocabulary
    sample = records[:: len(records) // (_MAX_SAMPLE_SIZE + 1) + 1]
    clean_count, rng = sum(record.clean for record in sample), np.random.default_rng(0)
    repeats = range(min(_MIN_SYNTHETIC_RECORDS // clean_count, 5) + 1 if clean_count else 0)
    synthetic = (
        error_maker.with_errors(record, rng)
        for _ in repeats
        for record in sample_evenly(sample, attrgetter("clean"), _MAX_CLEAN_SAMPLE_SIZE)
    )
    labeled = itertools.chain(sample, synthetic)
    pairs = ((record.draft, correction) for record in labeled for correction in record.corrections)
    return learn_vocabulary(pairs, base_vocabulary, **limits)
