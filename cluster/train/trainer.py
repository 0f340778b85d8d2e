"""A training run: the warm start, convex fine-tuning and A3C, with evaluations and checkpoints."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import batched, chain, groupby

import torch
from rich.console import Console

from altrans.agents.phase import Phase, TrainingProgress
from altrans.agents.policy import Policy
from altrans.agents.sampler import WeightedSampler
from altrans.agents.supervised.trainer import SupervisedTrainer
from altrans.cluster.config import TrainConfig
from altrans.cluster.ray_runtime import connect_to_ray
from altrans.cluster.reporting.metrics_log import MetricsLog
from altrans.cluster.reporting.progress import (
    format_judge_warnings,
    format_metric_list,
    print_summary,
    show_progress,
)
from altrans.cluster.reporting.run_report import write_run_report
from altrans.cluster.runs.checkpoints import RunState, read_latest_checkpoint, save_checkpoint
from altrans.cluster.runs.results import START_PHASE, Evaluation, Results
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.signals import ForcedInterrupt, defer_stop_signals
from altrans.cluster.train.divergence_checks import KLMonitor, detect_divergence
from altrans.cluster.train.evaluator import MIN_ERRORS_FOR_TUNING, Evaluator, average_judge_scores
from altrans.cluster.train.judge_checks import CHECK_AFTER_S, accumulate_statistics, diagnose_judges
from altrans.cluster.train.policy_init import build_initial_policy
from altrans.cluster.train.reward_setup import prepare_reward_config
from altrans.cluster.train.run_data import restore_held_out_records, sample_held_out
from altrans.cluster.train.selection import get_selection_metric, is_new_best
from altrans.console import format_count
from altrans.data.corpus import Corpus
from altrans.data.test_set import write_test_set
from altrans.errors import AltransError, RunStoppedError
from altrans.files import find_disk_full_error
from altrans.models.device import select_device
from altrans.models.manifest import Manifest, find_policy
from altrans.rewards.judge import Revision
from altrans.rewards.model import RewardModel
from altrans.rewards.style_guide import add_style_to_manifest

logger = logging.getLogger(__name__)

PHASE_TITLES = {"warm_start": "warm start", "convex": "convex", "rl": "RL"}
_ROWS_PER_PHASE = 100
_ROW_INTERVAL_S = 10.0


class Trainer:
    def __init__(
        self,
        config: TrainConfig,
        corpus: Corpus,
        run_directory: RunDirectory,
        console: Console,
        initial_results: Results | None = None,
    ) -> None:
        """Load the policy and the judges, so that their errors precede training.

        For a new run, `initial_results` fixes the held-out sample, and may hold the parent's evaluation.
        """
        self._config, self._corpus, self._directory, self._console = config, corpus, run_directory, console
        self._start_time = time.monotonic()
        torch.manual_seed(config.seed)
        self._error_maker = corpus.create_error_maker()
        self._policy, self._state = self._load_state()
        self._start_time -= self._state.seconds
        self._has_unsaved_steps = False
        device = select_device()
        self._teacher = Policy.from_directory(find_policy(config.teacher), device) if config.teacher else None
        self._image_source = self._policy.create_image_source(device)
        self._cache_image_features()
        self._reward_model = self._create_reward_model() if config.rl.epochs else None
        self._start_evaluation = next(iter(initial_results.evaluations), None) if initial_results else None
        self._evaluator = self._create_evaluator(initial_results)
        self.results = Results.from_records(corpus.fingerprint, self._evaluator.records)
        self.results.evaluations.extend(map(Evaluation.model_validate, self._state.evaluations))
        self.results.judge_statistics.update(self._state.judge_statistics)
        if self._reward_model and "rl" in self._state.phases_done:
            self._update_judge_warnings(is_final=True)
        self._write_initial_files()
        self._log = MetricsLog(run_directory, self._state.metrics_bytes, config)

    def _load_state(self) -> tuple[Policy, RunState]:
        corpus, directory = self._corpus, self._directory
        state = read_latest_checkpoint(directory.checkpoints)
        if state is None:
            if directory.config.exists():
                logger.info("%s has no checkpoint, so the run starts from the beginning", directory.location)
            policy = build_initial_policy(self._config, corpus, self._error_maker, self._console)
            return policy, RunState(
                corpus.fingerprint, policy.manifest.model_dump_json(), policy.get_weights()
            )
        if state.fingerprint != corpus.fingerprint:
            changes = directory.describe_data_changes(corpus.file_fingerprints)
            raise AltransError(
                f"cannot resume {directory.location}: its data has changed since the checkpoint: {changes}"
            )
        policy = Policy(Manifest.model_validate_json(state.manifest), select_device())
        policy.set_weights(state.weights)
        logger.info("Resuming from checkpoint %d", state.number)
        return policy, state

    def _cache_image_features(self) -> None:
        if (
            self._image_source
            and not self._policy.network.image_encoder
            and (records := self._corpus.records.with_images)
        ):
            logger.info("Encoding the uncached images of %s", format_count(len(records), "sentence"))
            for paths in batched(
                (path for path, _ in groupby(record.picture for record in records) if path), 256
            ):
                self._image_source(paths)

    def _create_reward_model(self) -> RewardModel:
        from altrans.agents.a3c.score_cache import find_score_cache  # Only RL requires Ray to be installed.

        vision, aligner = self._policy.manifest.vision, self._policy.network.aligner
        config = prepare_reward_config(self._config.rewards, self._corpus, vision, self._directory, aligner)
        reward_model, record = RewardModel(config, find_score_cache()), self._corpus.sources[0].records[0]
        # Call each judge once, so that a broken one fails now and not after the warm start.
        reward_model.score_revisions([Revision(record, f"{record.draft} Yes.")])
        return reward_model

    def _create_evaluator(self, results: Results | None) -> Evaluator:
        corpus, config = self._corpus, self._config
        if self._state.evaluations and self._directory.results.exists():
            # Synthetic errors differ between releases, so a resumed run must not generate its drafts again.
            results = Results.read_json(self._directory.results)
        if results:
            records = restore_held_out_records(corpus, results)
        else:
            records = sample_held_out(
                corpus.held_out,
                config.held_out.max_sentences,
                self._error_maker,
                get_selection_metric(config),
            )
        evaluator = Evaluator(records, self._image_source)
        if evaluator.labeled_count and evaluator.error_count < MIN_ERRORS_FOR_TUNING:
            logger.info(
                "Only %s held out, so F0.5 is noisy and the threshold is not tuned. "
                "Give more with --valid, or raise held_out.share.",
                format_count(evaluator.error_count, "known error"),
            )
        return evaluator

    def _write_initial_files(self) -> None:
        directory = self._directory
        directory.claim_ownership()
        directory.write_config(self._config.to_yaml())
        directory.write_data_manifest(self._corpus.file_fingerprints)
        directory.restore_policy(self._state.best_policy)
        if self.results.evaluations:
            self.results.write_json(directory.results)
        if self._corpus.test and not directory.test.exists():
            write_test_set(self._corpus.test, self._error_maker, directory.test)
        directory.publish_files()

    def iter_steps(self) -> Generator[None]:
        """Train, yielding after each step. An error, a signal or closing the generator saves a checkpoint."""
        try:
            yield from self._iter_phases()
        except BaseException as error:
            self._report_stop(error)
            raise
        self._log.close(failed=False)
        write_run_report(self._directory, self.results)
        self._directory.publish_files()
        print_summary(self._console, self._directory, self.results, time.monotonic() - self._start_time)

    def _iter_phases(self) -> Iterator[None]:
        config, state = self._config, self._state
        if not state.number and config.aligner.epochs and self._corpus.records.with_images:
            self._save_checkpoint(None)  # `build_initial_policy` has trained the aligner.
        if config.parent:
            self._evaluate_start()
        for name in PHASE_TITLES:
            if name == "convex" and state.reference is None:
                # The convex loss sharpens the policy, so the KL reference is taken before it.
                state.reference = self._policy.get_weights()
            if name in state.phases_done or not getattr(config, name).epochs:
                continue
            if sampler := self._create_sampler(name):
                with self._open_phase(name, sampler) as phase, self._checkpoint_on_error(phase):
                    yield from self._train_phase(name, phase)

    def _create_sampler(self, phase_name: str) -> WeightedSampler:
        sources = self._corpus.sources
        seed = self._config.seed * len(PHASE_TITLES) + list(PHASE_TITLES).index(phase_name)
        if phase_name != "rl" and not self._teacher:
            sources = [replace(source, records=source.records.labeled) for source in sources]
        return WeightedSampler([source for source in sources if source.records], self._error_maker, seed)

    @contextmanager
    def _open_phase(self, name: str, sampler: WeightedSampler) -> Iterator[Phase]:
        config, policy, reward_model = self._config, self._policy, self._reward_model
        if name != "rl":
            yield SupervisedTrainer(policy, sampler, self._image_source, getattr(config, name), self._teacher)
            return
        from altrans.agents.a3c.phase import RLPhase

        assert reward_model
        assert self._state.reference
        self._evaluate_start()
        provenance = dict.fromkeys([*policy.manifest.provenance, *reward_model.provenance])
        policy.manifest = policy.manifest.replace_fields(provenance=tuple(provenance))
        policy.manifest = add_style_to_manifest(policy.manifest, reward_model.config)
        logger.info("Starting %s", format_count(config.rl.workers, "Ray worker"))
        with connect_to_ray(config.rl.cpu_count):
            configs = config.episode, reward_model.config, config.rl
            phase = RLPhase(policy, self._state.reference, sampler, *configs, reward_model.image_readers)
            with closing(phase):
                yield phase

    def _train_phase(self, name: str, phase: Phase) -> Iterator[None]:
        state, evaluation_count = self._state, getattr(self._config, name).evaluations
        if state.position:
            phase.position = TrainingProgress(**state.position)
            phase.optimizer.load_state_dict(state.optimiser)
        position, state.position = phase.position, asdict(phase.position)
        logged_position, saved_seconds = replace(position), position.seconds
        has_checked_judges = name != "rl"
        kl_monitor = KLMonitor(self._config.rl.max_kl, position.updates)
        with defer_stop_signals() as stop_requested, show_progress(self._console, PHASE_TITLES[name]) as show:
            # The empty first step lets a resumed run make an evaluation that was due when it stopped.
            for metrics in chain([{}], phase.iter_steps()):
                self._log.add_metrics(metrics)
                episode_count = position.sentences - state.position["sentences"]
                accumulate_statistics(self.results.judge_statistics, metrics, episode_count)
                if not has_checked_judges and position.seconds > CHECK_AFTER_S:
                    has_checked_judges = True
                    self._update_judge_warnings(is_final=False)
                    for warning in format_judge_warnings(self.results):
                        logger.warning("%s", warning)
                # Copied between steps, since a step that fails leaves `position` ahead of the weights.
                self._has_unsaved_steps |= asdict(position) != state.position
                state.position = asdict(position)
                if position.progress == 1:
                    break
                error = kl_monitor.check_metrics(metrics, position.updates)
                is_evaluation_due = error or self._is_evaluation_due(name, position, evaluation_count)
                is_checkpoint_due = position.seconds - saved_seconds > 60 * self._config.checkpoint_minutes
                is_saving = is_evaluation_due or is_checkpoint_due or stop_requested.is_set()
                if is_saving or _is_row_due(logged_position, position):
                    logged_position = replace(position)
                    show(position, self._write_metrics_row(name, position.sentences))
                if is_evaluation_due:
                    error = self._evaluate_phase(name, position, error)
                if is_evaluation_due or is_checkpoint_due:
                    saved_seconds = position.seconds
                    self._save_checkpoint(phase)
                if error:
                    raise error
                yield
                if stop_requested.is_set():
                    raise KeyboardInterrupt
            self._write_metrics_row(name, position.sentences)
            error = self._evaluate_phase(name, replace(position, progress=1.0), None)
            state.phases_done.append(name)
            state.sentences, state.position = state.sentences + position.sentences, None
            self._save_checkpoint(None)
            if error or stop_requested.is_set():
                raise error or KeyboardInterrupt

    def _is_evaluation_due(self, phase_name: str, position: TrainingProgress, evaluation_count: int) -> bool:
        evaluated = [item.progress for item in self.results.evaluations if item.phase == phase_name]
        return int(position.progress * evaluation_count) > int(max(evaluated, default=0) * evaluation_count)

    def _write_metrics_row(self, phase_name: str, phase_sentences: int) -> dict[str, float]:
        seconds = time.monotonic() - self._start_time
        return self._log.write_row(phase_name, self._state.sentences + phase_sentences, seconds)

    def _evaluate_start(self) -> None:
        if not self.results.evaluations:
            self._record_evaluation(self._start_evaluation or self._evaluate_policy(), 0)

    def _evaluate_phase(
        self, name: str, position: TrainingProgress, error: RunStoppedError | None
    ) -> RunStoppedError | None:
        """Evaluate and record the policy. Returns `error`, or else any divergence that the evaluation shows."""
        label = PHASE_TITLES[name] + (f" {position.progress:.0%}" if position.progress < 1 else "")
        evaluation = self._evaluate_policy()
        if name == "rl":
            error = error or detect_divergence(self.results, evaluation, self._config.divergence)
        fields = {"phase": name, "label": label, "progress": position.progress, "is_diverged": bool(error)}
        self._record_evaluation(evaluation.model_copy(update=fields), position.sentences)
        return error

    def _evaluate_policy(self) -> Evaluation:
        config, reward_model = self._config, self._reward_model
        return self._evaluator.evaluate_policy(
            self._evaluator.create_corrector(self._policy, config.episode.max_steps),
            self._policy.manifest.threshold,
            config,
            reward_model if reward_model and reward_model.has_preferences else None,
            partial(average_judge_scores, reward_model) if reward_model else None,
        )

    def _update_judge_warnings(self, is_final: bool) -> None:
        assert self._reward_model
        warnings = diagnose_judges(
            self.results, self._reward_model.config, self._config, self._corpus, is_final
        )
        self.results.judge_warnings.clear()
        self.results.judge_warnings.update(warnings)

    def _record_evaluation(self, evaluation: Evaluation, phase_sentences: int) -> None:
        """Log the evaluation, and save the policy if it is the best so far."""
        policy, metrics = self._policy, evaluation.metrics
        if not self._config.is_aligner_only:
            held_out = {name: value for name, value in metrics.items() if not name.startswith("judge_")}
            policy.manifest = policy.manifest.replace_fields(
                threshold=metrics["threshold"], held_out=held_out
            )
        # Saved before `results` changes, so that a checkpoint after a failed write is still consistent.
        if is_selected := is_new_best(evaluation, self.results, self._config):
            policy.save_to_directory(self._directory.policy)
        self.results.evaluations.append(evaluation.model_copy(update={"is_selected": is_selected}))
        if evaluation.phase == "rl":
            self._update_judge_warnings(is_final=not evaluation.is_intermediate)
        self.results.write_json(self._directory.results)
        self._log.add_metrics({f"held_out/{name}": value for name, value in metrics.items()})
        self._write_metrics_row(evaluation.phase, phase_sentences)
        logger.info("Held-out, %s: %s", evaluation.label, format_metric_list(evaluation))

    def _save_checkpoint(self, phase: Phase | None) -> None:
        state, directory = self._state, self._directory
        state.manifest, state.weights = self._policy.manifest.model_dump_json(), self._policy.get_weights()
        state.optimiser = phase.optimizer.state_dict() if phase and state.position else None
        state.seconds, state.metrics_bytes = time.monotonic() - self._start_time, self._log.byte_count
        state.evaluations = [evaluation.model_dump() for evaluation in self.results.evaluations]
        state.judge_statistics = self.results.judge_statistics
        state.best_policy = directory.read_policy_files()
        directory.fsync_files()
        save_checkpoint(directory.checkpoints, state)
        self._has_unsaved_steps = False
        directory.publish_files()

    @contextmanager
    def _checkpoint_on_error(self, phase: Phase) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self._has_unsaved_steps and not isinstance(error, ForcedInterrupt):
                with suppress(Exception):  # `_report_stop` states a failure, without hiding `error`.
                    self._save_checkpoint(phase)
            raise

    def _report_stop(self, error: BaseException) -> None:
        """Write the report, and tell the user which checkpoint and policy exist."""
        with suppress(Exception):
            self._log.close(failed=True)
        with suppress(Exception):
            write_run_report(self._directory, self.results)
        try:
            self._directory.publish_files()
            location = self._directory.location
        except AltransError:
            location = f"{self._directory.path}, this machine's copy, which is not uploaded"
        summary = f"{self._describe_saved_state(location)}. To resume: {self._directory.resume_command}"
        error.add_note(summary)
        if isinstance(error, AltransError):
            error.args = (f"{str(error).rstrip('.')}. {summary}",)
        elif not isinstance(error, Exception):
            logger.info("Stopped. %s", summary)
        elif isinstance(error, OSError) and not find_disk_full_error(error):
            raise AltransError(f"{error}. {summary}") from error  # The command line would drop the note.

    def _describe_saved_state(self, location: str) -> str:
        if not (number := self._state.number):
            checkpoint = f"There is no checkpoint in {location}"
        elif self._has_unsaved_steps:
            checkpoint = (
                f"The steps after checkpoint {number} were not saved. That checkpoint is in {location}"
            )
        else:
            checkpoint = f"The latest weights are in checkpoint {number} in {location}"
        if not self.results.evaluations:
            return f"{checkpoint}; no policy has been evaluated or saved"
        if (best := self.results.best_evaluation).phase == START_PHASE:
            return f"{checkpoint}; policy/ holds the starting policy, which no evaluation has beaten"
        return f"{checkpoint}; policy/ holds the best evaluated policy, from '{best.label}'"


def _is_row_due(logged: TrainingProgress, current: TrainingProgress) -> bool:
    has_progressed = current.progress - logged.progress >= 1 / _ROWS_PER_PHASE
    return has_progressed or current.seconds - logged.seconds >= _ROW_INTERVAL_S
