"""Markdown documents. markdown-it only locates the prose: the file is never rendered and serialized again."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple, override

from markdown_it import MarkdownIt, rules_inline
from markdown_it.common.utils import unescapeAll
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from altrans.checker.documents.segments import Segment, SegmentBuilder, TextDocument, find_line_starts
from altrans.errors import AltransError
from altrans.text.edits import TextEdit

type InlineRule = Callable[[StateInline, bool], bool]

_MAX_NESTING = 100
"""A block quote counts as one level, and a list with its item as two."""

# `---` may also be a thematic break, so YAML must begin with a key, optionally after comments.
_FRONT_MATTER = re.compile(
    r"""
    \+\+\+[ \t]*[\r\n] .*? [\r\n]\+\+\+
  | ---[ \t]*[\r\n] (?:\s|\#[^\r\n]*+)*+ (?:\S{1,60}[ ]){0,2}\S{1,60}[ ]?:(?=\s) .*? [\r\n](?:---|\.\.\.)
    """,
    re.DOTALL | re.VERBOSE,
)
_TASK_OR_ALERT_MARKER = re.compile(r"\[[ xX]\][ \t]+|\[!\w+\]\s*")
_SYNTAX_CHARACTER = re.compile(r"[*_~`\[\]<>|\\#]")
_EMPHASIS_DELIMITERS = frozenset("*_~")
_FRAGMENT_BLOCKS = ("heading", "list_item", "table")


class _MarkupSpan(NamedTuple):
    """Inline content that is not prose. `rule` is the rule that matched, or "hidden" if it is not rendered."""

    start: int
    end: int
    rule: str


class MarkdownDocument(TextDocument):
    @override
    def _find_segments(self, start: int) -> list[Segment]:
        if front_matter := _FRONT_MATTER.match(self.source, start):
            start = front_matter.end()
        self._line_starts = [*find_line_starts(self.source, start), len(self.source)]
        environment: dict[str, Any] = {}
        segments: list[Segment] = []
        fragment_depth = cursor = 0
        tokens = _get_parser().parse(self.source[start:], environment)
        for index, token in enumerate(tokens):
            # Beyond `maxNesting`, markdown-it silently discards the remaining lines.
            if token.type in ("list_item_open", "blockquote_open") and token.level >= _MAX_NESTING:
                raise AltransError(
                    f"it is nested beyond the limit of {_MAX_NESTING // 2} lists or {_MAX_NESTING} block quotes"
                )
            if token.type.rpartition("_")[0] in _FRAGMENT_BLOCKS:
                fragment_depth += token.nesting
            elif token.type == "inline" and token.content:
                lines = list(self._locate_lines(token, cursor, is_cell=tokens[index - 1].tag in ("td", "th")))
                segments.append(_build_segment(lines, environment, is_fragment=fragment_depth > 0))
                cursor = lines[-1][0] + len(lines[-1][1])
        return segments

    def _locate_lines(self, token: Token, cursor: int, *, is_cell: bool) -> Iterator[tuple[int, str]]:
        """Yield the source offset and content of each line of a block, without indentation and markers."""
        assert token.map is not None
        for index, line in enumerate(token.content.split("\n"), start=token.map[0]):
            start, end, line = self._line_starts[index], self._line_starts[index + 1], line.strip(" \t")
            if is_cell:
                line = line.replace("|", "\\|")
                yield self.source.index(line, max(start, cursor), end), line
            else:
                yield self.source.rindex(line, start, end), line

    @override
    def accepts_edit(self, edit: TextEdit) -> bool:
        """Whether `*` or `_` delimits emphasis depends on the adjacent character classes, so those must stay."""
        before, after = self.source[max(edit.start - 1, 0) : edit.start], self.source[edit.end : edit.end + 1]
        old, new = self.source[edit.start : edit.end], edit.replacement
        if _SYNTAX_CHARACTER.search(new) or (new and before == "\\"):
            return False
        if not old:
            return not (before in _EMPHASIS_DELIMITERS and after.isalnum() and not new[0].isalnum())
        return not (
            (before in _EMPHASIS_DELIMITERS and _has_other_class(old[0], (new + after)[:1]))
            or (after in _EMPHASIS_DELIMITERS and _has_other_class(old[-1], (before + new)[-1:]))
        )


def _has_other_class(old: str, new: str) -> bool:
    """The character classes are alphanumeric, punctuation and whitespace."""
    return old.isalnum() != new.isalnum() or bool(old.strip()) != bool(new.strip())


def _build_segment(
    lines: list[tuple[int, str]], environment: dict[str, Any], *, is_fragment: bool
) -> Segment:
    content = "\n".join(line for _, line in lines)
    starts = find_line_starts(content)

    def get_origin(position: int) -> int:
        index = bisect_right(starts, position) - 1
        return lines[index][0] + position - starts[index]

    builder, position = SegmentBuilder(), 0
    for start, end, rule in _find_markup(content, environment):
        if end <= position:
            continue
        builder.add_prose(content[position:start], get_origin(position))
        if rule in ("newline", "html_inline", "entity", "escape"):
            builder.add_read_only(unescapeAll(content[start:end]).replace("\\\n", "\n"), get_origin(start))
        elif rule != "hidden":
            builder.add_code(content[start:end], get_origin(start))
        position = end
    builder.add_prose(content[position:], get_origin(position))
    return builder.build_segment(get_origin(len(content)), is_fragment=is_fragment)


def _find_markup(content: str, environment: dict[str, Any]) -> list[_MarkupSpan]:
    spans = [_MarkupSpan(*match.span(), "newline") for match in re.finditer("\n", content)]
    if marker := _TASK_OR_ALERT_MARKER.match(content):
        spans.append(_MarkupSpan(*marker.span(), "hidden"))
    parser = _get_parser()
    parser.inline.parse(content, parser, environment | {"content": content, "markup": spans}, [])
    return sorted(spans, key=lambda span: (span.start, -span.end))


@cache
def _get_parser() -> MarkdownIt:
    """markdown-it reports no offsets within a block, so its inline rules are wrapped to record them."""
    parser = MarkdownIt("commonmark", {"maxNesting": _MAX_NESTING + 1})
    parser.enable(["table", "strikethrough"]).disable("inline")
    parser.use(amsmath_plugin).use(footnote_plugin, inline=False, move_to_end=False)
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True)
    ruler = parser.inline.ruler
    for name, rule in list(zip(ruler.get_active_rules(), ruler.getRules(""), strict=True)):
        if rule not in (rules_inline.text, rules_inline.newline):
            ruler.at(name, _wrap_rule(name, rule))
    return parser


def _wrap_rule(name: str, rule: InlineRule) -> InlineRule:
    def record_match(state: StateInline, silent: bool) -> bool:
        start = state.pos
        is_match = rule(state, silent)
        # An image's alt text is parsed as a separate string, with its own offsets.
        if is_match and not silent and state.src == state.env["content"]:
            state.env["markup"] += _get_match_spans(name, state, start)
        return is_match

    return record_match


def _get_match_spans(rule: str, state: StateInline, start: int) -> list[_MarkupSpan]:
    end = state.pos
    if rule in ("emphasis", "strikethrough"):
        delimiters = state.scanDelims(start, state.src[start] != "_")
        return [_MarkupSpan(start, end, "hidden")] if delimiters.can_open or delimiters.can_close else []
    if rule == "link":
        label_end = state.md.helpers.parseLinkLabel(state, start, True)
        # In `[name]` and `[name][]`, the text is also the key of the link reference.
        if state.src[label_end:end] not in ("]", "][]"):
            return [_MarkupSpan(start, start + 1, "hidden"), _MarkupSpan(label_end, end, "hidden")]
    return [_MarkupSpan(start, end, "hidden" if rule == "footnote_ref" else rule)]
