"""Detects unreliable rows in feedback store format 1.

The page that wrote them could apply a decision in place of the essay's last pending edit. An accepted edit was
then applied twice ("She hashas a cat."), and a rejected edit stayed in `suggestion`.
"""

import re
from itertools import combinations_with_replacement

from altrans.checker.server.feedback import RANDOM_WRITER_ID_PATTERN
from altrans.classroom.store import StoredFeedback
from altrans.text.alignment import align_words
from altrans.text.tokenization import split_words


def is_unreliable(row: StoredFeedback) -> bool:
    if row.format_version > 1 or row.offered is None or not re.match(RANDOM_WRITER_ID_PATTERN, row.writer):
        return False
    if row.verdict == "accept":
        return row.suggestion != row.offered
    if row.verdict == "reject":  # Any edit left in `suggestion` may be the rejected one.
        return row.suggestion != row.draft
    return row.verdict == "rewrite" and _has_repeated_edit(row.draft, row.offered, row.suggestion)


def _has_repeated_edit(draft: str, offered: str, suggestion: str) -> bool:
    """Whether `suggestion` is `offered` up to an edit, a replacement, and `draft` from that or an earlier edit."""
    draft_ends, offered_ends = ([0, *(word.end for word in split_words(text))] for text in (draft, offered))
    for chosen, last in combinations_with_replacement(align_words(draft, offered), 2):
        prefix, suffix = (
            offered[: offered_ends[last.new_start + len(last.new)]],
            draft[draft_ends[chosen.end] :],
        )
        if not (suggestion.startswith(prefix) and suggestion[len(prefix) :].endswith(suffix)):
            continue
        replacement = suggestion[len(prefix) : len(suggestion) - len(suffix)]
        # A separate word after a substitution is the writer's own: the fault left no space there.
        if chosen != last or (replacement and not (chosen.old and replacement[0].isspace())):
            return True
    return False
