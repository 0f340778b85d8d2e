import pytest

from altrans.classroom.report.coherence import score_coherence
from altrans.classroom.report.prose import extract_sentences
from altrans.classroom.report.style import score_style, split_passages
from altrans.text.edits import TextEdit

STORY = [
    "Last summer my family bought an old boat.",
    "The boat had a hole in its side.",
    "So we mended the hole with wood and paint.",
    "Finally, after a month of work, we sailed it across the lake.",
]
BEGINNER = "i like my town , it is very good and it is very big .My freind is very nice and i like he. " * 5
PROFICIENT = """Although the town has been transformed by a decade of investment, many of its residents would
argue that the benefits have been unevenly shared. Rents, which were once modest, have risen sharply, forcing
younger families to look elsewhere. It might therefore be wiser to treat housing as a public service rather than
as a source of profit, however unfashionable such a view may seem."""


def score_paragraphs(*paragraphs):
    return score_coherence(extract_sentences("\n\n".join(map(" ".join, paragraphs))))


@pytest.mark.slow
def test_original_order_is_more_coherent_than_reversed_order():
    assert score_paragraphs(STORY).score > 0.8
    assert score_paragraphs(STORY[::-1]).score < 0.5


@pytest.mark.slow
def test_weakest_link_is_a_topic_change_within_a_paragraph():
    other_topic = ["Maths exams frighten many students.", "Most students revise maths for weeks."]
    assert score_paragraphs(STORY[:3] + other_topic).weakest_link == (STORY[2], other_topic[0])
    assert score_paragraphs(STORY[:3], other_topic).weakest_link[1] != other_topic[0]


@pytest.mark.slow
def test_repeated_sentence_scores_at_chance():
    assert score_paragraphs([STORY[0]] * 5).score == pytest.approx(0.5, abs=1e-4)


def test_short_text_has_no_scores():
    sentences = extract_sentences("My Holiday\n\n" + " ".join(STORY[:3]))
    assert score_coherence(sentences) is None
    assert split_passages(sentences) == []


def test_style_separates_proficiency_levels_and_names_its_features():
    beginner, proficient = (score_style(extract_sentences(text), []) for text in (BEGINNER, PROFICIENT))
    assert beginner.score < 0.3
    assert proficient.score > 0.8
    assert "many wrong spaces around punctuation" in beginner.negative_features
    edits = [TextEdit(start, start + 1, "") for start in range(0, 300, 25)]
    with_errors = score_style(extract_sentences(PROFICIENT), edits)
    assert with_errors.score < proficient.score
    assert with_errors.negative_features[0] == "many errors"
