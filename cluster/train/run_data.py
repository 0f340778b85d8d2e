"""A run's corpus, and the held-out sample on which it is evaluated."""

from dataclasses import replace

import numpy as np

from altrans.cluster.config import TrainConfig
from altrans.cluster.runs.results import Results
from altrans.cluster.train.selection import EDIT_METRICS
from altrans.data.corpus import Corpus, load_corpus
from altrans.data.corruption.generator import ErrorMaker
from altrans.data.records import Record
from altrans.data.sources import Source
from altrans.data.store import RecordView
from altrans.errors import AltransError
from altrans.storage import fetch_local_copy


def load_run_corpus(config: TrainConfig) -> Corpus:
    data, valid = (list(map(_fetch_source, sources)) for sources in (config.data, config.valid))
    return load_corpus(data, valid, config.held_out.fraction, config.held_out.test_fraction)


def _fetch_source(source: Source) -> Source:
    """Replace each URI in `source` with the path of its copy in the cache."""
    locations = {"path": source.path, "pictures": source.pictures}
    copies = {key: str(fetch_local_copy(uri)) for key, uri in locations.items() if uri and "://" in uri}
    return source.model_copy(update=copies)


def reload_run_corpus(config: TrainConfig, results: Results) -> Corpus:
    """The corpus of an existing run, verified against the fingerprint in `results`."""
    try:
        corpus = load_run_corpus(config)
    except AltransError as error:
        raise AltransError(f"cannot read the run's data: {error}") from error
    if corpus.fingerprint != results.fingerprint:
        raise AltransError("the run's data has changed since it was trained")
    return corpus


def sample_held_out(
    held_out: RecordView, size: int, error_maker: ErrorMaker, metric: str = "f_half"
) -> list[Record]:
    """A sample that does not depend on the run's seed. Labeled records take priority, since they measure F0.5.

    If the selection `metric` does not need labels, up to half of the sample is reserved for unlabeled records.
    """
    rng, available_count = np.random.default_rng(0), len(held_out.labeled)
    reserved_count = 0 if metric in EDIT_METRICS else min(len(held_out) - available_count, size // 2)
    labeled_count = min(available_count, size - reserved_count)
    records = _select_records(held_out, labeled_count, size - labeled_count, rng)
    return [error_maker.with_errors(record, rng) for record in records]


def restore_held_out_records(corpus: Corpus, results: Results) -> list[Record]:
    """The sentences of `results`, with the context, images and fields that `results.json` does not store."""
    labeled_count = sum(map(bool, results.corrections))
    unlabeled_count = len(results.drafts) - labeled_count
    records = _select_records(corpus.held_out, labeled_count, unlabeled_count, np.random.default_rng(0))
    return [
        replace(record, draft=stored.draft, corrections=stored.corrections, clean=False)
        for record, stored in zip(records, results.records, strict=True)
    ]


def _select_records(
    held_out: RecordView, labeled_count: int, unlabeled_count: int, rng: np.random.Generator
) -> RecordView:
    """The first labeled and first unlabeled records of one permutation, in corpus order.

    The sample of every results format has this form, so its two counts identify it.
    """
    order = rng.permutation(len(held_out))
    is_labeled = held_out.label_mask[order]
    return held_out[np.sort(np.r_[order[is_labeled][:labeled_count], order[~is_labeled][:unlabeled_count]])]
