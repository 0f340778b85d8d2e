"""Detokenization of space-tokenized text."""

import re
from collections.abc import Sequence

from altrans.text.edits import Span
from altrans.text.word_lists import parse_word_set

_CLOSING = re.compile(r"[.,;:!?…%)\]}”»]+|n['’]t|['’´](?:s|re|ve|ll|m|d)", re.IGNORECASE)
_OPENING = frozenset(["(", "[", "{", "“", "‘", "«", "``", "¿", "¡"])
_CURRENCY = frozenset("$£€¥#")
_SPLIT_WORDS = frozenset([("can", "not"), ("gon", "na"), ("wan", "na"), ("got", "ta")])
_BARE_CLITICS = frozenset([("i", "m"), ("i", "ve"), ("you", "ve"), ("we", "ve"), ("they", "ve")])

# Tokenizers emit "-" for both hyphens and dashes. Next to these words it is usually a dash.
_CLAUSE_WORDS = parse_word_set(
    """a an the i you he she it we they me him her us them my your his its our their this that these those
    there is are was were am be has have had do does did will would can could should and but or so because
    if when which who what where how as for with at from to of not just like such especially even"""
)
_LINKING_WORDS = frozenset(["to", "of", "a", "the", "and", "for", "at", "as", "it"])
_PREFIXES = frozenset(["so", "e", "t", "x", "non", "self", "well", "ex", "co", "anti", "pre", "semi"])


def detokenize_tokens(tokens: Sequence[str]) -> tuple[str, list[Span]]:
    """Return the raw text and each token's span in it. Only whitespace changes."""
    attached = _find_quote_attachments(tokens) | {
        index for index in range(1, len(tokens)) if _is_attached(tokens, index)
    }
    text, spans = "", []
    for index, token in enumerate(tokens):
        if index and index not in attached:
            text += " "
        spans.append((len(text), len(text) + len(token)))
        text += token
    return text, spans


def _is_attached(tokens: Sequence[str], index: int) -> bool:
    """Whether no space goes before this token."""
    left, right = tokens[index - 1], tokens[index]
    if left.isalpha() and right.isalpha():
        pair = (left.lower(), right)
        return right == "nt" or pair in _SPLIT_WORDS or pair in _BARE_CLITICS
    return bool(
        _CLOSING.fullmatch(right)
        or left in _OPENING
        or "/" in (left, right)
        or (left in _CURRENCY and right[0].isdigit())
        or (right in _CURRENCY and left[-1].isdigit() and not _starts_with_digit(tokens, index + 1))
        or (left == ":" and index > 1 and tokens[index - 2].isdigit() and right.isdigit() and len(right) == 2)
        or _is_hyphen(tokens, index)
        or _is_hyphen(tokens, index - 1)
    )


def _starts_with_digit(tokens: Sequence[str], index: int) -> bool:
    return index < len(tokens) and tokens[index][0].isdigit()


def _is_hyphen(tokens: Sequence[str], index: int) -> bool:
    if tokens[index] != "-" or not 0 < index < len(tokens) - 1:
        return False
    left, right = tokens[index - 1].lower(), tokens[index + 1].lower()
    if not (left[-1].isalnum() and right[0].isalnum()):
        return False
    if left in _PREFIXES and right not in _CLAUSE_WORDS:
        return True
    # As in "face - to - face".
    left_links = left in _LINKING_WORDS and index > 1 and tokens[index - 2] == "-"
    right_links = right in _LINKING_WORDS and "-" in tokens[index + 2 : index + 3]
    return (left_links or left not in _CLAUSE_WORDS) and (right_links or right not in _CLAUSE_WORDS)


def _find_quote_attachments(tokens: Sequence[str]) -> set[int]:
    """Return the indices of tokens that quotes or possessive apostrophes attach to the previous token."""
    attached = set()
    for quote in ('"', "'", "’", "''"):
        indices = [index for index, token in enumerate(tokens) if token == quote]
        inside = False
        # After an opening ``, a '' can only close.
        first_closing = tokens.index("``") if quote == "''" and "``" in tokens else len(tokens)
        for count, index in enumerate(indices):
            inside = (
                not inside
                and index < first_closing
                and _is_opening_quote(tokens, index, remaining=len(indices) - count - 1)
            )
            attached.add(index + inside)
    return attached


def _is_opening_quote(tokens: Sequence[str], index: int, remaining: int) -> bool:
    """Whether an unmatched quote opens a quotation; it may close one from an earlier sentence."""
    quote = tokens[index]
    if index == 0:
        return True
    if quote == "’" or index == len(tokens) - 1 or _CLOSING.fullmatch(tokens[index + 1]):
        return False
    unpaired = remaining % 2 == 0
    previous = tokens[index - 1]
    if quote == "'" and previous.endswith("s") and unpaired:
        return False
    return not (unpaired and (previous in ".!?" or (previous == "," and tokens[index + 1].islower())))
