"""Detection of non-prose spans: addresses, code, math, markup and numbers."""

import re
from collections.abc import Iterator

from altrans.text.edits import Span
from altrans.text.tokenization import split_words

# These extend the literals of `split_words`. Every repetition is bounded, so the search is linear.
_TECHNICAL = re.compile(
    r"""
    ^[ \t]{0,8}(?!~++[ \t\r]*+\n[ \t\r]*+\n)      # tildes before a blank line are a scene break or underline
    (?P<fence>```|~~~)[^`\n]*\n(?s:.*?)(?:^[ \t]{0,8}(?P=fence)|\Z)
  | ``[^\n]{1,300}?`` | `[^`\n]{1,200}\n[^`\n]{1,200}`(?!\w)                 # inline code
  | <(?P<tag>code|pre|kbd|samp|script|style)\b(?s:.{0,2000}?)</(?P=tag)>
  | <!--(?s:.{0,2000}?)--> | &\#?\w{1,10};                                   # comment, entity
  | \$\$[^$]{1,2000}\$\$ | \\\([^\n]{1,300}?\\\) | \\\[(?s:.{1,1000}?)\\\]   # TeX
  | \{[^{}\n]{0,200}\} | \[\[[^\[\]\n]{1,200}\]\] | \]\([^()\s]{1,500}\)     # placeholder, link target
  | (?<![\w.])[A-Za-z_][\w.]{0,60}\((?:[^()\n]{0,80}["=_][^()\n]{0,80}|\w?)\)  # call
  | (?<!\S)--?[a-z][\w-]{0,40}=\S+ | (?<!\S)--[a-z][\w-]*                    # option
  | (?<!\w)\w{1,30}(?:[ ]?(?:[=<>!]=|[=+^×÷≤≥≠])[ ]?-?\w{1,30})+ | \b\w[ ][<>*][ ]\w\b  # formula
  | (?<![\w.:-])[\w.:-]{0,100}(?:\\\w[\w.-]*)+(?<!\.) | (?<!\S)/\w[\w/-]*    # path, TeX command
  | (?<![\w./-])[\w-]{1,60}(?:/[\w-]{1,60}){1,20}\.[a-z]{1,4}\b
  | (?<![\w.-])[\w-]{1,60}(?:\.[\w-]{1,60}){0,5}\.(?:io|uk|de|fr|eu|info|dev|toml|cfg|ini|sh|cpp|rs)\b(?:/\S*\w)?
    """,
    re.VERBOSE | re.MULTILINE,
)
_ABBREVIATED_UNIT = r"\d[ \u00a0]?(?:ft|in|yds?|mi|lbs?|oz|pt|qt|gal|tsp|tbsp|sq|hrs?|mins?|secs?|[ap]\.m)\."
_NUMERIC_OR_SYMBOL = re.compile(
    rf"""
    {_ABBREVIATED_UNIT}(?=\s+[a-z]) | \d[ \u00a0](?:[kmcµn]?[gml]|[kMG]?(?:B|Hz|W|V)|ft|oz|mph|°[CF]?)\b
  | \d[-–,.:/]\d | \d[ ]\d{{3}}\b | (?<!\w)[-−.]\d | \b[a-z]+[A-Z]\w*
  | [*_\#|<>=+^~\\$%@\[\]{{}}]
    """,
    re.VERBOSE,
)
_BROKEN_WORD = re.compile(r"\b\w++(?:(?:[\u00ad\u200b-\u200d\u2060]|-[ \r]*\n[ \t]*)\w++)+")
"""A word split by a line-end hyphen or an invisible character. Each part would look like a misspelling."""

_SPLIT_CONTRACTION = re.compile(r"\b\w{1,6}n(?=[´`′,;]t\b)|(?<=n[´`′,;])t\b")
"""The parts of "don´t", which are tokenized as separate words. Only the apostrophe may be corrected."""

_AFTER_UNIT = re.compile(rf"{_ABBREVIATED_UNIT}\s+\Z")


def find_protected_spans(text: str) -> Iterator[tuple[Span, bool]]:
    """Yield (span, is_isolated). An isolated span, such as a URL, is corrupted by adjacent punctuation."""
    for pattern in (_NUMERIC_OR_SYMBOL, _BROKEN_WORD, _SPLIT_CONTRACTION):
        yield from ((match.span(), False) for match in pattern.finditer(text))
    for word in split_words(text):
        if word.is_literal:
            is_numeric = word.text[0].isdigit() or not word.text[0].isascii() or word.text.isalnum()
            yield (word.start, word.end), not is_numeric
    for match in _TECHNICAL.finditer(text):
        yield match.span(), True


def is_after_unit(text: str, position: int) -> bool:
    """Whether the period before `position` belongs to a unit, as in "a 12 ft. fence"."""
    return bool(_AFTER_UNIT.search(text, max(position - 16, 0), position))
