"""Supervised examples: states with their gold actions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from altrans.data.records import Record
from altrans.models.vision.caption_words import is_word_substitution
from altrans.text.actions import FLAG, KEEP, ActionVocabulary
from altrans.text.alignment import align_words
from altrans.text.features import Batch, Featurizer, IntArray, Window, collate_windows
from altrans.text.oracle import derive_actions
from altrans.text.rendering import revise_text
from altrans.text.tokenization import split_words

_APPLIED_EDIT_FRACTION = 0.75
"""The fraction of the first pass's edits that a later-pass example has applied."""


class Example(NamedTuple):
    text: str
    window: Window
    actions: IntArray  # [slots]
    record: Record


class ExampleBatch(NamedTuple):
    """Collated examples, as NumPy arrays. Image features are added when the batch is trained on."""

    inputs: Batch
    actions: IntArray  # [slots]
    error_slots: IntArray  # the slots whose gold action is not KEEP
    is_labeled: NDArray[np.bool_]  # [slots]
    unlabeled_texts: list[str]
    records: list[Record]
    """Empty unless a record has an image."""


def collate_examples(examples: Sequence[Example]) -> ExampleBatch:
    actions = np.concatenate([example.actions for example in examples])
    slot_counts = [len(example.actions) for example in examples]
    records = [example.record for example in examples]
    return ExampleBatch(
        collate_windows([example.window for example in examples]),
        actions,
        np.flatnonzero(actions != KEEP),
        np.repeat([bool(record.corrections) for record in records], slot_counts),
        [example.text for example in examples if not example.record.corrections],
        records if any(record.picture for record in records) else [],
    )


def make_examples(
    record: Record,
    featurizer: Featurizer,
    vocabulary: ActionVocabulary,
    later_pass_fraction: float,
    rng: np.random.Generator,
) -> Iterator[Example]:
    """Yield the draft's examples and, for `later_pass_fraction` of records, a partially corrected state's."""
    correction = (
        record.corrections[rng.integers(len(record.corrections))] if record.corrections else record.draft
    )
    draft = _correct_visual_words(record, correction, vocabulary)
    actions = derive_actions(draft, correction, vocabulary)
    states = [(draft, _get_flag_actions(record) | actions)]
    if not record.flagged and rng.random() < later_pass_fraction:
        applied = {slot: action for slot, action in actions.items() if rng.random() < _APPLIED_EDIT_FRACTION}
        if (intermediate := revise_text(draft, applied, vocabulary)) != draft:
            states.append((intermediate, derive_actions(intermediate, correction, vocabulary)))
    for text, gold_actions in states:
        for window in featurizer.encode_windows(text):
            yield Example(
                text, window, np.array([gold_actions.get(slot, KEEP) for slot in window.slots]), record
            )


def _correct_visual_words(record: Record, correction: str, vocabulary: ActionVocabulary) -> str:
    """Return the draft with its visual words corrected: the text heads cannot predict those edits."""
    if not (record.picture and vocabulary.visual_words) or record.flagged:
        return record.draft
    ids = vocabulary.visual_ids
    actions = {
        step.start + 1: ids[step.new[0].lower()]
        for step in align_words(record.draft, correction)
        if is_word_substitution(step) and step.old[0].lower() in ids and step.new[0].lower() in ids
    }
    return revise_text(record.draft, actions, vocabulary)


def _get_flag_actions(record: Record) -> dict[int, int]:
    words = split_words(record.draft) if record.flagged else []
    return {
        slot: FLAG
        for slot, word in enumerate(words, start=1)
        if any(word.start < end and start < word.end for start, end in record.flagged)
    }
