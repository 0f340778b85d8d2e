from itertools import product

import pytest
import torch
from tiny_models import VOCABULARY, correct_texts, create_policy

from altrans.agents.policy import Policy
from altrans.agents.rl.actor import Actor
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.global_weights import GlobalWeights
from altrans.agents.rl.objective import ScoredActions, compute_target_log_probs
from altrans.data.records import Record
from altrans.envs.config import EpisodeConfig
from altrans.envs.transition import TransitionModel
from altrans.rewards.config import RewardConfig
from altrans.rewards.model import RewardModel
from altrans.text.actions import Phrase
from altrans.text.edits import TextEdit

DRAFTS = [
    f"{subject} {verb} the kids." for subject, verb in product(["We", "They", "I"], ["see", "like", "help"])
]
PHRASES = [Phrase(False, word) for word in ["children", *(f"word{'s' * n}" for n in range(60))]]


class SubstitutionJudge:
    def __call__(self, revisions):
        return [2.0 * (r.text == r.draft.replace("kids", "children")) for r in revisions]


class ProposingJudge(SubstitutionJudge):
    def propose_edits(self, text):
        return [TextEdit(start, start + 4, "children")] if (start := text.find("kids")) >= 0 else []


class DenseJudge:
    def __call__(self, revisions):
        return [1.0] * len(revisions)


class CommaJudge:
    """Rewards a comma on either side of "the", but nothing more for both."""

    def __call__(self, revisions):
        return [2.0 * (", the " in r.text or " the, " in r.text) for r in revisions]


@pytest.fixture
def policy(trained_policy, encoder):
    policy = create_policy(encoder, VOCABULARY.add_phrases(PHRASES))
    policy.inherit_weights(Policy.from_directory(trained_policy).get_weights())
    return policy


def create_actor(policy, judge_class, preference=None, **overrides):
    judge = {"class": f"{__name__}:{judge_class.__name__}", "preference": preference}
    terms = {term: {"weight": 0} for term in ("grammar", "coherence", "visual")} | {
        "style": {"judges": {"own": judge}}
    }
    rewards, episode = RewardModel(RewardConfig(terms)), EpisodeConfig(max_steps=1)
    transition = TransitionModel(policy.featurizer, policy.manifest.vocabulary, rewards, config=episode)
    return Actor(policy, policy.get_weights(), transition, RLConfig(**overrides))


def collect_preferred_rewards(actor, rollout_count):
    """Return the rewards of the last rollout's preferred edits, for each sentence."""
    for seed in range(rollout_count):
        lesson = actor.rollout([Record(draft) for draft in DRAFTS], seed).lesson
    return [step.scored_actions[step.scored_actions[:, 4] == 1, 3].tolist() for step in lesson.transitions]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "is_learned"), [({}, True), ({"exploration": 0}, False), ({"shuffle_rewards": True}, False)]
)
def test_an_improbable_edit_is_learned_from_a_judge_that_only_scores(policy, overrides, is_learned):
    assert not any("children" in text for text in correct_texts(policy, DRAFTS))
    actor = create_actor(policy, SubstitutionJudge, **overrides)
    weights = GlobalWeights(list(policy.network.trainable().values()), RLConfig())
    for seed in range(120):
        weights.update([actor.rollout([Record(draft) for draft in DRAFTS], seed).lesson], 3e-3)
    assert ["children" in text for text in correct_texts(policy, DRAFTS)] == [is_learned] * len(DRAFTS)


def test_a_proposed_edit_is_judged_in_the_first_batch(policy):
    actor = create_actor(policy, ProposingJudge, feed="trajectories")
    assert collect_preferred_rewards(actor, 1) == [[pytest.approx(1.9)]] * len(DRAFTS)


@pytest.mark.parametrize(("judge_class", "preference"), [(DenseJudge, None), (ProposingJudge, False)])
def test_a_quality_score_does_not_override_the_prior(policy, judge_class, preference):
    actor = create_actor(policy, judge_class, preference, feed="trajectories")
    assert collect_preferred_rewards(actor, 5) == [[]] * len(DRAFTS)


def test_two_edits_for_the_same_reward_are_not_both_rewarded(policy):
    for rewards in collect_preferred_rewards(create_actor(policy, CommaJudge, feed="trajectories"), 30):
        assert sorted(rewards) == pytest.approx([-0.1, 1.9])


def test_a_preferred_edit_starts_from_even_odds_and_other_edits_from_the_prior():
    prior = torch.tensor([[0.75, 0.25, 1e-9]]).log()
    slots, actions, is_preferred = torch.tensor([0, 0]), torch.tensor([1, 2]), torch.tensor([False, True])
    scored = ScoredActions(slots, actions, torch.ones(2), torch.tensor([5.0, 2.0]).log(), is_preferred)
    [targets] = compute_target_log_probs(prior, scored, beta=1).exp()
    assert targets.tolist() == pytest.approx([0.75 / 10, 0.25 * 5 / 10, 2**3 / 10])


def test_only_minutes_lifts_the_epoch_limit_and_only_kl_weight_fixes_the_coefficient():
    assert RLConfig(minutes=5).epochs > 1000
    assert RLConfig(minutes=5, epochs=2).epochs == 2
    assert RLConfig(kl_weight=0.3).kl_target is None
    assert RLConfig(kl_weight=0.3, kl_target=0.1).kl_target == 0.1
