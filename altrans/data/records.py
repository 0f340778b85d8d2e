"""The unit of every corpus: one sentence with its annotations."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from altrans.text.edits import Span


@dataclass(frozen=True, slots=True)
class Record:
    draft: str
    """One sentence of raw, untokenized text."""

    corrections: tuple[str, ...] = ()
    """The corrected sentence, one per annotator. Empty if the draft is not annotated."""

    clean: bool = False
    """The draft is known to be correct, so training corrupts it with synthetic errors."""

    flagged: tuple[Span, ...] = ()
    """Character spans of the draft that an annotator marked as errors without correcting them."""

    before: str = ""
    """The previous sentence of the essay."""

    after: str = ""
    """The next sentence of the essay."""

    picture: Path | None = None
    """The image that the draft describes."""

    group: str = ""
    """The writer, or else the essay or image. A group is never split between training and held-out data."""

    origin: str = ""
    """File and line, for error messages."""

    fields: Mapping[str, Any] = field(default_factory=dict)
    """The source's other columns, for custom judges."""

    @property
    def has_answer(self) -> bool:
        """Whether the record is labeled: it has corrections, or it is clean."""
        return bool(self.corrections) or self.clean
