"""Coefficients that map a language model's features for an edit to the log-odds that a human makes it."""

from pathlib import Path
from typing import Literal, get_args

from pydantic import field_validator

from altrans.data.licenses import License
from altrans.errors import AltransError
from altrans.settings import Settings
from altrans.text.alignment import Change
from altrans.text.edit_types import EditType, classify_edit
from altrans.versioned import read_versioned_model

CALIBRATION_TYPES = sorted(
    {*get_args(EditType), "delete_content", "insert_content", "replace_content"} - {"content"}
)

CoefficientTable = dict[str, tuple[float, float, float]]
"""By edit type: the weights of the two features, and a bias."""


def get_calibration_type(change: Change) -> str:
    if (edit_type := classify_edit(change)) != "content":
        return edit_type
    return "delete_content" if not change.new else "replace_content" if change.old else "insert_content"


class Calibration(Settings):
    format: Literal[1] = 1
    judge: str
    terms: License
    kinds: CoefficientTable

    @field_validator("kinds")
    @classmethod
    def _check_edit_types(cls, kinds: CoefficientTable) -> CoefficientTable:
        if missing := [edit_type for edit_type in CALIBRATION_TYPES if edit_type not in kinds]:
            raise ValueError(f"edit type '{missing[0]}' is missing")
        return kinds

    @classmethod
    def from_file(cls, judge: str, path: Path | str | None) -> "Calibration":
        """Load `path`, or the packaged calibration of `judge` if `path` is None."""
        file = Path(path) if path else Path(__file__).with_name("calibrations") / f"{judge}.json"
        calibration = read_versioned_model(cls, file)
        if calibration.judge != judge:
            raise AltransError(f"{file} was fitted for {calibration.judge}, not for {judge}")
        return calibration
