"""The systems under evaluation: a function that corrects texts, or a file of precomputed outputs."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.markup import escape
from rich.progress import track

from altrans.errors import AltransError
from altrans.evaluation.benchmark import BenchmarkSentence, read_lines
from altrans.evaluation.detection import ScoredSpan
from altrans.evaluation.tokens import Tokens, retokenize_revision

_LATENCY_SAMPLE_SIZE = 20
_BATCH_SENTENCES = 512
_WARM_UP_TEXT = "This sentense warm the system up."


@dataclass(frozen=True, slots=True)
class System:
    name: str

    correct: Callable[[Sequence[str], Sequence[Path | None]], Sequence[str]]
    """Maps raw drafts and their images to raw revisions."""

    error_probabilities: (
        Callable[[Sequence[str], Sequence[Path | None]], Sequence[Sequence[ScoredSpan]]] | None
    ) = None
    parameters: int | None = None
    flops: Callable[[str], int] | None = None


@dataclass(frozen=True, slots=True)
class OutputFile:
    name: str
    revisions: Sequence[Tokens]
    """One for every sentence of the benchmark."""


class SystemOutput(NamedTuple):
    revisions: Sequence[Tokens]
    error_probabilities: Sequence[Sequence[ScoredSpan]] | None = None
    cost: dict[str, float | None] | None = None

    def select_sentences(self, indices: Sequence[int]) -> "SystemOutput":
        probabilities = self.error_probabilities and [self.error_probabilities[index] for index in indices]
        return SystemOutput([self.revisions[index] for index in indices], probabilities, self.cost)


def read_outputs(path: Path, sentences: Sequence[BenchmarkSentence]) -> OutputFile:
    """One line for each sentence, read as raw or as tokenized text, whichever overlaps more with the drafts."""
    lines = read_lines(path)
    if not any(lines[len(sentences) :]):
        lines = lines[: len(sentences)]
    if len(lines) != len(sentences):
        raise AltransError(f"{path}: has {len(lines):,} lines, but the data has {len(sentences):,} sentences")
    pairs = [(sentence.draft, line) for sentence, line in zip(sentences, lines, strict=True)]
    tokenized_overlap = sum(len({*line.split()} & {*draft.tokens}) for draft, line in pairs)
    raw_overlap = sum(len({*line.split()} & {*draft.text.split()}) for draft, line in pairs)
    if tokenized_overlap > raw_overlap:
        return OutputFile(path.name, [tuple(line.split()) for line in lines])
    return OutputFile(path.name, [retokenize_revision(draft, line) for draft, line in pairs])


def select_evenly_spaced(total: int, limit: int | None) -> list[int]:
    """Up to `limit` indices across the whole corpus, since corpora are often sorted by level or source."""
    count = min(limit or total, total)
    return (np.arange(count) * total // count).tolist()


def run_system(system: System, sentences: Sequence[BenchmarkSentence]) -> SystemOutput:
    drafts, images = [s.draft.text for s in sentences], [s.image for s in sentences]
    sample = select_evenly_spaced(len(sentences), _LATENCY_SAMPLE_SIZE)
    remaining = sorted(set(range(len(sentences))).difference(sample))
    revisions: dict[int, str] = {}

    def time_correction(indices: Sequence[int]) -> float:
        start = time.perf_counter()
        texts = system.correct([drafts[i] for i in indices], [images[i] for i in indices])
        revisions.update(zip(indices, texts, strict=True))
        return time.perf_counter() - start

    batches = _track_progress(list(batched(remaining, _BATCH_SENTENCES)), system.name)
    # No sentence is corrected twice, so that a system's cache cannot affect its timings.
    system.correct([_WARM_UP_TEXT], [None])
    cost = {
        "latency_ms": 1000 * median(time_correction([index]) for index in sample),
        "sentences_per_s": len(remaining) / sum(map(time_correction, batches)) if remaining else None,
        "parameters": system.parameters,
        "flops_per_sentence": mean(system.flops(drafts[index]) for index in sample) if system.flops else None,
    }
    is_annotated = any(sentence.is_annotated for sentence in sentences)
    return SystemOutput(
        [retokenize_revision(sentence.draft, revisions[index]) for index, sentence in enumerate(sentences)],
        system.error_probabilities(drafts, images) if system.error_probabilities and is_annotated else None,
        cost,
    )


def _track_progress(batches: Sequence[Sequence[int]], name: str) -> Iterable[Sequence[int]]:
    console = Console(stderr=True)
    return track(batches, escape(name), console=console, transient=True, disable=not console.is_terminal)
