"""Running systems on a benchmark, and computing every metric that its references support."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from altrans.data.readers.m2 import M2Edit
from altrans.evaluation.benchmark import BenchmarkSentence
from altrans.evaluation.detection import compute_detection_metrics, compute_word_scores, label_edited_words
from altrans.evaluation.errant_scorer import MatchCounts, extract_edits, load_annotator, match_edits
from altrans.evaluation.gleu import compute_gleu
from altrans.evaluation.scores import compute_edit_metrics, compute_paired_interval
from altrans.evaluation.systems import OutputFile, System, SystemOutput, run_system, select_evenly_spaced

EvaluationReport = dict[str, Any]


def evaluate_systems(
    benchmark: Sequence[BenchmarkSentence], systems: Sequence[System | OutputFile], limit: int | None = None
) -> EvaluationReport:
    """Scores are in [0, 1]. The first system is compared with each of the others."""
    indices = select_evenly_spaced(len(benchmark), limit)
    sentences = [benchmark[index] for index in indices]
    annotated = [index for index, sentence in enumerate(sentences) if sentence.is_annotated]
    if annotated:
        load_annotator()  # Fail before the systems run if spaCy's model is missing.
    outputs = [
        run_system(s, sentences)
        if isinstance(s, System)
        else SystemOutput(s.revisions).select_sentences(indices)
        for s in systems
    ]
    outputs.append(SystemOutput([sentence.draft.tokens for sentence in sentences]))
    names = [*(system.name for system in systems), "never editing"]
    results = [
        {"name": name, **_compute_sentence_metrics(sentences, output), "cost": output.cost}
        for name, output in zip(names, outputs, strict=True)
    ]
    if annotated:
        scorer = _EditScorer(
            [sentences[i] for i in annotated], [o.select_sentences(annotated) for o in outputs]
        )
        for index, result in enumerate(results):
            result.update(scorer.score_system(index))
            if 0 < index < len(systems):
                first, other = scorer.matches[0].by_sentence, scorer.matches[index].by_sentence
                result["first_minus_this"] = compute_paired_interval(first, other)._asdict()
    return {
        "sentences": len(sentences),
        "clean_sentences": sum(sentence.is_clean for sentence in sentences),
        "systems": results[:-1],
        "never_editing": results[-1],
    }


def _compute_sentence_metrics(
    sentences: Sequence[BenchmarkSentence], output: SystemOutput
) -> EvaluationReport:
    drafts = [sentence.draft.tokens for sentence in sentences]
    is_changed = np.array(
        [draft != revision for draft, revision in zip(drafts, output.revisions, strict=True)]
    )
    metrics = {"changed": float(is_changed.mean())}
    if any(is_clean := [sentence.is_clean for sentence in sentences]):
        metrics["clean_changed"] = float(is_changed[is_clean].mean())
    if all(rewrites := [sentence.rewrites for sentence in sentences]):
        metrics["gleu"] = compute_gleu(drafts, output.revisions, rewrites)
    return metrics


class _EditScorer:
    """The metrics that need gold edits, for several systems on the same sentences."""

    def __init__(self, sentences: Sequence[BenchmarkSentence], outputs: Sequence[SystemOutput]) -> None:
        drafts = [sentence.draft.tokens for sentence in sentences]
        hypotheses = [list(zip(drafts, output.revisions, strict=True)) for output in outputs]
        references = [[(s.draft.tokens, correction) for correction in s.corrections] for s in sentences]
        edits = extract_edits(list(chain(*hypotheses, *references)))
        self._sentences, self._outputs = sentences, outputs
        self._gold = [
            s.edits or [edits[p] for p in pairs] for s, pairs in zip(sentences, references, strict=True)
        ]
        self._proposed = [[edits[pair] for pair in pairs] for pairs in hypotheses]
        self.matches = [match_edits(proposed, self._gold) for proposed in self._proposed]
        self._labels = [
            label
            for sentence, annotators in zip(sentences, self._gold, strict=True)
            for label in label_edited_words(sentence.draft, chain(*annotators), sentence.flagged_spans)
        ]

    def score_system(self, index: int) -> EvaluationReport:
        matches, proposed = self.matches[index], self._proposed[index]
        return {
            "errant": _summarize_counts(matches.by_sentence),
            "by_type": {name: _summarize_counts(counts) for name, counts in matches.by_type.items()},
            "by_level": self._score_levels(matches),
            "by_annotator": self._score_annotators(proposed),
            "detection": self._score_detection(self._outputs[index], proposed),
        }

    def _score_levels(self, matches: MatchCounts) -> EvaluationReport:
        levels = np.array([sentence.level for sentence in self._sentences])
        return {
            level: _summarize_counts(matches.by_sentence[levels == level])
            for level in sorted({*levels.tolist()} - {""})
        }

    def _score_annotators(self, proposed: Sequence[list[M2Edit]]) -> EvaluationReport:
        """Empty unless every sentence has the same number of annotators, and more than one."""
        if len({len(annotators) for annotators in self._gold}) > 1 or len(self._gold[0]) == 1:
            return {}
        return {
            str(index): _summarize_counts(match_edits(proposed, [[edits] for edits in gold]).by_sentence)
            for index, gold in enumerate(zip(*self._gold, strict=True))
        }

    def _score_detection(self, output: SystemOutput, proposed: Sequence[list[M2Edit]]) -> EvaluationReport:
        drafts = [sentence.draft for sentence in self._sentences]
        predictions = list(chain(*map(label_edited_words, drafts, proposed)))
        if output.error_probabilities is None:
            return compute_detection_metrics(self._labels, predictions, predictions)
        scores = chain(
            *map(compute_word_scores, (draft.text for draft in drafts), output.error_probabilities)
        )
        return compute_detection_metrics(self._labels, predictions, list(scores))


def _summarize_counts(counts: NDArray[np.int64]) -> EvaluationReport:  # [..., (tp, fp, fn)]
    tp, fp, fn = counts.reshape(-1, 3).sum(axis=0).tolist()
    return {"tp": tp, "fp": fp, "fn": fn, **compute_edit_metrics(tp, fp, fn)}
