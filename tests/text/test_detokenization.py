import pytest
from hypothesis import given
from hypothesis import strategies as st

from altrans.text.detokenization import detokenize_tokens


@pytest.mark.parametrize(
    ("tokenized", "raw"),
    [
        ("I do n't know , it 's Ann 's .", "I don't know, it's Ann's."),
        ("We can not go , I m sorry , I do nt swim", "We cannot go, Im sorry, I dont swim"),
        ('She said , " Come in . " Then she left .', 'She said, "Come in." Then she left.'),
        ('It is late , " he said .', 'It is late," he said.'),
        ("The boys ' bikes are ' new ' here", "The boys' bikes are 'new' here"),
        ("It costs $ 5 ( or 4 € ) , 20 % less", "It costs $5 (or 4€), 20% less"),
        ("A well - known face - to - face course", "A well-known face-to-face course"),
        ("I like sport - it is fun", "I like sport - it is fun"),
        ("Tea and / or coffee ...", "Tea and/or coffee..."),
        ("", ""),
    ],
)
def test_detokenized_spacing_matches_raw_text(tokenized, raw):
    assert detokenize_tokens(tokenized.split())[0] == raw


@given(st.lists(st.sampled_from(["a", "dogs", "5", "-", '"', "'", "''", "(", ".", "$", "n't", ":", "/"])))
def test_each_span_holds_its_token_unchanged(tokens):
    text, spans = detokenize_tokens(tokens)
    assert [text[start:end] for start, end in spans] == tokens
    assert text.replace(" ", "") == "".join(tokens)
