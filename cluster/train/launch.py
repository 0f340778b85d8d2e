"""Starting a training run. Cheap validation comes before torch or Ray is imported."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from altrans.cluster.config import TrainConfig
from altrans.cluster.ray_runtime import check_resources, prepare_environment
from altrans.cluster.reporting.tracking import check_tracking
from altrans.cluster.runs.remote_run import open_run_directory
from altrans.cluster.runs.results import Results
from altrans.cluster.runs.run_directory import RunDirectory, is_in_job_working_directory
from altrans.cluster.signals import interrupt_on_sigterm
from altrans.cluster.train.run_data import load_run_corpus
from altrans.cluster.train.selection import EDIT_METRICS, check_selection_metric, get_selection_metric
from altrans.console import configure_logging, create_console, format_count
from altrans.data.corpus import Corpus
from altrans.errors import AltransError
from altrans.files import find_disk_full_error, get_cache_directory
from altrans.models.manifest import Manifest, find_policy

if TYPE_CHECKING:
    from altrans.cluster.train.trainer import Trainer

logger = logging.getLogger(__name__)


def run_training(
    config: TrainConfig,
    output: str | Path | None = None,
    *,
    resume: bool = False,
    console: Console | None = None,
    corpus: Corpus | None = None,
) -> Path:
    """Train to completion, and return the run directory or, for a URI, its local copy."""
    run_directory = open_run_directory(output)
    with (
        open_trainer(config, run_directory, resume, console or create_console(), corpus) as trainer,
        closing(trainer.iter_steps()) as steps,
    ):
        for _ in steps:
            pass
    return run_directory.path


@contextmanager
def open_trainer(
    config: TrainConfig,
    run_directory: RunDirectory,
    resume: bool,
    console: Console,
    corpus: Corpus | None = None,
    initial_results: Results | None = None,
) -> Iterator["Trainer"]:
    """Validate the run and lock its directory. A sweep passes its trials one `corpus` and `initial_results`."""
    run_directory.check_usable(config, resume)
    for policy_name in filter(None, (None if resume else config.parent, config.teacher)):
        Manifest.from_directory(find_policy(policy_name))
    _check_encoder_paths(config)
    if config.rl.epochs:
        check_resources(config.rl)
    check_tracking(config.tracking)
    if not corpus:  # A sweep has checked the metric against all of its trials.
        check_selection_metric([config])
    with configure_logging(console), _translate_disk_full_errors(run_directory):
        corpus = corpus or load_run_corpus(config)
        _check_trainable(config, corpus)
        _log_corpus(corpus, get_selection_metric(config))

        prepare_environment()
        from altrans.cluster.train.trainer import Trainer

        with interrupt_on_sigterm(), run_directory.acquire_lock():
            run_directory.check_usable(config, resume)  # Another run may have used it in the meantime.
            yield Trainer(config, corpus, run_directory, console, initial_results)


@contextmanager
def _translate_disk_full_errors(run_directory: RunDirectory) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (reason := find_disk_full_error(error)):
            raise
        paths = f"{run_directory.path} and {get_cache_directory('')}"
        retry = (
            f"To resume: {run_directory.resume_command}" if run_directory.config.exists() else "Then retry"
        )
        saved_state = getattr(error, "__notes__", [retry])[-1]  # `Trainer` adds the note.
        raise AltransError(f"the disk is full ({reason}): free space for {paths}. {saved_state}") from error


def _check_encoder_paths(config: TrainConfig) -> None:
    """A policy refers to its encoders by name or path, and does not contain them."""
    network, image_encoder = config.network, config.image_encoder
    for name in (
        network and network.encoder,
        image_encoder and (image_encoder.weights or image_encoder.name),
    ):
        if name and Path(name).exists() and is_in_job_working_directory(Path(name)):
            raise AltransError(
                f"the encoder {name} would be deleted with this job's working directory, and the policy "
                "needs it: give a persistent path or a hub name"
            )


def _check_trainable(config: TrainConfig, corpus: Corpus) -> None:
    if config.is_aligner_only and corpus.records.with_images:
        return
    has_labels = config.teacher or corpus.records.labeled
    if not has_labels and not config.parent:
        raise AltransError(
            "uncorrected text cannot start a policy: add corrected or clean data, or use --from"
        )
    if not config.rl.epochs and not (has_labels and (config.warm_start.epochs or config.convex.epochs)):
        raise AltransError("nothing to train: rl.epochs is 0, and there is no supervised phase to run")


def _log_corpus(corpus: Corpus, metric: str) -> None:
    for source in corpus.sources:
        size = format_count(len(source.records), "sentence")
        logger.info("Training on %s: %s, weight %g", source.name, size, source.weight)
    for exclusion in corpus.exclusions:
        logger.info("Left out %s", exclusion)
    logger.info("Held out: %s", format_count(len(corpus.held_out), "sentence"))
    if corpus.test:
        logger.info("Test set: %s", format_count(len(corpus.test), "sentence"))
    if not corpus.held_out.labeled:
        consequence = " and the last policy is kept" if metric in EDIT_METRICS else ""
        logger.info("None is corrected, so F0.5 is not measured%s. See --valid.", consequence)
    if metric != "f_half":
        logger.info("The best policy is selected by held-out %s", metric)
