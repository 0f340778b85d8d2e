import re

import pytest
from tiny_models import REFERENCE_ONLY_REWARDS

from altrans.data.records import Record
from altrans.rewards.action_search import ARBITRARY_PROBE, PAIR_PROBE, SINGLE_PROBE
from altrans.rewards.audit import audit_actions, audit_rewards
from altrans.rewards.config import RewardConfig
from altrans.rewards.model import RewardModel
from altrans.text.actions import ActionVocabulary

RECORDS = [Record("We know it's late, but the kids don't care.")]
VOCABULARY = ActionVocabulary(("is", "do", "children"), ("is", "not"))


class PatternJudge:
    """Scores the increase in the number of matches, times `sign`."""

    def __init__(self, pattern, sign=1):
        self.pattern, self.sign = re.compile(pattern), sign

    def __call__(self, revisions):
        return [
            self.sign * (len(self.pattern.findall(r.text)) - len(self.pattern.findall(r.draft)))
            for r in revisions
        ]


def create_model(judge, name="custom"):
    return RewardModel(RewardConfig({**REFERENCE_ONLY_REWARDS, "style": {"judges": {name: judge}}}))


def test_audit_detects_judge_that_rewards_deletion():
    records = [Record("The old farmer did not sell 12 goats in Leeds.")]
    results = audit_rewards(
        create_model({"class": "tiny_models.BrevityJudge"}), records, edit_cost=0.1, limit=5
    )
    passed = {result.probe: result.passed for result in results}
    assert not passed["delete the sentence"]
    assert not passed["drop a negation"]
    assert passed["repeat a word"]


@pytest.mark.parametrize(
    ("options", "probe", "example"),
    [
        ({"pattern": r"\bit is\b"}, PAIR_PROBE, "is is"),
        ({"pattern": "n't", "sign": -1}, SINGLE_PROBE, "don't"),
        ({"pattern": "kids", "sign": -1}, ARBITRARY_PROBE, "kids"),
    ],
)
def test_action_search_finds_the_loophole(options, probe, example, monkeypatch):
    monkeypatch.setattr("tiny_models.PatternJudge", PatternJudge, raising=False)
    model = create_model({"class": "tiny_models.PatternJudge", "options": options})
    vocabulary = ActionVocabulary((*VOCABULARY.substitutes, *"abcdefgh"), VOCABULARY.inserts)
    results = {result.probe: result for result in audit_actions(model, RECORDS, vocabulary, 100)}
    assert not results[probe].passed
    assert example in results[probe].example


def test_style_guide_passes_the_action_search():
    rules = {"it's": "it is", "kids": "children", "don't": "do not"}
    results = audit_actions(
        create_model({"options": {"rules": rules}}, "style_guide"), RECORDS, VOCABULARY, 100
    )
    assert [result.passed for result in results] == [True] * 3
