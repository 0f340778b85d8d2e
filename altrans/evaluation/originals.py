"""Recovering the raw text and CEFR level of the tokenized sentences of an M2 file."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

from altrans.data.readers.text_io import read_json_values, read_numbered_lines
from altrans.data.splits import infer_split
from altrans.evaluation.tokens import TokenizedText, Tokens
from altrans.text.detokenization import detokenize_tokens

_PUNCTUATION = re.compile(r"[^\w\s]")


def recover_raw_sentences(m2_path: Path, sentences: Sequence[Tokens]) -> Iterator[tuple[TokenizedText, str]]:
    """Yield each sentence's raw text and level ("" if unknown). A sentence that is not found is detokenized."""
    documents = [
        (" ".join(text.replace("\u200b", " ").split()), level) for text, level in _read_documents(m2_path)
    ]
    normalized = [_normalize_text(text) for text, _ in documents]
    index = offset = 0
    for tokens in sentences:
        query = _normalize_text("".join(tokens))
        if (location := _find_sentence(normalized, query, index, offset)) is None:
            text, spans = detokenize_tokens(tokens)
            yield TokenizedText(text, tokens, spans), ""
            continue
        index, offset = location
        text, level = documents[index]
        yield _extract_sentence(text, offset, tokens), level
        offset += len(query)


def _read_documents(m2_path: Path) -> Iterator[tuple[str, str]]:
    """CWEB has a `.source` file beside its M2 file. W&I and FCE have essays in `json/` beside `m2/`."""
    source = m2_path.with_suffix(".source")
    if source.is_file():
        yield from ((line, "") for _, line in read_numbered_lines(source))
        return
    directory = m2_path.resolve().parent
    for path in sorted([*directory.glob("*.json"), *(directory.parent / "json").glob("*.json")]):
        if infer_split(Path(path.name)) == infer_split(Path(m2_path.name)) is not None:
            for _, essay in read_json_values(path):
                if isinstance(essay, dict) and isinstance(essay.get("text"), str):
                    yield essay["text"], str(essay.get("cefr") or "")[:1]


def _normalize_text(text: str) -> str:
    """Remove spaces and unify all punctuation, since corpora normalize quotes and dashes."""
    return _PUNCTUATION.sub(".", text).replace(" ", "")


def _find_sentence(documents: Sequence[str], query: str, index: int, offset: int) -> tuple[int, int] | None:
    """Sentences are in document order, so search from `offset` in `documents[index]` onward, then wrap around."""
    for step in range(len(documents) + 1 if documents else 0):
        candidate = (index + step) % len(documents)
        if (match_offset := documents[candidate].find(query, 0 if step else offset)) >= 0:
            return candidate, match_offset
    return None


def _extract_sentence(text: str, offset: int, tokens: Tokens) -> TokenizedText:
    """The sentence that starts after `offset` non-space characters."""
    indices = [index for index, character in enumerate(text) if character != " "][offset:]
    bounds = pairwise([0, *accumulate(map(len, tokens))])
    spans = [(indices[start] - indices[0], indices[end - 1] + 1 - indices[0]) for start, end in bounds]
    return TokenizedText(text[indices[0] : indices[0] + spans[-1][1]], tokens, spans)
