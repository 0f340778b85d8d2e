"""`results.json`: a run's held-out sentences and evaluations. Reading it needs neither torch nor the corpus."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.evaluation.validation_metrics import count_edit_matches
from altrans.files import write_atomically
from altrans.settings import Settings
from altrans.versioned import read_versioned_model

START_PHASE = "start"
"""The phase and label of the evaluation that precedes all training."""

_MAX_SAMPLE_CHARACTERS = 160


class Evaluation(Settings):
    phase: str
    label: str
    metrics: dict[str, float]
    """F0.5, precision and recall only if the data has corrections; reward only if the run has judges."""

    revisions: list[str]
    scored_revisions: list[str] | None = None
    """The revisions from which F0.5 is computed, if they differ: edits that preference judges reward are reverted."""

    is_selected: bool = False
    """Whether the policy was the best so far, and was saved. Formats 1 and 2 did not record it."""

    progress: float = 1.0
    """The completed fraction of the phase."""

    is_diverged: bool = False
    """Whether a divergence check stopped the run at this evaluation."""

    @property
    def is_intermediate(self) -> bool:
        return self.progress < 1


def migrate_evaluation(stored: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 stored progress only in the label, rounded to a percentage. Take its upper bound."""
    percentage = re.search(r"(\d+)%$", str(stored.get("label")))
    return {**stored, "progress": min((int(percentage[1]) + 0.5) / 100, 0.999) if percentage else 1.0}


class Results(Settings):
    format: Literal[1, 2, 3] = 3
    """Formats 1 and 2 are migrated to 3 on load."""

    fingerprint: str
    """Fingerprint of the corpus."""

    drafts: list[str]
    corrections: list[tuple[str, ...]]
    evaluations: list[Evaluation]
    judge_statistics: dict[str, dict[str, float]] = Field(default_factory=dict)
    """Totals over RL by `term.judge`: `scored`, `rewarded`, `score_sum`, `score_squares` and `seconds`."""

    judge_warnings: dict[str, str] = Field(default_factory=dict)
    """Why RL learned nothing from a judge, by `term.judge`."""

    @model_validator(mode="before")
    @classmethod
    def _migrate_format(cls, stored: Any) -> Any:
        if stored.get("format") not in (1, 2) or not isinstance(
            evaluations := stored.get("evaluations"), list
        ):
            return stored
        migrated = [migrate_evaluation(item) if isinstance(item, dict) else item for item in evaluations]
        return {**stored, "format": 3, "evaluations": migrated}

    @classmethod
    def from_records(cls, fingerprint: str, records: Sequence[Record]) -> Self:
        drafts, corrections = [record.draft for record in records], [record.corrections for record in records]
        return cls(fingerprint=fingerprint, drafts=drafts, corrections=corrections, evaluations=[])

    @property
    def best_evaluation(self) -> Evaluation:
        selected = [evaluation for evaluation in self.evaluations if evaluation.is_selected]
        if selected:
            return selected[-1]
        return max(
            reversed(self.evaluations), key=lambda item: (item.metrics.get("f_half", 0), not item.is_diverged)
        )

    def get_judge_change(self, judge: str) -> tuple[float, float] | None:
        """The held-out reward from `term.judge` before RL and at RL's latest evaluation."""
        key = f"judge_reward/{judge}"
        values = {item.phase == "rl": item.metrics[key] for item in self.evaluations if key in item.metrics}
        return (values[False], values[True]) if len(values) == 2 else None

    @property
    def records(self) -> list[Record]:
        return [Record(*pair) for pair in zip(self.drafts, self.corrections, strict=True)]

    def compute_edit_counts(self, evaluation: Evaluation) -> np.ndarray:  # [sentences, (tp, fp, fn)]
        pairs = zip(self.records, evaluation.scored_revisions or evaluation.revisions, strict=True)
        return np.array([count_edit_matches(*pair) for pair in pairs])

    def sample_corrections(self, count: int) -> list[tuple[str, str]]:
        """Evenly spaced (draft, revision) pairs that the best policy changed, correctly or not."""
        pairs = zip(self.drafts, self.best_evaluation.revisions, strict=True)
        changed = [
            (draft, text) for draft, text in pairs if draft != text and len(draft) < _MAX_SAMPLE_CHARACTERS
        ]
        return changed[:: max(len(changed) // count, 1)][:count]

    def write_json(self, path: Path) -> None:
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(self.model_dump_json(), "utf-8")

    @classmethod
    def read_json(cls, path: Path) -> Self:
        if not path.is_file():
            raise AltransError(f"{path.parent} is not a run that has reached its first evaluation")
        return read_versioned_model(cls, path)
