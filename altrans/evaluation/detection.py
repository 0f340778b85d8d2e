"""Error detection as binary classification of words."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from altrans.data.readers.m2 import M2Edit
from altrans.evaluation.scores import compute_precision, compute_recall
from altrans.evaluation.tokens import TokenizedText
from altrans.text.edits import Span
from altrans.text.tokenization import split_words

ScoredSpan = tuple[int, int, float]
"""A character span and its error probability."""


def compute_word_scores(text: str, spans: Iterable[ScoredSpan]) -> list[float]:
    """For each word, the maximum score of the spans that overlap it, or 0.

    An empty span is a missing word. It is assigned to the preceding word or, at the start, to the first.
    """
    words = split_words(text)
    scores = [0.0] * len(words)
    for start, end, score in spans if words else ():
        overlapping = [index for index, word in enumerate(words) if word.start < end and start < word.end]
        for index in overlapping or [max(sum(word.end <= start for word in words) - 1, 0)]:
            scores[index] = max(scores[index], score)
    return scores


def label_edited_words(
    draft: TokenizedText, edits: Iterable[M2Edit], flagged: Sequence[Span] = ()
) -> list[bool]:
    spans = [*(draft.get_span(edit.start, edit.end) for edit in edits), *flagged]
    return [score > 0 for score in compute_word_scores(draft.text, ((*span, 1.0) for span in spans))]


def compute_detection_metrics(
    labels: ArrayLike, predictions: ArrayLike, scores: ArrayLike
) -> dict[str, float | None]:
    """Each argument has a value for each word. AUC ranks by `scores`, and is None unless both labels occur."""
    from sklearn.metrics import roc_auc_score

    gold, predicted = np.asarray(labels, bool), np.asarray(predictions, bool)
    tp, fp, fn = (gold & predicted).sum(), (~gold & predicted).sum(), (gold & ~predicted).sum()
    return {
        "accuracy": float((gold == predicted).mean()),
        "precision": float(compute_precision(tp, fp)),
        "recall": float(compute_recall(tp, fn)),
        "f1": float(2 * tp / (2 * tp + fp + fn)) if tp + fp + fn else 1.0,
        "auc": float(roc_auc_score(gold, scores)) if gold.any() and not gold.all() else None,
    }
