"""The entity graph (Guinaudeau and Strube, 2013): sentences are linked by the nouns that they share.

Roles come from word order and heuristic part-of-speech tags, so no parser is needed.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from altrans.text.inflections import get_inflections
from altrans.text.pos_tagging import tag_words
from altrans.text.tokenization import normalize_quotes, split_words

Projection = Literal["unweighted", "weighted", "syntactic"]

SUBJECT, OBJECT, OTHER = 3, 2, 1
_VERBS = ("verb", "be", "have", "do", "modal")


@lru_cache(maxsize=20_000)
def extract_entities(sentence: str) -> dict[str, int]:
    """Return each noun, in the singular, with its highest-weighted syntactic role."""
    words = split_words(sentence)
    lower = [normalize_quotes(word.text).lower() for word in words]
    roles: dict[str, int] = {}
    role, has_seen_verb = SUBJECT, False
    for word, tag in zip(lower, tag_words(words, lower), strict=True):
        if tag in _VERBS:
            role, has_seen_verb = OBJECT, True
        elif tag in ("preposition", "to"):
            role = OTHER
        elif word == "," and not has_seen_verb:
            role = SUBJECT
        elif tag in ("noun", "name"):
            noun = get_inflections(word).get("singular", word)
            roles[noun] = max(role, roles.get(noun, 0))
    return roles


def project_graph(sentences: Sequence[str], projection: Projection) -> NDArray[np.float64]:
    """Return the edge weight from each sentence to each later one, divided by their distance."""
    graph = np.zeros((len(sentences), len(sentences)))
    for (i, first), (j, second) in combinations(enumerate(map(extract_entities, sentences)), 2):
        shared = first.keys() & second.keys()
        weights = {
            "unweighted": bool(shared),
            "weighted": len(shared),
            "syntactic": sum(first[noun] * second[noun] for noun in shared),
        }
        graph[i, j] = weights[projection] / (j - i)
    return graph


def compute_mean_out_degree(sentences: Sequence[str], projection: Projection) -> float:
    return float(project_graph(sentences, projection).sum()) / max(len(sentences), 1)
