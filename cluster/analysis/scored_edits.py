"""Unweighted judge scores, which are comparable across configs, and their cache for a run, `edits.json`."""

import logging
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from altrans.cluster.config import TrainConfig
from altrans.cluster.runs.results import Results
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.train.run_data import reload_run_corpus, restore_held_out_records
from altrans.console import format_count
from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.files import write_atomically
from altrans.models.manifest import Manifest, compute_policy_version
from altrans.rewards.config import RewardConfig
from altrans.rewards.judge import Revision
from altrans.rewards.model import RewardModel, get_judge_key
from altrans.settings import Settings, validate_settings
from altrans.versioned import read_versioned_model

logger = logging.getLogger(__name__)

_DEFAULT_SENTENCE_COUNT = 400

JudgeScores = dict[str, list[float] | None]
"""Unweighted scores by `get_judge_key`. None for a judge that does not apply to the data."""


class SampledEdit(Settings):
    sentence: int
    """An index into the run's held-out sentences."""

    text: str
    """The draft with only this edit applied."""

    slot: int
    """Edits in the same slot of a sentence are mutually exclusive."""

    probability: float
    is_correct: bool | None
    """Whether it matches a gold edit. None if the draft has no correction."""


class ScoredEdits(Settings):
    format: Literal[1] = 1
    policy: str
    """The version of the policy that proposed the edits."""

    sentences: list[int]
    edits: list[SampledEdit]
    scores: JudgeScores


def build_unweighted_config(
    configs: Sequence[RewardConfig], only: Container[tuple[str, str]] | None = None
) -> RewardConfig:
    """Every judge that is active in any config, at weight 1, with its options from the first such config."""
    terms: dict[str, dict[str, Any]] = {}
    for config in configs:
        for term, section in config.root.items():
            for name, judge in section.judges.items():
                terms.setdefault(term, {"judges": {}})["judges"][name] = judge.model_dump() | {"weight": 0}
    for config in reversed(configs):
        for (term, name), judge in config.get_active_judges().items():
            if only is None or (term, name) in only:
                terms[term]["judges"][name] = judge.model_dump() | {"weight": 1}
    return validate_settings(RewardConfig, terms)


def extend_judge_scores(
    scores: JudgeScores, config: RewardConfig, prepared_config: RewardConfig, revisions: Sequence[Revision]
) -> JudgeScores:
    """Add the judges of `config` that `scores` lacks. `prepared_config` is from `prepare_reward_config`."""
    keys = {
        judge_id: get_judge_key(judge_id[1], judge) for judge_id, judge in config.get_active_judges().items()
    }
    added: JudgeScores = {key: None for key in keys.values() if key not in scores}
    if judge_ids := [judge_id for judge_id in prepared_config.get_active_judges() if keys[judge_id] in added]:
        rows = RewardModel(build_unweighted_config([prepared_config], judge_ids)).score_revisions(revisions)
        added |= {keys[judge_id]: [row.judges[".".join(judge_id)] for row in rows] for judge_id in judge_ids}
    return scores | added


def get_weighted_judges(
    config: RewardConfig, scores: Mapping[str, list[float] | None]
) -> dict[tuple[str, str], tuple[float, list[float]]]:
    """The weight and the unweighted scores of each applicable judge of `config`, by (term, name)."""
    return {
        (term, name): (config.root[term].weight * judge.weight, values)
        for (term, name), judge in config.get_active_judges().items()
        if (values := scores[get_judge_key(name, judge)]) is not None
    }


def load_scored_edits(
    run: RunDirectory, results: Results, configs: list[TrainConfig], sentence_count: int | None
) -> ScoredEdits:
    """A sample of the policy's candidate edits, scored by the judges of all `configs`. Cached scores are reused."""
    path, version = run.path / "edits.json", compute_policy_version(run.policy)
    cached = read_versioned_model(ScoredEdits, path) if path.exists() else None
    total, size = len(results.drafts), sentence_count or _DEFAULT_SENTENCE_COUNT
    indices = sorted({index * total // size for index in range(size)}) if size < total else list(range(total))
    if cached and not sentence_count:
        indices = cached.sentences
    if cached and (cached.policy, cached.sentences) != (version, indices):
        cached = None
    judges = [item for config in configs for item in config.rewards.get_active_judges().items()]
    if cached and all(get_judge_key(name, judge) in cached.scores for (_, name), judge in judges):
        return cached

    logger.info("Scoring the policy's edits. The scores are cached for later calls.")
    corpus = reload_run_corpus(configs[-1], results)
    from altrans.cluster.train.reward_setup import prepare_reward_config

    records, vision = restore_held_out_records(corpus, results), Manifest.from_directory(run.policy).vision
    edits, scores = (
        (cached.edits, cached.scores) if cached else (_sample_edits(run.policy, records, indices), {})
    )
    revisions = [Revision(records[edit.sentence], edit.text) for edit in edits]
    for config in configs:
        prepared_config = prepare_reward_config(config.rewards, corpus, vision, run)
        scores = extend_judge_scores(scores, config.rewards, prepared_config, revisions)
    scored_edits = ScoredEdits(policy=version, sentences=indices, edits=edits, scores=scores)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(scored_edits.model_dump_json(), "utf-8")
    return scored_edits


def _sample_edits(policy_directory: Path, records: list[Record], indices: list[int]) -> list[SampledEdit]:
    from altrans.agents.policy import Policy
    from altrans.agents.reward_fitting.edit_candidates import propose_edits
    from altrans.models.device import select_device
    from altrans.models.vision.source import load_record_features

    policy, sample = (
        Policy.from_directory(policy_directory, select_device()),
        [records[index] for index in indices],
    )
    images = load_record_features(sample, policy.create_image_source(select_device()))
    index_by_id = {id(records[index]): index for index in indices}
    edits = [
        SampledEdit(
            sentence=index_by_id[id(proposal.record)],
            text=proposal.text,
            slot=proposal.change.start + bool(proposal.change.old),
            probability=proposal.probability,
            is_correct=proposal.is_correct,
        )
        for proposal in propose_edits(policy, sample, images)
    ]
    if not edits:
        raise AltransError(f"the policy proposes no edit in {format_count(len(sample), 'held-out sentence')}")
    return edits
