"""ERRANT: extracting and classifying edits, and matching them with gold edits. Requires spaCy's English model."""

from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from altrans.data.readers.m2 import M2Edit
from altrans.errors import AltransError
from altrans.evaluation.tokens import Tokens

TokenPair = tuple[Tokens, Tokens]

# The defaults of `errant_compare`: an edit is correct if both its span and its correction match.
_COMPARE_OPTIONS = Namespace(
    beta=0.5, filt=[], **dict.fromkeys(["dt", "ds", "cse", "single", "multi", "verbose"])
)


@cache
def load_annotator() -> Any:
    import errant
    import spacy

    if not spacy.util.is_package("en_core_web_sm"):
        raise AltransError(
            "ERRANT needs spaCy's English model; install it with 'python -m spacy download en_core_web_sm', "
            "or from conda-forge (spacy-model-en_core_web_sm; in a checkout, .ci/spacy-model does that)"
        )
    return errant.load("en")


def extract_edits(pairs: Sequence[TokenPair]) -> dict[TokenPair, list[M2Edit]]:
    """The edits that `errant_parallel` extracts from each draft and revision. Each sentence is parsed once."""
    from spacy.tokens import Doc

    annotator = load_annotator()
    changed = list(dict.fromkeys(pair for pair in pairs if pair[0] != pair[1]))
    sentences = list(dict.fromkeys(tokens for pair in changed for tokens in pair))
    docs = annotator.nlp.pipe((Doc(annotator.nlp.vocab, list(tokens)) for tokens in sentences), batch_size=64)
    parsed = dict(zip(sentences, docs, strict=True))
    edits: dict[TokenPair, list[M2Edit]] = {pair: [] for pair in pairs}
    for draft, revision in changed:
        edits[draft, revision] = [
            M2Edit(edit.o_start, edit.o_end, edit.type, " ".join(revision[edit.c_start : edit.c_end]))
            for edit in annotator.annotate(parsed[draft], parsed[revision])
        ]
    return edits


class MatchCounts(NamedTuple):
    by_sentence: NDArray[np.int64]  # [sentences, (tp, fp, fn)]
    by_type: dict[str, NDArray[np.int64]]  # [(tp, fp, fn)]


def match_edits(proposed: Sequence[list[M2Edit]], gold: Sequence[Sequence[list[M2Edit]]]) -> MatchCounts:
    """As `errant_compare` does: each sentence uses the annotator who maximizes the running F0.5."""
    from errant.commands.compare_m2 import evaluate_edits, processCategories

    total: Counter[str] = Counter()
    by_sentence = []
    by_type: dict[str, NDArray[np.int64]] = defaultdict(lambda: np.zeros(3, np.int64))
    for edits, annotators in zip(proposed, gold, strict=True):
        references = _index_edits([[_resolve_gold_edit(edit, edits) for edit in each] for each in annotators])
        counts, types = evaluate_edits(_index_edits([edits]), references, total, 0, "", _COMPARE_OPTIONS)
        total.update(counts)
        by_sentence.append([counts["tp"], counts["fp"], counts["fn"]])
        for name, type_counts in processCategories(types, 2).items():
            by_type[name] += type_counts
    return MatchCounts(np.array(by_sentence), dict(sorted(by_type.items())))


def _resolve_gold_edit(gold: M2Edit, proposed: Sequence[M2Edit]) -> M2Edit:
    """Convert to ERRANT's dialect of M2, which has no `a||b` alternatives and marks every uncorrected span UNK."""
    if gold.is_uncorrected:
        return gold._replace(type="UNK")
    matches = (edit for edit in proposed if edit[:2] == gold[:2] and edit.correction in gold.alternatives)
    return gold._replace(correction=next(matches, gold).correction)


def _index_edits(annotators: Sequence[list[M2Edit]]) -> dict[int, Any]:
    from errant.commands.compare_m2 import process_edits

    no_edits = [M2Edit(-1, -1, "noop", "-NONE-")]
    rows = [[*edit, index] for index, edits in enumerate(annotators) for edit in edits or no_edits]
    return process_edits(rows, _COMPARE_OPTIONS)
