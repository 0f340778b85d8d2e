import pytest

from altrans.data.records import Record
from altrans.evaluation.validation_metrics import count_edit_matches, tune_threshold

RECORD = Record("He go to big school.", ("He goes to a big school.", "He went to big school."))


@pytest.mark.parametrize(
    ("revision", "counts"),
    [
        ("He goes to a big school.", (2, 0, 0)),
        ("He went to big school!", (1, 1, 0)),
        ("He goes to big school.", (1, 0, 1)),
        (RECORD.draft, (0, 0, 1)),
    ],
)
def test_edits_are_counted_against_the_best_matching_annotator(revision, counts):
    assert count_edit_matches(RECORD, revision) == counts


def test_tuned_threshold_separates_the_correct_edit_from_the_incorrect_one():
    def correct_drafts(threshold):
        return [RECORD.draft if threshold > 0.7 else "He went to big school" + (".", "!")[threshold < 0.4]]

    result = tune_threshold([RECORD], correct_drafts)
    assert result.threshold == 0.55
    assert result.metrics["f_half"] == 100
