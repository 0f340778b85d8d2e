"""Removing the instructions and task prefixes that text-to-text corpora wrap around drafts and corrections."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

from altrans.text.edits import Span

_SEARCH_CHARACTERS = 1500
_MAX_CANDIDATES = 12

_KEYWORD = re.compile(
    r"""\b(gramma|gec\b|fix|correct|proofread|re(write|vise|phrase)|edit|improve|paraphrase|simplif|error|mistake
      |typo|spelling|punctuation|sentence|text\b|following|instruction|assistant|explanation)""",
    re.IGNORECASE | re.VERBOSE,
)
_EXPLICIT_INSTRUCTION = re.compile(
    r"""(?=[^:\n]{1,300}:) [^:\n]*?
      \b(gramma|gec\b|proofread|(fix|correct|rewrite|edit|improve)\b[^:\n]{0,40}(sentence|text|error|mistake))""",
    re.IGNORECASE | re.VERBOSE,
)
_PREFIX_END = re.compile(
    r"(?:(?P<label>:(?!\d\d|//)|[>\]|]+)|(?P<line>\n)|[.?!](?=\s)|(?<=\s)[-–—](?=\s))\s*"
)
_SUFFIX_START = re.compile(r"""\n|(?<=[.?!"'”`]) |(?<![\w>])(?=\[/|<[/|]|[=-]>|\#\#)""")
_LABEL_END = re.compile(r"[:>\]]\s*$")
_QUOTED = re.compile(r"""("{1,3}|'|`{1,3})(.+)\1|“(.+)”""", re.DOTALL)


class StrippedPair(NamedTuple):
    draft: str
    correction: str
    instruction: str
    """The text that was removed from either side."""


def strip_instruction(draft: str, correction: str, common_prefix: str = "") -> StrippedPair:
    """Remove the prefixes and suffixes, cut at delimiters, without which the two texts align best."""
    texts = draft.strip(), correction.strip()
    starts = [_find_prefix_ends(text, common_prefix) for text in texts]
    ends = [_find_suffix_starts(text) for text in texts]

    def score_spans(spans: Sequence[Span]) -> int:
        """Matched minus unmatched characters."""
        first, second = (_elide_middle(text, *span).lower() for text, span in zip(texts, spans, strict=True))
        return len(first) + len(second) - 2 * Indel.distance(first, second)

    def select_starts(spans: Sequence[Span]) -> Sequence[Span]:
        options = ([(start, end) for start in starts[i] if start < end] for i, (_, end) in enumerate(spans))
        return max(itertools.product(*options), key=score_spans, default=spans)

    def select_ends(spans: Sequence[Span]) -> Sequence[Span]:
        options = ([(start, end) for end in ends[i] if start < end] for i, (start, _) in enumerate(spans))
        return max(itertools.product(*options), key=score_spans, default=spans)

    # A joint search is too slow, and a long affix at one end misleads the search at the other.
    whole = [(0, len(text)) for text in texts]
    spans = max(select_ends(select_starts(whole)), select_starts(select_ends(whole)), key=score_spans)
    affixes = (text[:start] or text[end:] for text, (start, end) in zip(texts, spans, strict=True))
    if not (instruction := next(filter(None, affixes), "")):
        return StrippedPair(draft, correction, "")
    draft, correction = (text[start:end].strip() for text, (start, end) in zip(texts, spans, strict=True))
    return StrippedPair(_strip_quotes(draft, correction), _strip_quotes(correction, draft), instruction)


def _elide_middle(text: str, start: int, end: int) -> str:
    """Return `text[start:end]` without the part that no affix reaches, to bound the cost of aligning it."""
    if len(text) <= 2 * _SEARCH_CHARACTERS:
        return text[start:end]
    return text[start:_SEARCH_CHARACTERS] + text[-_SEARCH_CHARACTERS:end]


def _find_prefix_ends(text: str, common_prefix: str) -> list[int]:
    """A prefix is a label such as `task:`, or lines or a sentence with a keyword. 0 stands for no prefix."""
    ends, previous_end = [], 0
    for match in _PREFIX_END.finditer(text, 0, _SEARCH_CHARACTERS):
        if match["label"] or _KEYWORD.search(text, 0 if "\n" in match[0] else previous_end, match.end()):
            ends.append(match.end())
        previous_end = match.end()
    ends.insert(0, len(common_prefix) if text.startswith(common_prefix) else 0)
    return [0, *(end for end in ends[:_MAX_CANDIDATES] if end < len(text))]


def _find_suffix_starts(text: str) -> list[int]:
    """A suffix ends in a label such as `Output:`, or starts with a clause with a keyword."""
    starts = [match.start() for match in _SUFFIX_START.finditer(text, max(len(text) - _SEARCH_CHARACTERS, 1))]
    ends_in_label = bool(_LABEL_END.search(text[-20:]))
    candidates = [
        start
        for start, end in itertools.pairwise([*starts, len(text)])
        if _KEYWORD.search(text, start, end) or (ends_in_label and not re.search(r"[.?!]", text[start:]))
    ]
    return [len(text), *candidates[-_MAX_CANDIDATES:]]


def _strip_quotes(text: str, other: str) -> str:
    match = _QUOTED.fullmatch(text)
    return (match[2] or match[3]).strip() if match and not _QUOTED.fullmatch(other) else text


class InstructionStripper:
    """Strips every pair if most of a sample has instructions, and otherwise only unmistakable instructions.

    In an ordinary corpus, a missing "Note:" is an annotator's deletion and must stay.
    """

    def __init__(self, sample: Sequence[tuple[str, str]]) -> None:
        drafts = {draft[:200] for draft, _ in sample}
        word_columns = zip(*(draft.split(" ") for draft in drafts), strict=False)
        shared_words = itertools.takewhile(lambda words: len(set(words)) == 1, word_columns)
        prefix = "".join(f"{words[0]} " for words in shared_words) if len(drafts) > 1 else ""
        self._common_prefix = prefix if _KEYWORD.search(prefix) else ""
        instructions = [strip_instruction(*pair, self._common_prefix).instruction for pair in sample]
        self._instructions = sorted(filter(None, instructions), key=len, reverse=True)
        count = len(self._instructions)
        if 2 * count <= len(sample) or (count == 1 and not _KEYWORD.search(self._instructions[0])):
            self._instructions = []

    def strip_pair(self, draft: str, correction: str) -> StrippedPair:
        """`correction` is empty for a draft that has none."""
        if correction and (self._instructions or _EXPLICIT_INSTRUCTION.match(draft)):
            pair = strip_instruction(draft, correction, self._common_prefix)
            if pair.instruction:
                return pair
        prefix = next(
            (p for p in self._instructions if draft.startswith(p) and not correction.startswith(p)), ""
        )
        return StrippedPair(draft[len(prefix) :], correction, prefix)
