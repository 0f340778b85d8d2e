"""Word-level diffs for display."""

from collections.abc import Iterator
from typing import Literal

from altrans.text.alignment import align_edits
from altrans.text.tokenization import split_words

DiffSegment = tuple[Literal["same", "old", "new"], str]


def iter_diff_segments(draft: str, revision: str) -> Iterator[DiffSegment]:
    """Yield the draft in order, with each change's old words followed by its new words."""
    old, new = split_words(draft), split_words(revision)
    position = 0
    for change in align_edits(draft, revision):
        start = old[change.start].start if change.old else old[change.start - 1].end if change.start else 0
        yield "same", draft[position:start]
        position = old[change.end - 1].end if change.old else start
        if change.old:
            yield "old", draft[start:position]
        if change.new:
            first, last = new[change.new_start], new[change.new_start + len(change.new) - 1]
            if not change.old and revision[first.start - 1 : first.start].isspace():
                yield "same", " "
            yield "new", revision[first.start : last.end]
            if not position and revision[last.end : last.end + 1].isspace():
                yield "same", " "
    yield "same", draft[position:]


def format_word_diff(draft: str, revision: str) -> str:
    """Format as `git diff --word-diff` does: `He [-go-]{+goes+} home.`"""
    templates = {"same": "{}", "old": "[-{}-]", "new": "{{+{}+}}"}
    return "".join(templates[kind].format(text) for kind, text in iter_diff_segments(draft, revision))
