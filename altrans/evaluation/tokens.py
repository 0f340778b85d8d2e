"""Conversion between the raw text that systems see and the tokens that metrics compare."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from rapidfuzz.distance import Indel

from altrans.text.edits import Span
from altrans.text.tokenization import normalize_quotes

Tokens = tuple[str, ...]


class TokenizedText(NamedTuple):
    """Raw text and its tokens, in which a corpus may have normalized quotes and dashes."""

    text: str
    tokens: Tokens
    spans: Sequence[Span]

    def get_span(self, first: int, end: int) -> Span:
        """The characters of `tokens[first:end]`. An empty range gives the end of the previous token."""
        stop = self.spans[end - 1][1] if end else 0
        return (self.spans[first][0] if first < end else stop), stop

    def get_substring(self, first: int, end: int) -> str:
        return self.text[slice(*self.get_span(first, end))]


@cache
def _load_tokenizer() -> Any:
    import spacy

    return spacy.blank("en").tokenizer


def tokenize_text(text: str) -> TokenizedText:
    """Use spaCy's rule-based tokenizer, as the BEA-2019 corpora do. It needs no trained model."""
    tokens = [token for token in _load_tokenizer()(text) if not token.is_space]
    return TokenizedText(text, tuple(t.text for t in tokens), [(t.idx, t.idx + len(t)) for t in tokens])


def retokenize_revision(draft: TokenizedText, revision: str) -> Tokens:
    """The revision's tokens: the draft's wherever the text is unchanged, and spaCy's elsewhere.

    Tokenizing the whole revision would count each disagreement with the corpus's tokenizer as an edit.
    """
    if revision == draft.text:
        return draft.tokens
    old, new = tokenize_text(draft.text), tokenize_text(revision)
    blocks = Indel.opcodes(old.tokens, new.tokens).as_matching_blocks()
    new_indices = {block.a + step: block.b + step for block in blocks for step in range(block.size)}
    # A corpus that normalized the draft's quotes also normalized those of its corrections.
    has_normalized_quotes = not draft.text.isascii() and all(
        normalize_quotes(token) == token for token in draft.tokens
    )
    groups: list[Tokens] = [
        (normalize_quotes(token) if has_normalized_quotes else token,) for token in new.tokens
    ]
    for corpus_tokens, first, end in _align_tokenizations(draft, old):
        start, stop = new_indices.get(first, -1), new_indices.get(end - 1, -1) + 1
        if (
            start >= 0
            and stop - start == end - first
            and new.get_substring(start, stop) == old.get_substring(first, end)
        ):
            groups[start:stop] = [corpus_tokens, *[()] * (stop - start - 1)]
    return tuple(token for group in groups for token in group)


def _align_tokenizations(corpus: TokenizedText, spacy: TokenizedText) -> Iterator[tuple[Tokens, int, int]]:
    """Split at the boundaries that both tokenizations share: yield the corpus's tokens and spaCy's index range."""
    spacy_ends = {stop: count for count, (_, stop) in enumerate(spacy.spans, 1)}
    start = first = 0
    for count, (_, stop) in enumerate(corpus.spans, 1):
        if end := spacy_ends.get(stop):
            yield corpus.tokens[start:count], first, end
            start, first = count, end
