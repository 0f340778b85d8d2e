"""The language-model baseline (Bryant and Briscoe 2018): apply the candidate edits that raise the likelihood."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rapidfuzz.distance import Prefix
from torch.utils.flop_counter import FlopCounterMode

from altrans.models.language.edit_context import TokenIds
from altrans.models.language.language_model import CausalModel, ScoringQuery
from altrans.text.actions import capitalize
from altrans.text.dictionary import is_in_dictionary, suggest_spellings
from altrans.text.edits import TextEdit, apply_edits
from altrans.text.inflections import get_inflections
from altrans.text.tokenization import split_words
from altrans.text.word_lists import parse_word_list

DEFAULT_MODEL = "distilbert/distilgpt2"
MIN_GAIN_NATS = 4.0
"""The gain in log-probability that an edit must exceed. Tuned on 200 sentences of FCE dev."""

_ARTICLES = parse_word_list("a an the")
_PREPOSITIONS = parse_word_list("about at by for from in of on to with")
_SPELLING_COUNT = 4
_SHORTLIST_SIZE = 8
_CHUNK = re.compile(r"\S.{0,249}(?=\s|$)")  # Shorter than any model's context, and split between words.
_NEXT_WORDS = re.compile(r"\S*(?:\s+\S+){0,3}")


class _Candidate(NamedTuple):
    edit: TextEdit
    prefix: TokenIds
    """The common prefix of the draft and the revision."""

    continuation: TokenIds
    """The revision's tokens after `prefix`, up to three words past the edit."""

    edit_end: int
    window_end: int
    """The indices in the draft's tokens of the end of the edit, and of those three words."""

    def compute_surprisal(self, draft_log_probs: list[float]) -> float:
        """Of the replaced tokens. The next token has half weight: it may signal an error, or just be rare."""
        replaced = draft_log_probs[len(self.prefix) : self.edit_end]
        return -sum(replaced) - sum(draft_log_probs[self.edit_end : self.edit_end + 1]) / 2


class LanguageModelCorrector:
    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        self._model = CausalModel(model)
        self.parameter_count = self._model.parameter_count

    def correct_text(self, text: str) -> str:
        return _CHUNK.sub(lambda chunk: apply_best_edits(chunk[0], self.compute_gains(chunk[0])), text)

    def count_flops(self, text: str) -> int:
        with FlopCounterMode(display=False) as counter:
            self.correct_text(text)
        return counter.get_total_flops()

    def compute_gains(self, text: str) -> dict[TextEdit, float]:
        """The change in log-probability from each shortlisted edit, up to three words after it."""
        if not (edits := list(generate_candidate_edits(text))):
            return {}
        draft = self._encode_text(text)
        candidates = [self._build_candidate(text, edit, draft) for edit in edits]
        draft_queries = [ScoringQuery(draft[:index], (token,)) for index, token in enumerate(draft)]
        first_token_queries = [ScoringQuery(c.prefix, c.continuation[:1]) for c in candidates]
        log_probs = self._model.compute_log_probs(draft_queries + first_token_queries)
        draft_log_probs = log_probs[: len(draft)]
        ranked = sorted(
            zip(log_probs[len(draft) :], candidates, strict=True),
            key=lambda pair: -pair[0] - pair[1].compute_surprisal(draft_log_probs),
        )
        shortlist = [
            c
            for rank, (_, c) in enumerate(ranked)
            if rank < _SHORTLIST_SIZE or not is_in_dictionary(text[c.edit.start : c.edit.end].strip())
        ]
        revised = self._model.compute_log_probs([ScoringQuery(c.prefix, c.continuation) for c in shortlist])
        return {
            c.edit: log_prob - sum(draft_log_probs[len(c.prefix) : c.window_end])
            for c, log_prob in zip(shortlist, revised, strict=True)
        }

    def _build_candidate(self, text: str, edit: TextEdit, draft: TokenIds) -> _Candidate:
        window = text[: edit.end] + _NEXT_WORDS.findall(text[edit.end :])[0]
        revision = self._encode_text(apply_edits(window, [edit]))
        prefix_length = max(min(Prefix.similarity(draft, revision), len(revision) - 1, len(draft) - 1), 0)
        ends = (max(len(self._encode_text(part)), prefix_length) for part in (text[: edit.end], window))
        return _Candidate(edit, revision[:prefix_length], revision[prefix_length:], *ends)

    def _encode_text(self, text: str) -> TokenIds:
        return tuple(self._model.tokenizer.encode(text, add_special_tokens=False))


def generate_candidate_edits(text: str) -> Iterator[TextEdit]:
    """Single-word substitutions from a confusion set, and deletions of an article or preposition."""
    for index, word in enumerate(split_words(text)):
        is_capitalized = word.text[0].isupper()
        if word.is_literal or not word.text.isalpha() or (is_capitalized and index):
            continue
        for substitute in _build_confusion_set(word.text.lower()):
            yield TextEdit(word.start, word.end, capitalize(substitute) if is_capitalized else substitute)
        if word.text in _ARTICLES + _PREPOSITIONS and text[: word.start].endswith(" "):
            yield TextEdit(word.start - 1, word.end, "")


def _build_confusion_set(word: str) -> list[str]:
    closed_class = next((words for words in (_ARTICLES, _PREPOSITIONS) if word in words), None)
    spellings = () if is_in_dictionary(word) else suggest_spellings(word, _SPELLING_COUNT)
    substitutes = closed_class or [*spellings, *get_inflections(word).values()]
    return [substitute for substitute in dict.fromkeys(substitutes) if substitute != word]


def apply_best_edits(text: str, gains: Mapping[TextEdit, float]) -> str:
    """Greedy by gain. An edit adjacent to a better one is dropped, since both may correct the same error."""
    selected: list[TextEdit] = []
    for edit in sorted(gains, key=lambda edit: -gains[edit]):
        is_isolated = all(edit.start > other.end + 1 or other.start > edit.end + 1 for other in selected)
        if gains[edit] > MIN_GAIN_NATS and is_isolated:
            selected.append(edit)
    return apply_edits(text, sorted(selected, key=lambda edit: edit.start))
