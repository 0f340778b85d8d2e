"""Lexical cohesion features of sentences and sentence pairs."""

from collections import Counter
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from altrans.data.corruption.operations import TaggedSentence
from altrans.text.function_words import is_function_word
from altrans.text.word_lists import parse_word_list, parse_word_set

_STEM_LENGTH = 5
_DEFINITE = parse_word_set("the this these that")
_INDEFINITE = parse_word_set("a an")
_PERSON_AND_TENSE_GROUPS = [
    parse_word_set(words)
    for words in (
        "i my me", "you your", "we our us", "he his him", "she her", "they their them",
        "was were had did", "is are has", "will would", '"',
    )
]  # fmt: skip
"""Grammatical person, tense and quotation tend to persist across adjacent sentences."""

_BACKWARD_REFERENCES = parse_word_list(
    """he she it they his her its their them him this these that those such there then but however yet instead
    nevertheless still and also another other others moreover furthermore besides addition too even second
    secondly so therefore thus result because why finally eventually example instance later after again both"""
)
_CUES = _BACKWARD_REFERENCES + parse_word_list(
    """a an the i my we you one some many most all each no not is are was were has have had will would can could
    should may first firstly last now today when if as in for at by with what how who which although while since
    called often usually sometimes only more very think hope reason conclusion people , ? ! ( " : ;"""
)


class _Mention(NamedTuple):
    position: float
    """Relative position in the sentence, in [0, 1)."""

    definiteness: int


def extract_sentence_features(sentences: Sequence[TaggedSentence]) -> dict[str, NDArray[np.float64]]:
    """Each value has shape [sentences] or [sentences, cues]."""
    features: dict[str, list] = {
        "contains cue": [[cue in s.lower for cue in _CUES] for s in sentences],
        "initial cue": [[cue == s.lower[0] for cue in _CUES] for s in sentences],
        "backward reference": [any(word in _BACKWARD_REFERENCES for word in s.lower[:4]) for s in sentences],
        "initial adverb": [s.tags[0] == "adverb" for s in sentences],
        "name fraction": [s.tags.count("name") / len(s.tags) for s in sentences],
        "log length": [np.log(len(s.tags)) for s in sentences],
    }
    return {name: np.array(values, float) for name, values in features.items()}


def extract_pair_features(sentences: Sequence[TaggedSentence]) -> dict[str, NDArray[np.float64]]:
    """Each value has shape [earlier, later].

    An entity's first mention tends to be indefinite and late in its sentence; later ones, definite and early.
    """
    mentions = [_find_mentions(sentence) for sentence in sentences]
    sentence_counts = Counter(stem for stems in mentions for stem in stems)
    overlap = np.zeros((len(sentences), len(sentences), 3))
    for (i, earlier), (j, later) in permutations(enumerate(mentions), 2):
        for stem in sorted(earlier.keys() & later.keys()):
            shift = np.subtract(later[stem], earlier[stem])
            overlap[i, j] += np.array([1, *shift]) / (sentence_counts[stem] - 1)
    groups = np.array([[not g.isdisjoint(s.lower) for g in _PERSON_AND_TENSE_GROUPS] for s in sentences])
    return {
        "shared stems": np.sqrt(overlap[..., 0]),
        "position shift": overlap[..., 1],
        "definiteness shift": overlap[..., 2],
        "person and tense agreement": (groups[:, None] == groups).mean(-1),
    }


def _find_mentions(sentence: TaggedSentence) -> dict[str, _Mention]:
    """The first mention of each content-word stem."""
    mentions: dict[str, _Mention] = {}
    for index, word in enumerate(sentence.lower):
        if word.isalpha() and not is_function_word(word):
            previous_words = set(sentence.lower[max(index - 2, 0) : index])
            definiteness = bool(previous_words & _DEFINITE) - bool(previous_words & _INDEFINITE)
            mentions.setdefault(word[:_STEM_LENGTH], _Mention(index / len(sentence.words), definiteness))
    return mentions
