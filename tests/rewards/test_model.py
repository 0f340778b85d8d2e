import pytest
from tiny_models import REFERENCE_ONLY_REWARDS

from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.rewards.config import RewardConfig
from altrans.rewards.judge import Revision
from altrans.rewards.model import RewardModel

RECORD = Record(
    "He go to to bed.", ("He goes to bed.",), before="It is late.", fields={"scale": 2}, origin="a.csv:7"
)


def create_model(judge, weight=1):
    return RewardModel(
        RewardConfig({**REFERENCE_ONLY_REWARDS, "style": {"weight": weight, "judges": {"custom": judge}}})
    )


def test_custom_term_receives_records_and_is_weighted():
    model = create_model(
        {"class": "tiny_models.BrevityJudge", "weight": 0.5, "options": {"scale": 1}}, weight=3
    )
    shorter, same = model.score_revisions([Revision(RECORD, "He go to bed."), Revision(RECORD, RECORD.draft)])
    assert shorter.terms == {"grammar": 1, "coherence": 0, "visual": 0, "style": 3 * 0.5 * 2 * 3}
    assert shorter.total == 10
    assert same.total == 0
    [[received]] = model._judges["style", "custom"].calls
    assert received == Revision(RECORD, "He go to bed.")
    assert {entry.name: entry.license for entry in model.provenance} == {
        "reference": "commercial",
        "custom": "unknown",
    }


def test_zero_weight_judge_is_not_loaded():
    [score] = create_model({"class": "no.such.Judge", "weight": 0}).score_revisions(
        [Revision(RECORD, "He goes to bed.")]
    )
    assert score.judges == {"grammar.reference": 2}


@pytest.mark.parametrize(
    ("judge", "cause"),
    [
        ({"class": "no.such.Judge"}, "cannot start the judge style.custom .*No module named 'no'"),
        ({"class": "tiny_models.BrevityJudge", "options": {"scael": 1}}, "scael"),
        ({"class": "tiny_models.FailingJudge"}, "style.custom failed: ConnectionError"),
        ({"class": "tiny_models.FailingJudge", "options": {"scores": [1, 2]}}, "2 scores for 1 revisions"),
        (
            {"class": "tiny_models.FailingJudge", "options": {"scores": [float("nan")]}},
            r"not finite, for a\.csv:7",
        ),
    ],
)
def test_judge_failure_raises(judge, cause):
    with pytest.raises(AltransError, match=cause):
        create_model(judge).score_revisions([Revision(RECORD, "He goes.")])
