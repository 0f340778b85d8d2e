"""Each judge's mean unweighted score under each setting of a sweep, for ranking and trade-off plots."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from altrans.cluster.analysis.scored_edits import build_unweighted_config
from altrans.cluster.sweep.ranking import SettingResult
from altrans.cluster.train.run_data import restore_held_out_records
from altrans.data.corpus import Corpus
from altrans.files import write_atomically
from altrans.models.manifest import Manifest
from altrans.rewards.config import RewardConfig
from altrans.rewards.judge import Revision
from altrans.rewards.model import RewardModel, get_preference_weights
from altrans.versioned import read_versioned_json

TERM_SCORES_FILE = "terms.json"

TermScores = dict[int, dict[str, float]]
"""By setting number and reward term."""


def load_term_scores(
    sweep_path: Path, settings: Sequence[SettingResult], corpus: Corpus
) -> tuple[TermScores, dict[int, float]]:
    """The mean score of each setting's held-out revisions, by term and over the preference judges. They are cached.

    Every setting is scored by the same judges at weight 1, including those that it disabled.
    """
    reward_config = build_unweighted_config([setting.trial.config.rewards for setting in settings])
    if not any(setting.is_evaluated and setting.trial.config.rl.epochs for setting in settings):
        return {}, {}
    path = sweep_path / TERM_SCORES_FILE
    stored = read_versioned_json(path, [1]) if path.exists() else {}
    if "settings" not in stored or (get_preference_weights(reward_config) and "preference" not in stored):
        stored = _compute_scores(
            [setting for setting in settings if setting.is_evaluated], reward_config, corpus
        )
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps({"format": 1, **stored}))
    term_scores = {int(number): terms for number, terms in stored["settings"].items()}
    return term_scores, {int(number): score for number, score in stored.get("preference", {}).items()}


def _compute_scores(
    settings: Sequence[SettingResult], reward_config: RewardConfig, corpus: Corpus
) -> dict[str, dict]:
    from altrans.cluster.train.reward_setup import prepare_reward_config

    setting = max(settings, key=lambda setting: setting.trial.config.rl.epochs)
    run, records = setting.runs[0], restore_held_out_records(corpus, setting.results[0])
    vision = Manifest.from_directory(run.policy).vision
    reward_model = RewardModel(prepare_reward_config(reward_config, corpus, vision, run))
    outputs = {
        setting.trial.setting: [
            pair for results in setting.results for pair in enumerate(results.evaluations[-1].revisions)
        ]
        for setting in settings
    }
    distinct = sorted({pair for pairs in outputs.values() for pair in pairs})
    revisions = [Revision(records[index], text) for index, text in distinct]
    scores = dict(zip(distinct, reward_model.score_revisions(revisions), strict=True))
    terms = dict.fromkeys(term for term, _ in reward_model.config.get_active_judges())
    preferences = [".".join(judge_id) for judge_id in get_preference_weights(reward_model.config)]
    return {
        "settings": {
            number: {term: fmean(scores[pair].terms[term] for pair in pairs) for term in terms}
            for number, pairs in outputs.items()
        },
        "preference": {
            number: fmean(scores[pair].judges[judge] for pair in pairs for judge in preferences)
            for number, pairs in outputs.items()
            if preferences
        },
    }
