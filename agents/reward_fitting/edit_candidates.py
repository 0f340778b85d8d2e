"""A policy's candidate edits, each applied alone and labeled against the human corrections."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from altrans.agents.policy import Policy
from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.models.language.edit_context import DraftEdit
from altrans.text.alignment import Change, align_edits
from altrans.text.features import FloatArray
from altrans.text.rendering import revise_text

MIN_TRAINING_PROBABILITY = 0.05
_MIN_EXAMPLES_PER_CLASS = 10


class EditProposal(NamedTuple):
    record: Record
    text: str
    """The draft with only this edit applied."""

    change: Change
    probability: float
    is_correct: bool | None
    """Whether an annotator made the same change. None if the record has no corrections."""

    @property
    def edit(self) -> DraftEdit:
        return self.record.draft, self.change


def propose_edits(
    policy: Policy,
    records: Sequence[Record],
    images: Sequence[FloatArray | None] | None = None,
    min_probability: float = 0.03,
) -> list[EditProposal]:
    """Decode one pass over each draft. Actions that give the same text are merged, and their probabilities summed."""
    drafts = [record.draft for record in records]
    predictions = policy.create_decoder().predict_texts(drafts, images or [None] * len(records))
    proposals = []
    for record, prediction in zip(records, predictions, strict=True):
        gold_keys = {change.key for text in record.corrections for change in align_edits(record.draft, text)}
        probabilities = defaultdict[str, float](float)
        for slot, rank in np.argwhere(prediction.probabilities > min_probability).tolist():
            actions = {slot: int(prediction.actions[slot, rank])}
            text = revise_text(record.draft, actions, policy.manifest.vocabulary)
            probabilities[text] += float(prediction.probabilities[slot, rank])
        for text, probability in probabilities.items():
            for change in align_edits(record.draft, text)[:1]:
                is_correct = change.key in gold_keys if record.corrections else None
                proposals.append(EditProposal(record, text, change, min(probability, 1.0), is_correct))
    return proposals


def sample_corrected_records(records: Sequence[Record], max_count: int) -> list[Record]:
    indices = [index for index, record in enumerate(records) if record.corrections]
    return [records[index] for index in random.Random(0).sample(indices, min(max_count, len(indices)))]


def propose_labeled_edits(policy: Policy, corrected: Sequence[Record]) -> list[EditProposal]:
    """Training examples for a judge."""
    proposals = propose_edits(policy, corrected, min_probability=MIN_TRAINING_PROBABILITY)
    correct_count = sum(bool(proposal.is_correct) for proposal in proposals)
    if min(correct_count, len(proposals) - correct_count) < _MIN_EXAMPLES_PER_CLASS:
        raise AltransError(
            f"{correct_count} of the {len(proposals)} proposed edits match a human correction: a judge needs "
            f"at least {_MIN_EXAMPLES_PER_CLASS} that match and {_MIN_EXAMPLES_PER_CLASS} that do not"
        )
    return proposals
