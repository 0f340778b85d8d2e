"""Document-level decoding: the policy's edits, without those that are filtered or unstable."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from rapidfuzz.distance import Levenshtein

from altrans.checker.edit_groups import group_dependent_edits, merge_edits
from altrans.checker.filters.edit_filters import EditFilter, UserDictionary
from altrans.checker.filters.meaning import MeaningFilter
from altrans.checker.filters.style import NO_STYLE, StyleMatcher
from altrans.checker.segmentation import SentenceWindow, segment_text
from altrans.text.alignment import split_word_texts
from altrans.text.decoding import IterativeDecoder
from altrans.text.edits import TextEdit, apply_edits
from altrans.text.features import FloatArray

_UNDO_DISTANCE = 20
"""The distance in characters within which a later edit can revert an edit, e.g. of a repeated word."""


@dataclass(frozen=True, slots=True)
class EditPipeline:
    decoder: IterativeDecoder
    threshold: float
    passes: int
    style: StyleMatcher = NO_STYLE

    def find_edits(
        self, texts: Sequence[str], images: Sequence[FloatArray | None], words: UserDictionary
    ) -> list[list[TextEdit]]:
        """Return each text's edits, sorted and disjoint. Decoding a revision again hits the prediction cache."""
        edits = self._decode_texts(texts, images, words)
        pending = [n for n, row in enumerate(edits) if row]
        while pending:
            revisions = [apply_edits(texts[n], edits[n]) for n in pending]
            next_edits = self._decode_texts(revisions, [images[n] for n in pending], words)
            counts = [len(row) for row in edits]
            for n, revision, later_edits in zip(pending, revisions, next_edits, strict=True):
                edits[n] = _drop_unstable_edits(texts[n], edits[n], revision, later_edits)
            pending = [n for n in pending if 0 < len(edits[n]) < counts[n]]
        return edits

    def _decode_texts(
        self, texts: Sequence[str], images: Sequence[FloatArray | None], words: UserDictionary
    ) -> list[list[TextEdit]]:
        segmentations = [segment_text(text) for text in texts]
        jobs = [(n, window) for n, row in enumerate(segmentations) for window in row]
        revisions = self.decoder.correct_texts(
            [texts[n][window.start : window.end] for n, window in jobs],
            [images[n] for n, _ in jobs],
            threshold=self.threshold,
            passes=self.passes,
        )
        edits: list[list[TextEdit]] = [[] for _ in texts]
        get_filter = cache(lambda n: EditFilter(texts[n], segmentations[n], words, self.style))
        for (n, window), revision in zip(jobs, revisions, strict=True):
            # An edit of the previous window may extend into this one.
            min_start = edits[n][-1].end if edits[n] else 0
            shifted = (edit.shift_by(window.start) for edit in revision.edits)
            if proposals := [e for e in shifted if e.start in window.edit_range and e.start >= min_start]:
                allowed = _filter_edits(texts[n], proposals, window, get_filter(n))
                edits[n] += self._select_safe_edits(texts[n], allowed, window, images[n] is not None)
        return edits

    def _select_safe_edits(
        self, text: str, edits: list[TextEdit], window: SentenceWindow, has_image: bool
    ) -> list[TextEdit]:
        style_edits = (edit for edit in edits if self.style.find_violation(text, edit, window))
        exempt_words = {
            word for edit in style_edits for word in split_word_texts(text[edit.start : edit.end])
        }
        allows_synonyms = has_image or self.style.has_opaque_judge
        return MeaningFilter(text, window.start, window.end, allows_synonyms, exempt_words).select_edits(
            edits
        )


def _filter_edits(
    text: str, proposals: list[TextEdit], window: SentenceWindow, edit_filter: EditFilter
) -> list[TextEdit]:
    """Merge each group of dependent edits into one edit, or drop the group if any member is rejected."""
    accepted = []
    for group in group_dependent_edits(text, proposals):
        if all(edit_filter.is_allowed(edit, window) for edit in group):
            edit = merge_edits(text, group)
            variants = (replace(edit, replacement=new) for new in edit.alternatives)
            alternatives = tuple(v.replacement for v in variants if edit_filter.is_allowed(v, window))
            accepted.append(replace(edit, alternatives=alternatives))
    return accepted


def _drop_unstable_edits(
    draft: str, edits: list[TextEdit], revision: str, later_edits: list[TextEdit]
) -> list[TextEdit]:
    """Return the `edits` of `draft` that none of the `later_edits` of `revision` reverts."""
    starts, ends = [edit.start for edit in later_edits], [edit.end for edit in later_edits]
    accepted, shift = [], 0
    for edit in edits:
        start = edit.start + shift
        undo = TextEdit(start, start + len(edit.replacement), draft[edit.start : edit.end])
        nearby = later_edits[
            bisect_left(ends, start - _UNDO_DISTANCE) : bisect_right(starts, undo.end + _UNDO_DISTANCE)
        ]
        if not any(_is_closer_to(revision, other, undo) for other in nearby):
            accepted.append(edit)
        shift += edit.length_delta
    return accepted


def _is_closer_to(text: str, edit: TextEdit, target: TextEdit) -> bool:
    """Whether `edit` reduces the word edit distance from `text` to the result of `target`."""
    low, high = (
        max(min(edit.start, target.start) - _UNDO_DISTANCE, 0),
        max(edit.end, target.end) + _UNDO_DISTANCE,
    )
    context = text[low:high]
    expected, edited = (
        split_word_texts(apply_edits(context, [change.shift_by(-low)])) for change in (target, edit)
    )
    return Levenshtein.distance(edited, expected) < Levenshtein.distance(split_word_texts(context), expected)
