"""Coherence: a pairwise ranking model of a paragraph's sentence order against random permutations.

Features are the entity graph, its frequent subgraphs (Mesgar and Strube, 2015), sentence embeddings and
cohesion cues. Subtracting the permutations' mean logit means that repetition alone does not raise the score.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from altrans.classroom.report.coefficients import compute_logit, load_coefficients, sigmoid
from altrans.classroom.report.cohesion_features import extract_pair_features, extract_sentence_features
from altrans.classroom.report.embeddings import embed_sentence
from altrans.classroom.report.findings import Coherence
from altrans.classroom.report.prose import ProseSentence, chunk_sentences
from altrans.data.corruption.operations import TaggedSentence
from altrans.text.entity_graph import Projection, project_graph

MIN_SENTENCES = 4
_MAX_SENTENCES = 12
_PERMUTATION_COUNT = 12
_SUBGRAPH_SIZES = (3, 4)
_COHESION_BONUS = 0.1


class ParagraphFeatures:
    """Order-independent sentence and pair features, from which any permutation can be scored."""

    def __init__(
        self, sentences: Sequence[str], embed: Callable[[str], NDArray[np.float32]] = embed_sentence
    ) -> None:
        self._sentences = sentences
        self._indices = np.arange(len(sentences))
        distance = self._indices - self._indices[:, None]
        self._poolings: dict[str, NDArray[Any]] = {
            "adjacent": distance == 1,
            "out-degree": np.triu(1 / np.maximum(distance, 1), 1),
        }
        tagged = [TaggedSentence(sentence) for sentence in sentences]
        embeddings = np.array([embed(sentence) for sentence in sentences])
        similarity = embeddings @ embeddings.T
        centered = embeddings - embeddings.mean(0)
        centered /= np.linalg.norm(centered, axis=1, keepdims=True) + 1e-6
        self._sentence_features = extract_sentence_features(tagged) | {
            "embedding": embeddings,
            "centrality": similarity.mean(0),
        }
        self._pair_features = extract_pair_features(tagged) | {
            "similarity": similarity,
            "centered similarity": centered @ centered.T,
        }
        for projection in get_args(Projection):
            graph = np.log1p(project_graph(sentences, projection) * distance)
            self._pair_features[f"{projection} graph"] = graph + graph.T

    def compute_features(self, order: NDArray[np.int64]) -> dict[str, Any]:
        features: dict[str, Any] = self._compute_subgraph_frequencies(order)
        for name, matrix in self._pair_features.items():
            ordered = matrix[order][:, order] / len(order)
            for pooling, weights in self._poolings.items():
                features[f"{name}: {pooling}"] = np.vdot(ordered, weights)
        slope = np.linspace(-1, 1, len(order)) / len(order)
        for name, values in self._sentence_features.items():
            ordered = values[order]
            features[f"{name}: first"], features[f"{name}: last"] = ordered[0], ordered[-1]
            features[f"{name}: slope"] = slope @ ordered
        return features

    def _compute_subgraph_frequencies(self, order: NDArray[np.int64]) -> dict[str, float]:
        """The relative frequency of each entity subgraph of consecutive sentences, keyed by its edge bits."""
        adjacency = self._pair_features["unweighted graph"] > 0
        frequencies: dict[str, float] = {}
        for size in _SUBGRAPH_SIZES:
            windows = [order[start : start + size] for start in range(len(order) - size + 1)]
            counts = Counter(
                "".join("01"[int(adjacency[pair])] for pair in combinations(window, 2)) for window in windows
            )
            frequencies |= {f"subgraph {edges}": count / len(windows) for edges, count in counts.items()}
        return frequencies

    def score_order(self) -> float:
        """The logit that the given sentence order is the original rather than a random permutation."""
        weights = load_coefficients("coherence")["weights"]
        rng = np.random.default_rng(0)
        canonical_order = np.argsort(self._sentences)  # Makes the permutations independent of input order.
        orders = [self._indices, *(rng.permutation(canonical_order) for _ in range(_PERMUTATION_COUNT))]
        logit, *baselines = (compute_logit(weights, self.compute_features(order)) for order in orders)
        return logit - float(np.mean(baselines))

    def score_transitions(self) -> NDArray[np.float64]:
        """Cosine similarity of adjacent sentences, plus a bonus for a shared entity or backward reference."""
        shared_entities = self._pair_features["unweighted graph"].diagonal(1)
        is_cohesive = (self._sentence_features["backward reference"][1:] + shared_entities) > 0
        return self._pair_features["similarity"].diagonal(1) + _COHESION_BONUS * is_cohesive


def score_coherence(sentences: Sequence[ProseSentence]) -> Coherence | None:
    """The mean over paragraphs, with short ones merged and long ones split. None below `MIN_SENTENCES`."""
    scores, transitions = [], []
    for chunk in chunk_sentences(sentences, _is_full, lambda remainder: len(remainder) >= MIN_SENTENCES):
        paragraph = ParagraphFeatures([sentence.text for sentence in chunk])
        scores.append(sigmoid(paragraph.score_order()))
        # A new paragraph may change the topic, so transitions within a paragraph sort first.
        transitions += [
            (first.ends_paragraph, score, first.text, second.text)
            for score, first, second in zip(paragraph.score_transitions(), chunk, chunk[1:], strict=False)
        ]
    return Coherence(score=float(np.mean(scores)), weakest_link=min(transitions)[2:]) if scores else None


def _is_full(chunk: list[ProseSentence]) -> bool:
    return len(chunk) >= (MIN_SENTENCES if chunk[-1].ends_paragraph else _MAX_SENTENCES)
