import pytest

from altrans.agents.policy import Policy
from altrans.agents.reward_fitting.edit_candidates import propose_edits
from altrans.data.records import Record

pytestmark = pytest.mark.slow


def test_proposal_is_correct_only_if_an_annotator_made_the_same_change(trained_policy):
    records = [
        Record("He go home.", corrections) for corrections in [("He goes home.",), ("He went home.",), ()]
    ]
    proposals = propose_edits(Policy.from_directory(trained_policy), records, min_probability=0.5)
    assert [(p.text, p.change.new, p.is_correct) for p in proposals] == [
        ("He goes home.", ("goes",), label) for label in (True, False, None)
    ]
