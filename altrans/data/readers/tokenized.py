"""Detecting space-tokenized text in formats that do not declare it, and restoring its raw form."""

import re
from collections.abc import Iterable

from altrans.text.detokenization import detokenize_tokens

EXCLUSION_MESSAGE = "tokenizer spacing, by detokenizing"

_MIN_SPACED_FRACTION = 0.8
"""Less than 1, because tokenizers leave the period on abbreviations."""

_SPACED_PUNCTUATION = re.compile(r"(?<=\S )[.,!?;](?!\S)")
_ATTACHED_PUNCTUATION = re.compile(r"(?<=\w)[.,!?;](?!\S)")
_SPLIT_CLITIC = re.compile(r"(?<=\w )(?:n't|(?:'|&apos;)(?:s|re|ve|ll|m|d|t))\b")
_ATTACHED_CLITIC = re.compile(r"(?<=\w)(?:n['’]t|['’](?:s|re|ve|ll|m|d))\b")
_MOSES_NEGATION = re.compile(r"(?<=\w)n 't\b")
_ESCAPES = {
    "-LRB-": "(",
    "-RRB-": ")",
    "-LSB-": "[",
    "-RSB-": "]",
    "&apos;": "'",
    "&quot;": '"',
    "&amp;": "&",
}
_ESCAPE = re.compile("|".join(_ESCAPES))


def is_tokenized(texts: Iterable[str], *, is_trusted: bool) -> bool:
    """Whether a sample of a file's texts is tokenized.

    Some students put a space before every punctuation mark, which is an error to keep. So unless the spacing
    `is_trusted` to be free of such errors, the sample must also split clitics, as in "do n't".
    """
    text = "\n".join(texts)
    spaced_count, attached_count = (
        len(_SPACED_PUNCTUATION.findall(text)),
        len(_ATTACHED_PUNCTUATION.findall(text)),
    )
    has_split_clitics = len(_SPLIT_CLITIC.findall(text)) > len(_ATTACHED_CLITIC.findall(text))
    return spaced_count > _MIN_SPACED_FRACTION * (spaced_count + attached_count) and (
        is_trusted or has_split_clitics
    )


def detokenize_text(text: str) -> str:
    """Detokenize each line, and undo the escapes of the Penn Treebank and Moses tokenizers."""
    text = _MOSES_NEGATION.sub(" n't", _ESCAPE.sub(lambda match: _ESCAPES[match[0]], text))
    return "\n".join(detokenize_tokens(line.split())[0] for line in text.split("\n"))
