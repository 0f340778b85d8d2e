import pandas as pd
import pytest
from checker.fake_checker import FakeChecker

import altrans
from altrans.checker.checker import MAX_CHARACTERS
from altrans.errors import AltransError


def correct_text(text, rules, **options):
    return FakeChecker(rules).correct([text], **options)[0].text


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        ("Open https://example.org/help then wait.", {"https://example.org/help": "+,"}),
        ("Write to ann@example.org, or ring.", {",": "."}),
        ("Look at teh.io for it.", {"teh": "the"}),
        ("It is in src/teh/main.rs now.", {"teh": "the"}),
        ("It is in docs\\teh now.", {"teh": "the"}),
        ("Run it with --teh now.", {"teh": "the"}),
        ("Type <code>teh. Then teh</code> here.", {"teh": "the"}),
        ("Look:\n```\nteh = 1\n\nteh\n```\n", {"teh": "the"}),
        ("We know that $$ a i $$ holds.", {"i": "I"}),
        ("We know that i = j + 1 holds.", {"i": "I"}),
        ("Dear {teh}, welcome.", {"teh": "the"}),
        ("It is **so** good.", {"*": ""}),
        ("I think it´s good.", {"´": ""}),
        ("It costs $5 today.", {"$": ""}),
        ("It takes 3-4 days.", {"-": ""}),
        ("It is -5 outside.", {"-": ""}),
        ("We dug a 3 ft. hole there.", {"hole": "!capitalise"}),
        ("It weighs 4 lb. in all", {".": ""}),
        ("We met Tavrin at school.", {"Tavrin": "tavern"}),
        ("Tavrin came to school.", {"Tavrin": "!lower"}),
        ("Marek came to school.", {"Marek": "market"}),
        ("We met Rose at school.", {"Rose": ""}),
        ("We met Mr Brown at school.", {"Brown": "!lower"}),
        ("We met O'Neill at school.", {"O'Neill": "only"}),
        ("It was a HUGE cake.", {"HUGE": "!lower"}),
        ("She said je ne comprends pas and left.", {"comprends": "comprehends"}),
        ("Mi hermano tiene una bicicleta nueva.", {"bicicleta": "bicycle", "Mi": "my"}),
        ("Das Wetter ist heute sehr warm.", {"ist": "is", "warm": "+,"}),
        ("The word привет means hello.", {"привет": ""}),
        ("I like the colour.", {"colour": "color"}),
        ("I like the color.", {"color": "colour"}),
        ("I like the colour.", {"colour": "colors"}),
        ("They organise it.", {"organise": "organize"}),
        ("We came to the end of a long and hard and\nvery\nhappy day.", {"very": ""}),
        ("It is a beauti-\r\nful day.", {"beauti": "beauty", "-": "", "ful": "full"}),
        ("It is a beauti\u00adful day.", {"beauti": "beauty", "ful": "full"}),
        ("Look:\n~~~\nteh\n\nteh\n~~~\n", {"teh": "the"}),
        ("We walk there every\nday.", {"every": "!join"}),
        ("My Summer Holiday\nWe went away.", {"Holiday": "+.", "Summer": "!lower"}),
        ("A trip to the sea\n\nWe went away.", {"sea": "+."}),
        ("Bring:\n- you need a coat\n2. some boots\n", {"coat": "+.", "boots": "+.", "some": "!capitalise"}),
    ],
)
def test_protected_text_is_unchanged(text, rules):
    checker = FakeChecker(rules)
    [unfiltered] = checker.decoder.correct_texts([text], [None], threshold=0.5, passes=1)
    assert unfiltered.text != text
    assert checker.correct([text])[0].text == text


@pytest.mark.parametrize(
    ("text", "rules", "expected"),
    [
        ("Come on Wendsday.", {"Wendsday": "wednesday"}, "Come on Wednesday."),
        ("I learn english.", {"english": "!capitalise"}, "I learn English."),
        ("I learn Inglish.", {"Inglish": "english"}, "I learn English."),
        ("Becouse it rains.", {"Becouse": "because"}, "Because it rains."),
        ("I like Football a lot.", {"Football": "!lower"}, "I like football a lot."),
        ("It is Annas bag.", {"Annas": "!apostrophe"}, "It is Anna's bag."),
        ("In 2010 we left.", {"2010": "+,"}, "In 2010, we left."),
        ("I like all colour.", {"colour": "!plural"}, "I like all colours."),
        ("I realy beleive it.", {"realy": "really", "beleive": "believe"}, "I really believe it."),
        ("We left.\n\n~~~~\n\nIt was teh end.", {"teh": "the"}, "We left.\n\n~~~~\n\nIt was the end."),
        ("We like the sea", {"sea": "+."}, "We like the sea."),
        ("See www.example.org for teh rest.", {"teh": "the"}, "See www.example.org for the rest."),
        (
            "It is very\r\n  good 🙂 to\tteh end.\r\n",
            {"very": "", "teh": "the"},
            "It is\r\n  good 🙂 to\tthe end.\r\n",
        ),
    ],
)
def test_ordinary_errors_are_corrected(text, rules, expected):
    assert correct_text(text, rules) == expected


def test_user_dictionary_is_case_insensitive():
    rules = {"teh": "the", "Teh": "the", "go": "goes", "tarik": "+,"}
    text = "Teh tarik go well. I go for teh tarik, not teh tea."
    assert correct_text(text, rules, words=["teh tarik", "GO"]) == (
        "Teh tarik, go well. I go for teh tarik, not the tea."
    )


def test_alternatives_are_filtered():
    [result] = FakeChecker({"colour": "shade|color", "tone": "shade|tint"}).correct(["A colour, a tone."])
    assert [edit.alternatives for edit in result.edits] == [(), ("tint",)]


def test_unstable_edit_is_dropped():
    rules = {"in": "on", "on": "in", "teh": "the"}
    once = correct_text("We sat in the bus by teh door.", rules)
    assert once == correct_text(once, rules) == "We sat in the bus by the door."


def test_long_sentence_is_corrected_in_bounded_windows():
    checker = FakeChecker()
    [result] = checker.correct(["we saw teh cat and " * 1000 + "he go."])
    assert result.text == "we saw the cat and " * 1000 + "he goes."
    assert checker.decoder.max_word_count < 300


@pytest.mark.parametrize(
    ("text", "message"),
    [("a" * (MAX_CHARACTERS + 1), "limit"), ("a \ud83d", "Unicode")],
    ids=["size", "surrogate"],
)
def test_invalid_text_is_rejected_before_decoding(text, message):
    checker = FakeChecker()
    with pytest.raises(AltransError, match=message):
        checker.correct(["He go.", text])
    assert checker.decoder.max_word_count == 0


def test_pandas_series_is_read_by_position():
    results = FakeChecker().correct(pd.Series(["He go.", "We saw teh cat."], index=[1, 0]))
    assert [result.text for result in results] == ["He goes.", "We saw the cat."]


def test_decoded_image_is_rejected():
    with pytest.raises(AltransError, match="must be a path"):
        FakeChecker().correct(["He go."], [[[0, 0, 0]]])


@pytest.mark.slow
def test_result_is_independent_of_batch(trained_export):
    others = ["They was happy and the sun is hot, " * 9, "", "She has cat."]
    [single] = altrans.load(trained_export).correct(["He go home."])
    batched = altrans.load(trained_export).correct([*others, "He go home."])[-1]
    assert single.text == batched.text == "He goes home."
    assert single.edits[0].confidence == pytest.approx(batched.edits[0].confidence, abs=1e-5)
