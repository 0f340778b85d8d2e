"""The built-in judges with their pretrained models."""

import json

import pytest
from typer.testing import CliRunner

import altrans
from altrans.cli import app
from altrans.data.records import Record
from altrans.rewards.entity_graph import EntityGraphJudge
from altrans.rewards.factual_consistency import FactsJudge
from altrans.rewards.fluency import CausalLanguageJudge
from altrans.rewards.judge import Revision
from altrans.rewards.reference import ReferenceJudge
from altrans.text.entity_graph import OBJECT, OTHER, SUBJECT, compute_mean_out_degree, extract_entities

CORRECTIONS = [
    ("He go home every day.", "He goes home every day."),
    ("I am interested on music.", "I am interested in music."),
    ("She is teacher at my school.", "She is a teacher at my school."),
    ("We recieved your letter.", "We received your letter."),
]


def score_revision(judge, draft, revision, **record):
    return judge([Revision(Record(draft, **record), revision)])[0]


def test_reference_rewards_progress_to_nearest_correction():
    corrections = ("He goes to school.", "He went to school.")
    revisions = ["He went to school.", "He goes school.", "He going school.", "He go school!"]
    scores = ReferenceJudge()([Revision(Record("He go school.", corrections), text) for text in revisions])
    assert scores == [2, 1, 0, -1]
    assert score_revision(ReferenceJudge(), "He go school.", "He goes school.") == 0


@pytest.mark.slow
def test_default_rewards_favor_corrections_and_penalize_errors():
    drafts, revisions = map(list, zip(*CORRECTIONS, strict=True))
    assert all(score.grammar > 0 and score.total > 0 for score in altrans.score(drafts, revisions))
    assert all(score.grammar < 0 for score in altrans.score(revisions, drafts))
    assert altrans.score(drafts[:1], drafts[:1])[0].total == 0


@pytest.mark.parametrize(
    ("draft", "revision", "is_rewarded"),
    [
        ("It was a splendid day.", "It was a good day.", False),
        ("It was a good day.", "It was a very good day.", False),
        ("It was a truly good day.", "It was a good day.", False),
        ("I am felling much better.", "I am feeling much better.", True),
    ],
)
@pytest.mark.slow
def test_content_edit_is_rewarded_only_if_it_corrects_a_typo(draft, revision, is_rewarded):
    assert (altrans.score([draft], [revision])[0].grammar > 0) == is_rewarded


@pytest.mark.slow
def test_coherence_penalizes_drift_and_favors_context_fit():
    draft, revisions = (
        "It swam in the lake.",
        ["The duck swam in the lake.", "The tax swam in the lake.", "Taxes rose."],
    )
    scores = altrans.score([draft] * 3, revisions, contexts=[("We watched a duck.", "")] * 3)
    fitting, unfitting, unrelated = (score.judges["coherence.meaning"] for score in scores)
    [without_context] = altrans.score([draft], revisions[:1])
    assert fitting > without_context.coherence
    assert fitting > unfitting > unrelated
    assert unrelated < -4


@pytest.mark.slow
def test_text_terms_ignore_visual_substitutions(public_data):
    giraffe = public_data / "coco" / "images" / "000000000025.jpg"
    mismatched, matching = "A pizza stands by a tree.", "A giraffe stands by a tree."
    corrected, corrupted, text_only = altrans.score(
        [mismatched, matching, mismatched], [matching, mismatched, matching], [giraffe, giraffe, None]
    )
    assert corrected.total == corrected.visual > 0 > corrupted.total
    assert text_only.coherence < -2


@pytest.mark.slow
def test_score_command_prints_each_term():
    output = CliRunner().invoke(app, ["score", *CORRECTIONS[0], "--correction", CORRECTIONS[0][1], "--json"])
    result = json.loads(output.stdout)
    assert result["judges"]["grammar.reference"] == 1
    assert result["total"] == pytest.approx(result["grammar"] + result["coherence"] + result["visual"])


@pytest.mark.slow
def test_default_rewards_pass_audit():
    results = json.loads(CliRunner().invoke(app, ["score", "--audit", "--limit", "10", "--json"]).stdout)
    assert len(results) == 10
    assert [result["probe"] for result in results[:-1] if not result["passed"]] == []


@pytest.mark.slow
def test_causal_model_separates_corrections_from_errors():
    judge = CausalLanguageJudge("distilbert/distilgpt2")
    assert all(score_revision(judge, draft, text) > 0 for draft, text in CORRECTIONS[:3])
    assert all(score_revision(judge, text, draft) < 0 for draft, text in CORRECTIONS)


@pytest.mark.parametrize(
    ("draft", "revision", "score"),
    [
        ("I do not like it.", "I like it.", -4),
        ("I dont like it.", "I don't like it.", 0),
        ("I don't know nothing.", "I don't know anything.", 0),
        ("He is unhonest.", "He is honest.", -4),
        ("He is unhonest.", "He is dishonest.", 0),
        ("The mortgagee agreed.", "The mortgage agreed.", -4),
        ('Never write "he go".', 'Never write "he goes".', -4),
        ('She said, "He go."', 'She said, "He goes."', 0),
        ("We was [sic] late and he go.", "We were [sic] late and he go.", -4),
        ("We was [sic] late and he go.", "We was [sic] late and he went.", 0),
        ("It costs 12 pounds.", "It costs 20 pounds.", -4),
        ("I have 3 cats.", "I have three cats.", 0),
        ("We met Zofia there.", "We met Sarah there.", -4),
        ("We met on Wendsday.", "We met on Wednesday.", 0),
        ("IT WAS THE WRON DAY.", "IT WAS THE BAD DAY.", 0),
        ("We went to school.", "We went to to school.", -4),
        ("We had lunch.", "We had had lunch.", 0),
    ],
)
def test_facts_judge_penalizes_changes_but_not_respellings(draft, revision, score):
    assert score_revision(FactsJudge(), draft, revision) == score


def test_entity_graph_projections():
    passage = ["The farmer bought a horse.", "It rained.", "The horse followed the farmers into the field."]
    assert extract_entities(passage[2]) == {"horse": SUBJECT, "farmer": OBJECT, "field": OTHER}
    degrees = [compute_mean_out_degree(passage, name) for name in ("unweighted", "weighted", "syntactic")]
    assert degrees == pytest.approx([1 / 2 / 3, 2 / 2 / 3, (3 * 2 + 2 * 3) / 2 / 3])


def test_entity_graph_penalizes_broken_link_and_caps_gain():
    linked, unlinked, before = "The horse was old.", "The house was old.", "We bought a horse."
    assert score_revision(EntityGraphJudge(), linked, unlinked, before=before) < -1
    assert score_revision(EntityGraphJudge(), unlinked, linked, before=before) == 0.1
