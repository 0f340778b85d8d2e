"""Edits with their sentence context and calibrated probability."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from altrans.checker.checker import Correction
from altrans.checker.segmentation import segment_text
from altrans.classroom.report.coefficients import compute_logit, load_coefficients, sigmoid
from altrans.classroom.report.findings import EditId, Essay
from altrans.text.edits import Span

_NEARBY_EDIT_DISTANCE = 12
"""In characters. Edits closer than this are often parts of one larger error."""


@dataclass(frozen=True, slots=True)
class EditAnnotation:
    id: EditId
    essay: Essay
    edit: Correction
    sentence_span: Span

    @property
    def left_context(self) -> str:
        return self.essay.text[self.sentence_span[0] : self.edit.start]

    @property
    def original(self) -> str:
        return self.essay.text[self.edit.start : self.edit.end]

    @property
    def right_context(self) -> str:
        return self.essay.text[self.edit.end : self.sentence_span[1]]

    @property
    def correction_key(self) -> tuple[str, str]:
        return self.original.strip().casefold(), self.edit.replacement.strip().casefold()

    @property
    def features(self) -> dict[str, float]:
        edit, index = self.edit, self.id[1]
        confidence = min(max(edit.confidence, 0.01), 0.99)
        neighbors = [other for other in self.essay.edits[max(index - 1, 0) : index + 2] if other is not edit]
        distances = [max(other.start - edit.end, edit.start - other.end) for other in neighbors]
        return {
            "bias": 1,
            "confidence": math.log(confidence / (1 - confidence)),
            "has_nearby_edit": any(distance < _NEARBY_EDIT_DISTANCE for distance in distances),
            f"kind: {edit.kind}": 1,
        }

    @property
    def probability(self) -> float:
        """Probability that an annotator would make the same edit."""
        return sigmoid(compute_logit(load_coefficients("edits")["weights"], self.features))


def annotate_edits(essay_index: int, essay: Essay) -> Iterator[EditAnnotation]:
    spans = [(window.start, window.end) for window in segment_text(essay.text)] or [(0, 0)]
    for index, edit in enumerate(essay.edits):
        start, end = spans[max(bisect_right(spans, edit.start, key=lambda span: span[0]) - 1, 0)]
        yield EditAnnotation((essay_index, index), essay, edit, (min(start, edit.start), max(end, edit.end)))
