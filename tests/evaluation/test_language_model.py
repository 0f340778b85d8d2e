import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from altrans.evaluation.language_model import (
    DEFAULT_MODEL,
    LanguageModelCorrector,
    apply_best_edits,
    generate_candidate_edits,
)
from altrans.text.edits import TextEdit, apply_edits


@pytest.fixture(scope="module")
def corrector():
    return LanguageModelCorrector()


def test_candidates_cover_inflections_spellings_and_function_words_but_not_names():
    draft = "He go at a scool with Zorblat."
    revisions = {apply_edits(draft, [edit]) for edit in generate_candidate_edits(draft)}
    changes = [("go", "goes"), (" at ", " to "), (" a ", " the "), (" a ", " "), ("scool", "school")]
    assert {draft.replace(old, new) for old, new in changes} <= revisions
    assert all(revision.endswith(" Zorblat.") for revision in revisions)


def test_edits_below_the_minimum_gain_or_beside_a_better_edit_are_dropped():
    gains = {TextEdit(0, 3, "That"): 5.0, TextEdit(4, 8, "dog"): 6.0, TextEdit(14, 18, "now"): 3.0}
    assert apply_best_edits("The dogs runs here", gains) == "The dog runs here"


@pytest.mark.parametrize(
    ("draft", "expected"),
    [
        ("I am intrested in this job.", "I am interested in this job."),
        ("She has two childs.", "She has two children."),
        ("We went to the beach on Sunday.", "We went to the beach on Sunday."),
        (" 42 😀 ", " 42 😀 "),
    ],
)
@pytest.mark.slow
def test_simple_errors_are_corrected_and_other_text_is_unchanged(corrector, draft, expected):
    assert corrector.correct_text(draft) == expected


@pytest.mark.slow
def test_flops_are_at_least_one_pass_of_the_model(corrector):
    assert corrector.count_flops("He go home.") > 2 * corrector.parameter_count


@pytest.mark.slow
def test_gains_equal_those_of_scoring_whole_sentences(exact_language_models):
    corrector = LanguageModelCorrector()
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_MODEL)
    model = AutoModelForCausalLM.from_pretrained(DEFAULT_MODEL).requires_grad_(False)

    def compute_log_prob(text):
        ids = tokenizer(tokenizer.bos_token + text, return_tensors="pt").input_ids
        return -float(model(ids, labels=ids).loss) * (ids.shape[1] - 1)

    # The tokens of "playgrounds" are those of the draft, and one more.
    for draft in ("Eat a aple now.", "Go to a playground"):
        gains, draft_log_prob = corrector.compute_gains(draft), compute_log_prob(draft)
        expected = {edit: compute_log_prob(apply_edits(draft, [edit])) - draft_log_prob for edit in gains}
        assert len(gains) >= 8
        assert gains == pytest.approx(expected, abs=1e-3)
