"""Each case is a sentence with two edits written as [old>new]."""

import re

import pytest
from checker.fake_checker import FakeChecker

from altrans.checker.edit_groups import group_dependent_edits
from altrans.text.edits import TextEdit


def count_groups(annotated):
    before, old, new, gap, next_old, next_new, after = re.split(r"[\[>\]]", annotated)
    start = len(before + old + gap)
    edits = [TextEdit(len(before), len(before + old), new), TextEdit(start, start + len(next_old), next_new)]
    return len(group_dependent_edits(before + old + gap + next_old + after, edits))


@pytest.mark.parametrize(
    "annotated",
    [
        "I regret [to >][have>having] said it.",
        "I want[> to] [going>go] home.",
        "I came [for>to] [buying>buy] bread.",
        "He [is >]always [live>lives] here.",
        "Where[> does] he [lives>live]?",
        "She [is>has][> been] ill since May.",
        "I read [this>these] old [book>books].",
        "It is[> a] big [problems>problem].",
        "The [student>students] [is>are] here.",
        "[It>They] [works>work] well.",
        "It is [an>a] [old>new] car.",
        "It is [more >][easy>easier] now.",
        "I [always >]am[> always] late.",
        "I like[> it] very much[ it>].",
        "We left [to >][day>today].",
        "It rained[,>.] [we>We] left.",
    ],
)
def test_dependent_edits_form_one_group(annotated):
    assert count_groups(annotated) == 1


@pytest.mark.parametrize(
    "annotated",
    [
        "He [have>has] [went>gone] home.",
        "We [was>were] glad that it [were>was] warm.",
        "He [go>goes] to [teh>the] shop.",
        "It [is>was] [realy>really] cold.",
        "I am keen [in>on] [read>reading].",
        "However[>,] [it>they] left.",
        "I like [the >]music and play[> the] piano.",
        "I bought [a>the] car and two [book>books].",
    ],
)
def test_independent_edits_stay_separate(annotated):
    assert count_groups(annotated) == 2


def test_checker_returns_a_group_as_one_edit():
    [result] = FakeChecker({"to": "", "have": "having"}).correct(["I regret to have said it."])
    assert [(edit.replacement, edit.kind) for edit in result.edits] == [("having", "verb_form")]


def test_group_is_dropped_if_one_member_is_protected():
    checker = FakeChecker({"to": "", "have": "having"})
    assert checker.correct(["I regret to have said it."], words=["to"])[0].edits == []
