"""Formatting a document's edits as JSON or as a word diff."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby

from altrans.checker.checker import Correction, CorrectionResult
from altrans.checker.documents.segments import find_line_starts
from altrans.text.edits import TextEdit, apply_edits

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff]")


def format_json(
    name: str, source: str, result: CorrectionResult, policy: str, *, is_transcript: bool = False
) -> str:
    """Return one line. Offsets count the code points of `source`; lines and columns count from 1."""
    starts = find_line_starts(source)
    edits = []
    for edit in result.edits:
        line = bisect_right(starts, edit.start)
        position = {"line": line, "column": edit.start - starts[line - 1] + 1}
        edits.append(asdict(edit) | {"original": source[edit.start : edit.end]} | position)
    transcript = {"transcript": source} if is_transcript else {}
    return (
        json.dumps({"file": name, "policy": policy, **transcript, "text": result.text, "edits": edits}) + "\n"
    )


def format_diff(name: str, source: str, result: CorrectionResult, *, color: bool) -> str:
    """Return each changed line in the format of `git diff --word-diff`, followed by its explanations."""
    starts = [*find_line_starts(source), len(source) + 1]
    lines = []
    for line, group in groupby(result.edits, lambda edit: bisect_right(starts, edit.start)):
        edits, start = list(group), starts[line - 1]
        text = source[start : max(starts[line], edits[-1].end)].rstrip("\r\n")
        diff = apply_edits(_CONTROL_CHARACTER.sub(" ", text), _annotate_edits(source, edits, start, color))
        lines += [f"{name}:{line}: {diff.strip()}\n", *(f"  {edit.explanation}\n" for edit in edits)]
    return "".join(lines)


def _annotate_edits(source: str, edits: list[Correction], offset: int, color: bool) -> Iterator[TextEdit]:
    removed, added = ("\x1b[31m{}\x1b[0m", "\x1b[32m{}\x1b[0m") if color else ("{}", "{}")
    for edit in edits:
        old, new = source[edit.start : edit.end], edit.replacement
        annotation = (old and removed.format(f"[-{old}-]")) + (new and added.format(f"{{+{new}+}}"))
        yield TextEdit(edit.start - offset, edit.end - offset, annotation)
