from itertools import combinations

import pytest
from checker.fake_checker import FakeChecker

from altrans.text.edits import apply_edits
from altrans.text.meaning import count_meaning_violations


@pytest.mark.parametrize(
    ("text", "rules", "expected"),
    [
        ("So teh soup no is hot.", {"no": "", "teh": "the"}, "So the soup no is hot."),
        ("The soup no is hot.", {"no": "", "is": "+not"}, "The soup is not hot."),
        ("The soup no is hot.", {"no": "no is → is not"}, "The soup is not hot."),
        ("The soup no is hot.", {"no": "now", "now": ""}, "The soup no is hot."),
        ("He is unhonest.", {"unhonest": "dishonest", "dishonest": "honest"}, "He is unhonest."),
        ("He is unhonest.", {"unhonest": "honest|dishonest"}, "He is dishonest."),
        ("I do not know nothing.", {"not": "", "nothing": "anything"}, "I do know nothing."),
        ("We no ran, but we hid.", {"no": "", "we": "+never"}, "We no ran, but we hid."),
        ("We saw teh hte cat.", {"teh": "the", "hte": "the"}, "We saw the hte cat."),
        ("He don´t go.", {"don": "doesn't", "t": ""}, "He don´t go."),
        ('Never write "teh" in teh exam.', {"teh": "the"}, 'Never write "teh" in the exam.'),
        ('He said "we ran. It was teh end" [sic].', {"teh": "the", "end": "+."}, None),
    ],
)
def test_every_subset_of_the_edits_preserves_meaning(text, rules, expected):
    [result] = FakeChecker(rules).correct([text])
    assert result.text == (expected or text)
    for size in range(1, len(result.edits) + 1):
        for subset in combinations(result.edits, size):
            assert count_meaning_violations(text, apply_edits(text, subset)) == 0


def test_alternatives_preserve_meaning():
    [result] = FakeChecker({"unhonest": "dishonest|honest"}).correct(["He is unhonest."])
    assert [edit.alternatives for edit in result.edits] == [()]
