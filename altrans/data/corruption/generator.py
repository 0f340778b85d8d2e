"""Synthetic error generation in clean text."""

import bisect
import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from altrans.data.corruption.captions import CaptionCorrupter
from altrans.data.corruption.learned_rules import learn_phrase_rules
from altrans.data.corruption.operations import (
    Corruption,
    CorruptionFunction,
    TaggedSentence,
    apply_corruptions,
)
from altrans.data.corruption.phrase_rules import PhraseRule, PhraseTable, read_phrase_rules
from altrans.data.corruption.rules import get_word_class_rules
from altrans.data.records import Record
from altrans.data.store import sample_evenly
from altrans.text.pos_tagging import Tag

UNCHANGED_FRACTION = 0.32
_VISUAL_ERROR_FRACTION = 0.6
"""The fraction of corrupted captions in which a word contradicts the image."""

_COMBINED_ERROR_FRACTION = 0.3
_SEVERITY_SHAPE = 3.0
"""Each sentence's rates are scaled by a gamma variate of this shape and mean 1, to model writers' levels."""

_MAX_ATTEMPTS = 6
_MIN_TRAINING_PAIRS = 1_000
_MAX_TRAINING_PAIRS = 40_000
_RULE_SCALE_WITH_LEARNED = 0.4
"""Learned rules cover only words seen in errors, so built-in rules stay active at this scale."""


class _RuleDistribution(NamedTuple):
    """The corruptions that apply to a word, with the cumulative sum of their rates."""

    cumulative_rates: list[float]
    functions: list[CorruptionFunction]


class ErrorMaker:
    """Converts clean records to (corrupted, correct) pairs. Picklable, and deterministic for a seed."""

    def __init__(
        self, learned: Sequence[tuple[PhraseRule, float]] = (), captions: CaptionCorrupter | None = None
    ) -> None:
        self.captions = captions
        self._rule_scale = _RULE_SCALE_WITH_LEARNED if learned else 1.0
        builtin = ((rule, rate * self._rule_scale) for rule, rate in read_phrase_rules("learner_errors.txt"))
        self._phrases = PhraseTable(
            itertools.chain(builtin, read_phrase_rules("textbook_errors.txt"), learned)
        )
        self._distributions: dict[tuple[str, Tag, str], _RuleDistribution] = {}

    @classmethod
    def for_records(cls, records: Sequence[Record]) -> "ErrorMaker":
        """Use the built-in rules, plus rules learned from `records` if they have enough corrections or captions."""
        corrected = sample_evenly(records, lambda r: r.corrections and not r.picture, _MAX_TRAINING_PAIRS)
        pairs = [(r.draft, r.corrections[0]) for r in corrected]
        captions = [
            r.draft for r in sample_evenly(records, lambda r: r.clean and r.picture, _MAX_TRAINING_PAIRS)
        ]
        learned = list(learn_phrase_rules(pairs)) if len(pairs) >= _MIN_TRAINING_PAIRS else []
        return cls(learned, CaptionCorrupter(captions) if captions else None)

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_distributions": {}}

    def with_errors(
        self, record: Record, rng: np.random.Generator, unchanged_fraction: float = UNCHANGED_FRACTION
    ) -> Record:
        """Return a clean record with a corrupted draft and its text as the correction."""
        if not record.clean:
            return record
        # One NumPy draw seeds the standard generator, whose single draws are far cheaper.
        sampler = random.Random(int(rng.integers(2**63)))
        draft = (
            record.draft if sampler.random() < unchanged_fraction else self._corrupt_draft(record, sampler)
        )
        return replace(record, draft=draft, corrections=(record.draft,), clean=False)

    def _corrupt_draft(self, record: Record, sampler: random.Random) -> str:
        corruptions = []
        if self.captions and record.picture and sampler.random() < _VISUAL_ERROR_FRACTION:
            corruptions = (
                [visual_error.corruption]
                if (visual_error := self.captions.sample_corruption(record, sampler))
                else []
            )
        if corruptions and sampler.random() >= _COMBINED_ERROR_FRACTION:
            return apply_corruptions(record.draft, corruptions)
        sentence = TaggedSentence(record.draft)
        distribution = [self._get_distribution(sentence, index) for index in range(len(sentence.words))]
        for attempt in range(_MAX_ATTEMPTS):
            severity = sampler.gammavariate(_SEVERITY_SHAPE, 1 / _SEVERITY_SHAPE) * (1 + attempt / 2)
            draft = apply_corruptions(
                record.draft, [*corruptions, *_sample_corruptions(sentence, distribution, severity, sampler)]
            )
            if draft != record.draft and draft.strip():
                return draft
        return record.draft

    def _get_distribution(self, sentence: TaggedSentence, index: int) -> _RuleDistribution:
        word, next_word = sentence.lower[index : index + 2]
        key = (word, sentence.tags[index], next_word if (word, next_word) in self._phrases else "")
        if (distribution := self._distributions.get(key)) is None:
            rules = [
                (rate * self._rule_scale, corrupt) for rate, corrupt in get_word_class_rules(word, key[1])
            ]
            all_rules = [
                *rules,
                *self._phrases.get_rules((word,)),
                *self._phrases.get_rules((word, next_word)),
            ]
            cumulative_rates = list(itertools.accumulate(rate for rate, _ in all_rules))
            distribution = self._distributions[key] = _RuleDistribution(
                cumulative_rates, [corrupt for _, corrupt in all_rules]
            )
        return distribution


def _sample_corruptions(
    sentence: TaggedSentence,
    distribution: Sequence[_RuleDistribution],
    severity: float,
    sampler: random.Random,
) -> Iterator[Corruption]:
    for index, (cumulative_rates, functions) in enumerate(distribution):
        # If the scaled rates sum to more than 1, sample in proportion to them.
        if (
            cumulative_rates
            and (point := sampler.random() * max(1 / severity, cumulative_rates[-1])) < cumulative_rates[-1]
        ):
            corruption = functions[bisect.bisect_right(cumulative_rates, point)](sentence, index, sampler)
            if corruption and not sentence.words[index].is_literal:
                yield corruption
