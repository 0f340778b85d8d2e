"""Selecting the edits of a sentence that preserve its meaning, whichever of them the user accepts."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from altrans.checker.edit_groups import merge_edits
from altrans.text.dictionary import is_in_dictionary
from altrans.text.edits import TextEdit, apply_edits
from altrans.text.meaning import count_meaning_violations
from altrans.text.negation import is_same_negative_word

_MAX_MERGED_LENGTH = 80


@dataclass(frozen=True, slots=True)
class MeaningFilter:
    """Checks edits of `text[start:end]`. Their offsets index `text`."""

    text: str
    start: int
    end: int
    allows_synonyms: bool
    exempt_words: Container[str]

    def select_edits(self, edits: Sequence[TextEdit]) -> list[TextEdit]:
        """Return edits that are safe alone and together. Of two that conflict, the more confident is kept."""
        candidates = [
            replace(edit, alternatives=tuple(self._iter_safe_alternatives(edit)))
            for edit in self._select_safe_alone(edits)
        ]
        if len(candidates) < 2 or self._is_compatible(candidates):
            return candidates
        selected: list[TextEdit] = []
        for edit in sorted(candidates, key=lambda edit: -edit.confidence):
            extended = sorted([*selected, edit], key=candidates.index)
            if self._is_compatible(extended):
                selected = extended
        return selected

    def _select_safe_alone(self, edits: Sequence[TextEdit]) -> list[TextEdit]:
        """An edit that is safe only with its neighbors, such as half of a moved "not", is merged with them."""
        selected: list[TextEdit] = []
        index = 0
        while index < len(edits):
            edit = edits[index]
            size = next((n for n in (1, 2, 3) if self._is_safe_group(edits[index : index + n])), 0)
            if size:
                selected.append(merge_edits(self.text, edits[index : index + size]))
            elif selected and self._is_safe_group([selected[-1], edit]):
                selected[-1] = merge_edits(self.text, [selected[-1], edit])
            elif respelling := self._find_negative_respelling(edit):
                selected.append(replace(edit, replacement=respelling, alternatives=()))
            index += max(size, 1)
        return selected

    def _find_negative_respelling(self, edit: TextEdit) -> str | None:
        """For a rejected "ilogical" to "logical", return "illogical" if the policy ranked it as an alternative."""
        old = self.text[edit.start : edit.end].lower()
        alternatives = () if is_in_dictionary(old) else self._iter_safe_alternatives(edit)
        return next((new for new in alternatives if is_same_negative_word(old, new.lower())), None)

    def _iter_safe_alternatives(self, edit: TextEdit) -> Iterator[str]:
        return (new for new in edit.alternatives if self._is_safe([replace(edit, replacement=new)]))

    def _is_compatible(self, edits: Sequence[TextEdit]) -> bool:
        """Also checks adjacent pairs, which can double a word that a third edit would change again."""
        pairs = (pair for pair in pairwise(edits) if not self.text[pair[0].end : pair[1].start].strip())
        return self._is_safe(edits) and all(map(self._is_safe, pairs))

    def _is_safe_group(self, edits: Sequence[TextEdit]) -> bool:
        return (len(edits) == 1 or edits[-1].end - edits[0].start <= _MAX_MERGED_LENGTH) and self._is_safe(
            edits
        )

    def _is_safe(self, edits: Sequence[TextEdit]) -> bool:
        draft = self.text[self.start : self.end]
        revision = apply_edits(draft, [edit.shift_by(-self.start) for edit in edits])
        return not count_meaning_violations(
            draft, revision, allows_synonyms=self.allows_synonyms, exempt_words=self.exempt_words
        )
