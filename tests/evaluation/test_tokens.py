import pytest

from altrans.evaluation.tokens import TokenizedText, retokenize_revision
from altrans.text.detokenization import detokenize_tokens


@pytest.mark.parametrize(
    ("draft", "revision", "expected"),
    [
        ("An e-mail came.Then he go .", "An e-mail came.Then he go.", "An e-mail came.Then he go ."),
        ("An e-mail came.Then he go .", "An e-mail came.Then he goes.", "An e-mail came.Then he goes ."),
        ("An e-mail came.Then he go .", "An e-mail came. Then he go.", "An e-mail came . Then he go ."),
        ("Send e-mail now", "Send an e-mail, now", "Send an e-mail , now"),
        ("He do n't know", "He doesn't know", "He does n't know"),
        ("The dog bone", "The dog's bone", "The dog 's bone"),
        ("A well known fact", "A well-known fact", "A well - known fact"),
        ("Go every day", "Go  every\tday ", "Go every day"),
        ("Go away .", "", ""),
    ],
)
def test_only_changed_text_is_retokenized(draft, revision, expected):
    tokens = tuple(draft.split())
    text, spans = detokenize_tokens(tokens)
    assert retokenize_revision(TokenizedText(text, tokens, spans), revision) == tuple(expected.split())


def test_normalized_punctuation_is_not_an_edit():
    draft = TokenizedText(
        "It’s – dont", ("It", "'s", "-", "do", "nt"), [(0, 2), (2, 4), (5, 6), (7, 9), (9, 11)]
    )
    assert retokenize_revision(draft, "It’s – don’t") == ("It", "'s", "-", "do", "n't")
