"""A task with a known optimal policy: delete each "very", which is rewarded, and keep every other word."""

import os
import time
from itertools import product
from pathlib import Path

from tiny_models import correct_texts

from altrans.data.records import Record
from altrans.text.alignment import split_word_texts

REWARDS = {
    **{term: {"weight": 0} for term in ("grammar", "coherence", "visual")},
    "plainness": {"judges": {"very": {"class": "toy_task.DeletionJudge", "preference": False}}},
}

RL_SETTINGS = {"least_probability": 0, "candidates": 4, "kl_weight": 0.02, "learning_rate": 2e-3}

RECORDS = [
    Record(f"{subject} {verb} {intensifier}{adjective}.")
    for subject, verb, intensifier, adjective in product(
        ["He", "She", "It", "The dog", "My friend"],
        ["is", "was"],
        ["very ", "very very "],
        ["good", "small", "happy", "old"],
    )
]
TRAIN_RECORDS = [record for index, record in enumerate(RECORDS) if index % 5]
VALIDATION_RECORDS = RECORDS[::5]


class DeletionJudge:
    """Rewards each deleted "very", unless another word replaced it."""

    def __call__(self, revisions):
        pairs = [(split_word_texts(r.draft.lower()), split_word_texts(r.text.lower())) for r in revisions]
        return [3.0 * min(old.count("very") - new.count("very"), len(old) - len(new)) for old, new in pairs]


class CrashingJudge:
    """Exits its process on a draft that contains "crash", but hangs the second time. Its first start is slow."""

    def __init__(self, directory, start_seconds):
        self._log_path = Path(directory) / "failures"
        if not self._log_path.exists():
            self._log_path.touch()
            time.sleep(start_seconds)

    def __call__(self, revisions):
        if any("crash" in revision.draft for revision in revisions):
            self._log_path.write_text(failures := self._log_path.read_text() + "!")
            if len(failures) == 2:
                time.sleep(3600)
            os._exit(1)
        return [0.0] * len(revisions)


def create_actor(policy, config, max_steps=3, reference=None):
    from altrans.agents.rl.actor import Actor
    from altrans.envs.config import EpisodeConfig
    from altrans.envs.transition import TransitionModel
    from altrans.rewards.config import RewardConfig
    from altrans.rewards.model import RewardModel

    rewards, episode = RewardModel(RewardConfig(REWARDS)), EpisodeConfig(max_steps=max_steps)
    editor = TransitionModel(policy.featurizer, policy.manifest.vocabulary, rewards, config=episode)
    return Actor(policy, reference or policy.get_weights(), editor, config)


def compute_accuracy(policy):
    drafts = [record.draft for record in VALIDATION_RECORDS]
    pairs = zip(drafts, correct_texts(policy, drafts), strict=True)
    return sum(draft.replace("very ", "") == revision for draft, revision in pairs) / len(drafts)
