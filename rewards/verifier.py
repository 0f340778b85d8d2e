"""The learned edit verifier as a grammar judge."""

from collections.abc import Sequence
from pathlib import Path

from altrans.models.language.edit_context import DraftEdit
from altrans.models.language.verifier import Verifier
from altrans.rewards.edit_judge import EditJudge


class VerifierJudge(EditJudge):
    """`model` is the path of a file written by `altrans verifier`."""

    def __init__(self, model: str | Path) -> None:
        super().__init__()
        self._verifier = Verifier.from_file(model)
        self.terms = self._verifier.manifest.license

    def compute_log_odds(self, edits: Sequence[DraftEdit]) -> list[float]:
        return self._verifier.compute_log_odds(edits)
