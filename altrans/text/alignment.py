"""Word-level differences between a draft and a revision."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import Indel

from altrans.text.inflections import get_lemmas
from altrans.text.tokenization import normalize_quotes, split_words

_ANCHOR_WORDS = 2
_MAX_ALIGNMENT_CELLS = 2500


class Change(NamedTuple):
    """The draft's words `[start:end]` are replaced by the revision's words starting at `new_start`."""

    start: int
    old: tuple[str, ...]
    new_start: int
    new: tuple[str, ...]

    @property
    def end(self) -> int:
        return self.start + len(self.old)

    @property
    def key(self) -> tuple[int, int, tuple[str, ...]]:
        """Identifies the edit within its draft, independently of the other edits in the revision."""
        return self.start, self.end, self.new

    @property
    def is_case_change(self) -> bool:
        return _lowercase_words(self.old) == _lowercase_words(self.new)


def split_word_texts(text: str) -> list[str]:
    return [normalize_quotes(word.text) for word in split_words(text)]


def align_edits(draft: str, revision: str) -> list[Change]:
    """Return span-level changes: an insertion or deletion is merged with an adjacent change."""
    merged: list[Change] = []
    for step in align_words(draft, revision):
        last = merged[-1] if merged else None
        if last and last.end == step.start and _should_merge(last, step):
            merged[-1] = last._replace(old=last.old + step.old, new=last.new + step.new)
        else:
            merged.append(step)
    return merged


def _should_merge(left: Change, right: Change) -> bool:
    after_punctuation = not "".join(left.old + left.new).isalnum()
    if after_punctuation:
        return right.is_case_change
    return "".join(right.old + right.new).isalnum() and not (
        left.old and left.new and right.old and right.new
    )


@lru_cache(maxsize=4096)
def align_words(draft: str, revision: str) -> tuple[Change, ...]:
    """Return atomic changes: one word inserted, deleted or replaced, or two joined, split or swapped."""
    if draft == revision:
        return ()
    old, new = split_word_texts(draft), split_word_texts(revision)
    changes: list[Change] = []
    i = j = 0
    for block in Indel.opcodes(old, new).as_matching_blocks():
        at_edge = block.a == block.b == 0 or (block.a + block.size, block.b + block.size) == (
            len(old),
            len(new),
        )
        # A single matching word is not an anchor, because it may be half of a swap.
        if block.size >= _ANCHOR_WORDS or at_edge or (block.a - i) * (block.b - j) > _MAX_ALIGNMENT_CELLS:
            changes += _align_segment(old[i : block.a], new[j : block.b], i, j)
            i, j = block.a + block.size, block.b + block.size
    return tuple(changes)


def _align_segment(old: list[str], new: list[str], start: int, new_start: int) -> list[Change]:
    best: dict[tuple[int, int], tuple[float, int, int]] = {(0, 0): (0.0, 0, 0)}
    for i in range(len(old) + 1):
        for j in range(len(new) + 1):
            for cost, old_count, new_count in _iter_transitions(old[i : i + 2], new[j : j + 2]):
                total, cell = best[i, j][0] + cost, (i + old_count, j + new_count)
                if cell not in best or total < best[cell][0] - 1e-9:
                    best[cell] = (total, i, j)
    path = []
    end, new_end = len(old), len(new)
    while end or new_end:
        _, i, j = best[end, new_end]
        if old[i:end] != new[j:new_end]:
            path.append(Change(start + i, tuple(old[i:end]), new_start + j, tuple(new[j:new_end])))
        end, new_end = i, j
    return path[::-1]


def _iter_transitions(old: list[str], new: list[str]) -> Iterator[tuple[float, int, int]]:
    """Yield the cost of each alignment operation, with the word counts consumed from `old` and `new`."""
    if old:
        yield 1.0, 1, 0
    if new:
        yield 1.0, 0, 1
    if not (old and new):
        return
    yield _get_replacement_cost(old[0], new[0]), 1, 1
    if len(old) == 2 and _join_pair(old) == new[0].lower():
        yield 0.6, 2, 1
    if len(new) == 2 and _join_pair(new) == old[0].lower():
        yield 0.6, 1, 2
    if len(old) == 2 and _lowercase_words(old) == _lowercase_words(new[::-1]) and "".join(old).isalpha():
        yield 1.1, 2, 2


def _lowercase_words(words: Sequence[str]) -> list[str]:
    return [word.lower() for word in words]


def _join_pair(pair: list[str]) -> str:
    return (pair[0] + (pair[1].removeprefix("'") or " ")).lower()


@lru_cache(maxsize=100_000)
def _get_replacement_cost(old: str, new: str) -> float:
    if old.lower() == new.lower():
        return 0.0 if old == new else 0.1
    if old[-1].isalnum() != new[-1].isalnum():
        return 1.95
    if get_lemmas(old) & get_lemmas(new):
        return 0.6
    return 0.6 + Indel.normalized_distance(old.lower(), new.lower())
