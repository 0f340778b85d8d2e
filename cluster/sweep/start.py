"""What a sweep's trials start from: one held-out sample and, where possible, one evaluation of their parent."""

from collections.abc import Mapping
from functools import partial
from statistics import fmean

import torch
from rich.console import Console

from altrans.cluster.analysis.scored_edits import (
    JudgeScores,
    extend_judge_scores,
    get_weighted_judges,
)
from altrans.cluster.config import TrainConfig
from altrans.cluster.runs.results import Evaluation, Results
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.train.evaluator import Evaluator
from altrans.cluster.train.policy_init import build_initial_policy, create_preference_model
from altrans.cluster.train.reward_setup import prepare_reward_config
from altrans.cluster.train.run_data import restore_held_out_records, sample_held_out
from altrans.cluster.train.selection import get_selection_metric
from altrans.data.corpus import Corpus
from altrans.data.records import Record
from altrans.models.device import select_device
from altrans.rewards.judge import Revision
from altrans.rewards.model import get_judge_key, get_preference_weights

_SECTIONS_AFTER_START = (
    "warm_start",
    "convex",
    "rl",
    "divergence",
    "rewards",
    "tracking",
    "checkpoint_minutes",
)


def build_initial_results(
    configs: Mapping[str, TrainConfig], corpus: Corpus, sweep_directory: RunDirectory, console: Console
) -> dict[str, Results]:
    """The `initial_results` of each trial, by name. Trials are compared pairwise, so all get the same sample."""
    if stored_path := min(sweep_directory.path.glob("trials/*/results.json"), default=None):
        records = restore_held_out_records(corpus, Results.read_json(stored_path))
    else:
        config = next(iter(configs.values()))
        size, metric = config.held_out.max_sentences, get_selection_metric(config)
        records = sample_held_out(corpus.held_out, size, corpus.create_error_maker(), metric)
    evaluations = {}
    if len(configs) > 1 and _has_shared_initial_policy(list(configs.values()), corpus):
        evaluations = _evaluate_initial_policy(configs, records, corpus, sweep_directory, console)
        torch.cuda.empty_cache()
    results = Results.from_records(corpus.fingerprint, records)
    return {
        name: results.model_copy(update={"evaluations": [evaluations[name]] if evaluations else []})
        for name in configs
    }


def _has_shared_initial_policy(configs: list[TrainConfig], corpus: Corpus) -> bool:
    first = configs[0]
    if not first.parent or (first.aligner.epochs and corpus.records.with_images):
        return False
    excluded: dict[str, bool | set[str]] = dict.fromkeys(_SECTIONS_AFTER_START, True)
    excluded["episode"] = {"edit_cost"}
    if any(_get_proposers(config) != _get_proposers(first) for config in configs):
        return False
    if not (first.actions.max_new or first.actions.declared_phrases or _get_proposers(first)):
        # Only the weights of new actions depend on the seed.
        excluded["seed"] = True
    return all(
        config.model_dump(exclude=excluded) == first.model_dump(exclude=excluded) for config in configs
    )


def _get_proposers(config: TrainConfig) -> list[str]:
    """The keys of the judges that may add actions to the initial policy."""
    judges = config.rewards.get_active_judges() if config.rl.epochs else {}
    preferences = get_preference_weights(config.rewards)
    return [
        get_judge_key(name, judge) for (term, name), judge in judges.items() if (term, name) in preferences
    ]


def _evaluate_initial_policy(
    configs: Mapping[str, TrainConfig],
    records: list[Record],
    corpus: Corpus,
    sweep_directory: RunDirectory,
    console: Console,
) -> dict[str, Evaluation]:
    """Decode once and run each distinct judge once, then apply each trial's reward weights."""
    first = next(iter(configs.values()))
    torch.manual_seed(first.seed)
    policy = build_initial_policy(first, corpus, corpus.create_error_maker(), console)
    evaluator = Evaluator(records, policy.create_image_source(select_device()))
    correct, manifest = evaluator.create_corrector(policy, first.episode.max_steps), policy.manifest
    scores: JudgeScores = {}

    def average_judges(config: TrainConfig, revisions: list[Revision]) -> dict[tuple[str, str], float]:
        prepared = prepare_reward_config(
            config.rewards, corpus, manifest.vision, sweep_directory, policy.network.aligner
        )
        scores.update(extend_judge_scores(scores, config.rewards, prepared, revisions))
        judges = get_weighted_judges(config.rewards, scores)
        return {judge_id: weight * fmean(values) for judge_id, (weight, values) in judges.items()}

    evaluations = {}
    for name, config in configs.items():
        preferences = create_preference_model(config)
        averager = partial(average_judges, config) if config.rl.epochs else None
        evaluations[name] = evaluator.evaluate_policy(
            correct, manifest.threshold, config, preferences, averager
        )
    return evaluations
