"""Detection of text that must stay verbatim: what [sic] refers to, and errors cited as examples."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from rapidfuzz.distance import Indel

from altrans.text.edits import Span

_MAX_CONTEXT = 200
_MAX_SIC_DISTANCE = 1000
_MIN_CONTRAST_SIMILARITY = 0.6

_BODY = r"(?:[^{0}\n]|\n(?![ \t\r]*\n)){{1,1000}}"
_SINGLE_QUOTED = r"(?:[^'‘’\n]|(?<=\w)['’](?=\w)|\n(?![ \t\r]*\n)){1,1000}"
_QUOTATION = re.compile(
    "|".join(
        [
            rf"""(?<![\w"])"(?!\s){_BODY.format('"“”')}["”]""",
            rf"""[“„]{_BODY.format('"“”')}["“”]""",
            rf"«{_BODY.format('«»')}»",
            rf"(?<![\w'’])['‘](?!\s){_SINGLE_QUOTED}['’](?!\w)",
        ]
    )
)
_SIC = re.compile(r"[\[({<][\s*_]{0,3}(?:sic|recte)\b[^\[\](){}<>\n]{0,60}[\])}>]|\bsic!", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bMr)(?<!\bMrs)(?<!\bDr)[.!?][\"'”’)]*\s|\n[ \t\r]*\n")

_LANGUAGE_TOPIC = re.compile(
    r"""\b(?:(?:un)?grammatical\w*|grammar|mis-?spel\w+|spell(?:s|ed|ing|ings)?|spelt|typos?|errors?|mistakes?
    |mistakenly|erroneous\w*|(?:in)?correct(?:s|ed|ly|ion|ions|ing)?|wrong(?:ly)?|non-?standard|misus\w+
    |plural|singular|tense|verbs?|nouns?|pronouns?|prepositions?|adjectives?|adverbs?|apostrophes?
    |(?:bad|broken|poor|good|proper|standard)[ ]English)\b""",
    re.VERBOSE | re.IGNORECASE,
)
_CUE_BEFORE = re.compile(
    r"""(?:\b(?:writ(?:e|es|ing|ten)|wrote|typ(?:e|es|ed|ing)|words?|phrases?|sentences?|expressions?|forms?|terms?
        |examples?|instance|e\.g\.|such[ ]as|as[ ]in|instead[ ]of|rather[ ]than|avoid(?:[ ]\w+ing)?
        |replace[ds]?|chang(?:e|es|ed)|fix(?:es|ed)?|rewrite|flags?|flagged
        |(?:not|\w+n['’]t|never|cannot|should|often|learners|students|speakers)(?:[ ]\w+)?[ ](?:say|use|put)
      )(?:[ ]like)?|(?:,|\b(?:and|but))[ ]not|→|->|=>)[\s:,]*\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_CUE_AFTER = re.compile(
    r"""[\s,]*(?:→|->|=>|(?:should|must|ought[ ]to)[ ](?:be|read|have[ ]been)\b|instead[ ]of|rather[ ]than
    |becomes\b|means\b|(?:is|sounds)(?:[ ]not|n['’]t)[ ](?:right|English|acceptable|a[ ]word|a[ ]sentence))""",
    re.VERBOSE | re.IGNORECASE,
)
_LABELED_EXAMPLE = re.compile(
    r"""(?:^[ \t>*+•-]{0,8}|(?<=[.!?][ ]))
    (?:(?:incorrect|wrong|ungrammatical|(?:common[ ])?(?:error|mistake))(?:[ ](?:sentence|example|form))?:|[✗✘❌])
    \s{0,4}(?P<example>[^\n.!?]{1,300}[.!?]?)""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)


def find_verbatim_spans(text: str) -> Iterator[Span]:
    """Yield possibly overlapping spans. Ordinary quoted speech is not verbatim: it is the writer's own prose."""
    quotations = [match.span() for match in _QUOTATION.finditer(text)]
    for marker in _SIC.finditer(text):
        yield _find_sic_scope(text, marker.span(), quotations)
    yield from _find_mentions(text, quotations)
    yield from (match.span("example") for match in _LABELED_EXAMPLE.finditer(text))


def _find_sic_scope(text: str, marker: Span, quotations: list[Span]) -> Span:
    """The quotation that contains or directly precedes the marker, or else the sentence up to the marker."""
    start, end = marker
    if index := bisect_left(quotations, (start,)):
        quotation_start, quotation_end = quotations[index - 1]
        if start - quotation_end < 8 and not any(map(str.isalnum, text[quotation_end:start])):
            return quotation_start, max(quotation_end, end)
    low = max(start - _MAX_SIC_DISTANCE, 0)
    sentence_ends = _SENTENCE_END.finditer(text, low, low + len(text[low:start].rstrip()))
    return max((match.end() for match in sentence_ends), default=low), end


def _find_mentions(text: str, quotations: list[Span]) -> Iterator[Span]:
    """Yield the quotations that are cited as language (mention), as opposed to speech (use)."""
    masked = _QUOTATION.sub(lambda match: _mask_quotation(text, match), text)
    is_previous_mention = False
    for index, (start, end) in enumerate(quotations):
        *earlier, before = _SENTENCE_END.split(masked[max(start - _MAX_CONTEXT, 0) : start])
        after = _SENTENCE_END.split(masked[end - 2 : end + _MAX_CONTEXT], maxsplit=1)[0][2:]
        if not any(
            map(str.isalpha, before + after)
        ):  # A quotation by itself is introduced by the text before it.
            before = "".join(earlier[-1:]) + before
        gap = text[quotations[index - 1][1] : start] if index else "none"
        is_list_item = is_previous_mention and re.fullmatch(r"[\W\d]*(?:(?:and|or|nor)\W+)?", gap)
        neighbors = quotations[max(index - 1, 0) : index] + quotations[index + 1 : index + 2]
        is_previous_mention = bool(
            is_list_item
            or _LANGUAGE_TOPIC.search(f"{before} {after}")
            or _CUE_BEFORE.search(before[-40:])
            or _CUE_AFTER.match(after)
            or any(_is_contrast(text, masked, (start, end), neighbor) for neighbor in neighbors)
        )
        if is_previous_mention:
            yield start, end


def _mask_quotation(text: str, match: re.Match[str]) -> str:
    """Hide the content from the cue search, but keep a final period that also ends the outer sentence."""
    ends_sentence = match[0][-2] in ".!?" and not text[match.end() : match.end() + 3].lstrip()[:1].islower()
    return "_" * (len(match[0]) - 2) + ('."' if ends_sentence else "__")


def _is_contrast(text: str, masked: str, first: Span, second: Span) -> bool:
    """Whether one sentence quotes two versions of the same words, as in: "he goes", not "he go"."""
    first, second = sorted((first, second))
    if second[0] - first[1] > 40 or _SENTENCE_END.search(masked, first[1] - 2, second[0]):
        return False
    versions = (text[start + 1 : end - 1].lower() for start, end in (first, second))
    return Indel.normalized_similarity(*versions) >= _MIN_CONTRAST_SIMILARITY
