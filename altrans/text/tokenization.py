"""Word tokenization with character offsets."""

import re
from typing import NamedTuple

_LITERAL = r"""
    `[^`\n]+`                                               # inline code
  | \$[^\s$\d][^$\n]{0,200}(?<!\s)\$                        # inline maths
  | </?[A-Za-z][^<>\n]{0,200}>                              # markup
  | (?:[a-z][a-z+]{1,9}://|www\.)[^\s<>"]*[^\s<>".,;:!?)'”’]  # URL
  | (?:\w[\w.+-]{0,63})?@\w(?:[\w.@-]*\w)? | \#\w+          # address, handle, hashtag
  | (?<!\w)(?:[A-Za-z]:\\|(?:~|\.\.?|/[\w.-]+)/)\w(?:[\w./\\-]*\w)?  # path
  | (?:\w[\w/-]{0,63}|(?<!\S))\.(?:com|org|net|edu|gov|docx?|xlsx?|pptx?|pdf|txt|csv|json|ya?ml|html?|
        md|py|js|png|jpe?g|gif|mp[34]|zip|exe)\b            # domain or file name
  | \d+(?:[.,:/]\d+)*\w*                                    # number
  | [^\W\d]+[\d_]\w*                                        # identifier
"""
_LETTERS = r"[^\W\d_](?:[^\W\d_]|[\u0300-\u036f])*"
_CLITIC = r"['’](?i:s|re|ve|ll|m|d)\b"
_WORD_PATTERNS = rf"""
    [A-Za-z]++(?=[\s,])                                     # most words, before the slow search for literals
  | (?P<literal>{_LITERAL})
  | (?:[A-Za-z]\.){{2,}}                                    # e.g., U.S.
  | (?<=\w){_CLITIC}
  | {_LETTERS}(?:(?!{_CLITIC})['’]{_LETTERS})*
  | \.{{2,}} | [!-/:-@\[-`{{-~‘’“”–—…´]                     # punctuation
  | (?P<symbol>[^\w\s!-~‘’“”–—…´]+|\S)                      # emoji and the like
"""
_WORD = re.compile(rf"(?=\S)(?:{_WORD_PATTERNS})", re.VERBOSE)

SURROGATE = re.compile("[\ud800-\udfff]")
"""A lone UTF-16 surrogate, which JSON and Python accept but UTF-8 and tokenizers do not."""


class Word(NamedTuple):
    """A word, clitic or punctuation mark: `text` is the sentence's `[start:end]`."""

    text: str
    start: int
    end: int
    is_literal: bool = False
    """True for a URL, number, inline code or similar token, which is never edited."""


def split_words(text: str) -> list[Word]:
    """Every character but white space belongs to exactly one word."""
    return [
        Word(match[0], match.start(), match.end(), match.lastgroup is not None)
        for match in _WORD.finditer(text)
    ]


def normalize_quotes(word: str) -> str:
    """Convert curly quotes to ASCII, as in the dictionaries and the action vocabulary."""
    return word if word.isascii() else word.translate(_ASCII_QUOTES)


_ASCII_QUOTES = str.maketrans("‘’“”", "''\"\"")
