"""Inputs that other checkers mishandle, run through the shipped policy."""

import pytest

import altrans

pytestmark = pytest.mark.slow

UNCHANGED_CASES = {
    "url": "Our timetable is at http://club.example.net:8080/week/2?day=mon and anyone can read it.",
    "file_extension": "Save the drawing as a .png file on your computer.",
    "inline_code": 'The line `echo "she have"` prints two words.',
    "number": "The bottle holds 1.750 l when it is full.",
    "unit_abbreviation": "We carried a 20 lb. bag up the stairs.",
    "dialect_british": "My neighbour travelled to the harbour in a grey lorry.",
    "unusual_name": "Orlaith and Tavrin live in the house next to ours.",
    "compound_words": "Upstream and downstream boats pass under this bridge.",
    "article_before_capitals": "Leaving the door open was a BIG mistake.",
    "plural_possessive": "The teachers' room is next to the students' library.",
    "wrapped_line": "\tMy uncle keeps a few\r\n\tsheep behind his house.\r\n",
    "particle_then_preposition": "Please pass this message on to your parents.",
}
CORRECTED_CASES = {
    "offset_after_emoji": "I bought apples 🍎 and pears 🍐, and they [was|were] very sweet.",
    "offset_after_handle": "Write to @chessclub@example.net for the [adress|address].",
    "insert_before_full_stop": "That is the bus that we are waiting[| for].",
    "error_after_token_50": (
        "On Saturday morning, my sister and I cleaned the kitchen, took the old newspapers out to the shed, "
        "washed the car in front of the house, helped our neighbour to carry her shopping up the stairs, "
        "had a quick lunch in the garden with our parents, rode into town on our bicycles, and then borrowed "
        "four [book|books] from the library."
    ),
    "agreement_at_distance": "The house that my cousins bought [are|is] very old.",
    "verb_after_did": "We didn't [saw|see] the film.",
    "bad_fix_being_been": "They have [being|been] working since the morning.",
    "since_for": "I have lived here [since|for] three years.",
    "two_valid_corrections": "He [go|went] home.",
    "missing_apostrophe": "My brother [doesnt|doesn't] like fish.",
}


@pytest.fixture(scope="module")
def checker():
    return altrans.load()


@pytest.mark.parametrize("case", UNCHANGED_CASES)
def test_correct_text_is_unchanged(checker, case):
    assert checker.correct([UNCHANGED_CASES[case]])[0].text == UNCHANGED_CASES[case]


MISSED_CASES = {"bad_fix_being_been"}
XFAIL = pytest.mark.xfail(reason="the shipped policy's confidence is below its threshold", strict=True)


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=XFAIL if case in MISSED_CASES else ()) for case in CORRECTED_CASES]
)
def test_single_error_is_corrected(checker, case):
    before, old, new, after = CORRECTED_CASES[case].replace("[", "|").replace("]", "|").split("|")
    [result] = checker.correct([before + old + after])
    assert result.text == before + new + after
    assert [(edit.start, edit.end) for edit in result.edits] == [(len(before), len(before + old))]


@pytest.mark.parametrize(
    "text",
    [
        "The door no was locked.",
        "My wife no is pregnant and I no am worried.",
        "The view is ahistorical.",
        "The pledgee keeps the ring.",
        "The column is nullable.",
        "Ze hurt hirself at work.",
        "The phrase 'they was happy' is wrong.",
        'His note said "she have left" (sic).',
    ],
)
def test_meaning_is_preserved(checker, text):
    assert checker.correct([text])[0].text == text


def test_dependent_edits_are_one_edit(checker):
    [result] = checker.correct(["I enjoy to swim in the sea."])
    assert [edit.replacement for edit in result.edits] == ["swimming"]
