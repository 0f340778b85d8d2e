"""Knowledge distillation: the student learns a frozen teacher policy's action distribution at every slot."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from altrans.agents.network import EncoderOutput
from altrans.agents.policy import Policy
from altrans.agents.supervised.examples import Example
from altrans.text.actions import FIXED_ACTIONS
from altrans.text.features import Batch, Window, collate_windows

_EDIT_SLOT_FRACTION = 1 / 3
"""The edit heads run on this fraction of slots, those where the teacher finds an error most probable."""


class Teacher:
    """The teacher may use another tokenizer, since actions are per word. The student must have all its phrases."""

    def __init__(self, teacher: Policy, student: Policy) -> None:
        self._network, self._featurizer, self._student = teacher.network, teacher.featurizer, student.network
        self._network.encoder.merge_lora()
        self._decoder, self._threshold = teacher.create_decoder(), teacher.manifest.threshold
        self._shares_tokenizer = (
            teacher.featurizer.tokenizer.get_vocab() == student.featurizer.tokenizer.get_vocab()
        )
        phrase_ids = [student.manifest.vocabulary.ids[phrase] for phrase in teacher.manifest.vocabulary.ids]
        self._student_actions = student.network.copy_to_device([*range(len(FIXED_ACTIONS)), *phrase_ids])

    def apply_one_pass(self, texts: Sequence[str]) -> list[str]:
        """Return the texts that one pass of the teacher's edits changes, after that pass."""
        outputs = self._decoder.correct_texts(texts, [None] * len(texts), threshold=self._threshold, passes=1)
        return [output.text for output in outputs if output.edits]

    def find_window(self, example: Example) -> Window | None:
        """Return the teacher's window for the example's slots, or None if it splits a long sentence elsewhere."""
        if self._shares_tokenizer:
            return example.window
        windows = self._featurizer.encode_windows(example.text)
        return next((window for window in windows if window.slots == example.window.slots), None)

    def collate_inputs(self, examples: Sequence[Example]) -> Batch | None:
        """Return the teacher's inputs, or None if they equal the student's."""
        if self._shares_tokenizer:
            return None
        return collate_windows([window for example in examples if (window := self.find_window(example))])

    def compute_expected_log_likelihood(
        self, inputs: Batch, student_encoded: EncoderOutput
    ) -> Tensor:  # [slots]
        """Return the expectation of the student's log π(action) under the teacher's distribution."""
        with torch.no_grad():
            encoded = self._network.encode_batch(self._network.move_to_device(inputs))
            error = self._network.compute_error_logits(encoded).sigmoid()
            weights, slots = error.topk(math.ceil(len(error) * _EDIT_SLOT_FRACTION), sorted=False)
            targets = self._network.compute_edit_log_probs(encoded.select_slots(slots)).exp()
        error_logits = self._student.compute_error_logits(student_encoded)
        edit_log_probs = self._student.compute_edit_log_probs(student_encoded.select_slots(slots))
        edit_term = weights * (targets * edit_log_probs.index_select(1, self._student_actions)).sum(1)
        detection_term = -binary_cross_entropy_with_logits(error_logits, error, reduction="none")
        return detection_term.index_add(0, slots, edit_term)
