import pytest

from altrans.data.sources import Source
from altrans.evaluation.benchmark import read_benchmark
from altrans.evaluation.detection import compute_detection_metrics, compute_word_scores
from altrans.evaluation.gleu import compute_gleu


def test_gleu_matches_hand_arithmetic():
    draft, rewrite = tuple("abcdefx"), tuple("abcdefy")
    # At each order, one n-gram is kept from the draft: it is no match, and is also penalized.
    assert compute_gleu([draft], [draft], [[rewrite]]) == pytest.approx(
        (5 / 7 * 4 / 6 * 3 / 5 * 2 / 4) ** 0.25
    )
    assert compute_gleu([draft], [rewrite], [[rewrite]]) == 1
    assert compute_gleu([draft], [()], [[rewrite]]) == 0


@pytest.mark.slow
def test_gleu_of_jfleg_sources_matches_the_published_score(public_data):
    sentences = read_benchmark(Source(path=public_data / "jfleg"))
    drafts = [sentence.draft.tokens for sentence in sentences]
    assert compute_gleu(drafts, drafts, [s.rewrites for s in sentences]) == pytest.approx(0.3821, abs=5e-5)


def test_missing_word_is_assigned_to_the_preceding_word():
    assert compute_word_scores("She has cat.", [(7, 7, 0.5), (0, 0, 0.2)]) == [0.2, 0.5, 0, 0]
    assert compute_word_scores("She has cat.", [(4, 11, 0.5), (8, 11, 0.9)]) == [0, 0.5, 0.9, 0]


def test_detection_matches_hand_arithmetic():
    scores = compute_detection_metrics([1, 1, 1, 0, 0], [1, 0, 0, 1, 0], [0.9, 0.4, 0.3, 0.6, 0.1])
    assert scores == pytest.approx(
        {"accuracy": 0.4, "precision": 0.5, "recall": 1 / 3, "f1": 0.4, "auc": 4 / 6}
    )
    assert compute_detection_metrics([0, 0], [0, 1], [0, 1])["auc"] is None
