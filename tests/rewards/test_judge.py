import pytest

from altrans.data.records import Record
from altrans.rewards.judge import Revision, instantiate_judge

REVISIONS = [Revision(Record("abc"), "a"), Revision(Record("a"), "ab")]


def score_pair(draft, revision, scale=1):
    return scale * (len(draft) - len(revision))


def score_batch(revisions, *, scale):
    return [score_pair(revision.draft, revision.text, scale) for revision in revisions]


def create_judge(scale):
    return lambda revisions: score_batch(revisions, scale=scale)


@pytest.mark.parametrize("function", [score_pair, score_batch, create_judge])
def test_function_works_as_a_judge(function):
    assert instantiate_judge(function, {"scale": 2})(REVISIONS) == [4, -2]


def test_invalid_signature_or_option_raises():
    with pytest.raises(TypeError, match="scael"):
        instantiate_judge(score_pair, {"scael": 2})
    with pytest.raises(TypeError, match=r"got \(a, b, c\)"):
        instantiate_judge(lambda a, b, c: a + b + c, {})
