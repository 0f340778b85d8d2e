import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from altrans.text.dictionary import get_zipf_frequency, is_in_dictionary, load_word_rates, suggest_spellings
from altrans.text.inflections import get_inflections
from altrans.text.sentences import split_sentences
from altrans.text.tokenization import split_words


@given(st.text())
def test_words_index_the_text_and_cover_all_but_white_space(text):
    words = split_words(text)
    assert all(text[word.start : word.end] == word.text for word in words)
    assert "".join("".join(word.text for word in words).split()) == "".join(text.split())


def test_clitics_are_split_but_negative_contractions_are_not():
    assert [word.text for word in split_words("It’s Ann's, isn't it?")] == [
        *["It", "’s", "Ann", "'s", ",", "isn't", "it", "?"]
    ]


@pytest.mark.parametrize(
    "literal", ["https://a.example/x?y=1", "me@a.example", "`go home`", "3.50", "/usr/bin", "notes.txt", "🐬"]
)
def test_what_is_not_prose_is_one_literal_word(literal):
    words = split_words(f"Look at {literal}, please.")
    assert [word.text for word in words if word.is_literal] == [literal]


def test_sentences_end_at_stops_and_blank_lines_but_not_at_wrapping():
    text = "  He was angry with me. I was\nafraid.\n\nTitle\n\nMr. Li came. "
    assert [text[start:end] for start, end in split_sentences(text)] == [
        *["He was angry with me.", "I was\nafraid.", "Title", "Mr. Li came."]
    ]


def test_dictionary_has_both_dialects_and_no_typos():
    assert [is_in_dictionary(word) for word in ("neighbor", "neighbour", "nieghbour")] == [True, True, False]


@pytest.mark.parametrize(
    ("typo", "expected"),
    [("beacause", "because"), ("fotograph", "photograph"), ("dont", "don't"), ("unhonest", "dishonest")],
)
def test_the_first_suggestion_is_the_intended_word(typo, expected):
    assert suggest_spellings(typo)[0] == expected


def test_over_regular_forms_lead_to_the_irregular_ones():
    assert get_inflections("goed")["past"] == "went"
    assert get_inflections("childs")["plural"] == "children"


@pytest.mark.parametrize("typo", ["z", "teh", "acomodattion", "mississipi", "naïvly", "dont't"])
def test_the_prefilter_keeps_every_frequent_word_within_max_distance(typo):
    max_distance = 1 if len(typo) < 4 else 2 if len(typo) < 7 else 3
    expected = {
        word
        for word in load_word_rates()
        if abs(len(word) - len(typo)) <= 2
        and 0 < OSA.distance(typo, word) <= max_distance
        and get_zipf_frequency(word) >= 2
    }
    assert expected
    assert set(suggest_spellings(typo, 10_000)) == expected
