"""Style: a logistic regression on interpretable features, from beginner (0) to proficient (1) writing."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from altrans.classroom.report.coefficients import load_coefficients, sigmoid
from altrans.classroom.report.prose import ProseSentence, chunk_sentences, count_words
from altrans.data.corruption.operations import TaggedSentence
from altrans.text.dictionary import get_zipf_frequency
from altrans.text.edits import TextEdit
from altrans.text.function_words import is_function_word
from altrans.text.pos_tagging import get_word_classes
from altrans.text.word_lists import parse_word_set

type _Values = float | NDArray[np.float64]

PASSAGE_WORDS = 100
MIN_WORDS = 50
_TYPE_TOKEN_WINDOW = 40
_MAX_Z_SCORE = 3
_TOP_FEATURE_COUNT = 2
_MIN_LOGIT_CONTRIBUTION = 0.2

_WORD_GROUPS = {
    "uses of “I”, “my” and “me”": parse_word_set("i my me"),
    "uses of “very”, “good”, “like” and “a lot”": parse_word_set("very good like lot big nice bad beautiful"),
    "uses of “and”, “but”, “so” and “because”": parse_word_set("and but so because"),
    "links such as “however” and “although”": parse_word_set(
        """however although though whereas while whilst despite therefore thus moreover furthermore
        nevertheless hence yet instead unless whether since indeed nor"""
    ),
    "uses of “which”, “whose” and “what”": parse_word_set("which whose whom what"),
    "uses of “would”, “could” and “might”": parse_word_set("would could might may 'd"),
    "uses of “be”, “been” and “being”": parse_word_set("be been being"),
    "uses of “is” and “are”": parse_word_set("is are am"),
    "uses of “as”": parse_word_set("as"),
    "phrases with “of”": parse_word_set("of"),
    "uses of “a” and “an”": parse_word_set("a an"),
    "uses of “this”, “these” and “such”": parse_word_set("this these those such"),
    "words of degree such as “quite” and “even”": parse_word_set(
        "quite rather even just only almost far most more"
    ),
    "commas": parse_word_set(","),
    "colons, dashes and hyphens": parse_word_set(": ; - – — ("),
}


class StyleScore(NamedTuple):
    start: int
    end: int
    score: float
    positive_features: list[str]
    negative_features: list[str]


@lru_cache(maxsize=2000)  # The class page renders the report again after every option change.
def extract_features(sentences: tuple[str, ...]) -> dict[str, float]:
    """Feature names are displayed after "many" or "few". Most values are square roots of word fractions."""
    tagged = [TaggedSentence(sentence) for sentence in sentences]
    words = [word for sentence in tagged for word in sentence.lower if word.isalpha()]
    counts = Counter(name for s in tagged for i in range(len(s.words)) for name in _match_word_features(s, i))
    window_starts = range(0, max(len(words) - _TYPE_TOKEN_WINDOW, 0) + 1, 5)
    windows = [words[start : start + _TYPE_TOKEN_WINDOW] for start in window_starts]
    lengths = np.array([count_words(sentence) for sentence in sentences])
    return {name: float(np.sqrt(count / max(len(words), 1))) for name, count in counts.items()} | {
        "different words": float(np.mean([len(set(window)) / max(len(window), 1) for window in windows])),
        "very short sentences": float(np.mean(lengths < 10)),
        "sentences of 15 to 35 words": float(np.mean((lengths >= 15) & (lengths <= 35))),
        "very long sentences": float(np.mean(lengths > 45)),
    }


def _match_word_features(sentence: TaggedSentence, index: int) -> list[str]:
    word, lower, tag = sentence.words[index], sentence.lower[index], sentence.tags[index]
    previous_tag = sentence.tags[sentence.find_previous_non_adverb(index)]
    is_content = lower.isalpha() and tag != "name" and not is_function_word(lower)
    zipf, forms = get_zipf_frequency(lower), get_word_classes(lower).forms
    previous_char = sentence.text[word.start - 1 : word.start]
    next_char = sentence.text[word.end : word.end + 1]
    indicators = {
        "unknown or misspelt words": is_content and not zipf,
        "uncommon words": is_content and 0 < zipf < 4.3,
        "everyday words": is_content and zipf > 5.3,
        "long words": is_content and zipf > 0 and len(lower) > 7,
        "abstract nouns": zipf > 0 and lower.removesuffix("s").endswith(("ion", "ity", "ment", "nce", "nes")),
        "adverbs in -ly": tag == "adverb" and lower.endswith("ly"),
        "words in -ing": "gerund" in forms,
        "passives": previous_tag == "be" and "participle" in forms,
        "perfect tenses": previous_tag == "have" and "participle" in forms,
        "prepositions": tag == "preposition",
        "infinitives with “to”": previous_tag == "to" and tag in ("verb", "be", "have", "do"),
        "missing capitals": word.text == "i" or (index == 0 and word.text.islower()),
        "wrong spaces around punctuation": lower in ",.!?" and (previous_char == " " or next_char.isalpha()),
    } | {name: lower in group for name, group in _WORD_GROUPS.items()}
    return [name for name, is_present in indicators.items() if is_present]


def split_passages(sentences: Sequence[ProseSentence]) -> list[list[ProseSentence]]:
    """Passages of about `PASSAGE_WORDS` words. Empty below `MIN_WORDS`."""
    return chunk_sentences(
        sentences,
        lambda chunk: _count_passage_words(chunk) >= PASSAGE_WORDS,
        lambda remainder: _count_passage_words(remainder) >= MIN_WORDS,
    )


def compute_edit_rate(passage: Sequence[ProseSentence], edits: Sequence[TextEdit]) -> float:
    edit_count = sum(passage[0].start <= edit.start <= passage[-1].end for edit in edits)
    return float(np.sqrt(edit_count / _count_passage_words(passage)))


def score_style(passage: Sequence[ProseSentence], edits: Sequence[TextEdit]) -> StyleScore:
    """`edits` index the essay that contains `passage`."""
    model = load_coefficients("style")
    values = extract_features(tuple(s.text for s in passage)) | {"errors": compute_edit_rate(passage, edits)}
    logits = {}
    for name, (mean, std, weight) in model["features"].items():
        z_score = standardize_features(values.get(name, 0), mean, std)
        logits[f"{'many' if z_score > 0 else 'few'} {name}"] = float(weight * z_score)
    ranked = [
        name for name in sorted(logits, key=logits.__getitem__) if abs(logits[name]) > _MIN_LOGIT_CONTRIBUTION
    ]
    return StyleScore(
        start=passage[0].start,
        end=passage[-1].end,
        score=sigmoid(model["bias"] + sum(logits.values())),
        positive_features=[name for name in ranked[::-1][:_TOP_FEATURE_COUNT] if logits[name] > 0],
        negative_features=[name for name in ranked[:_TOP_FEATURE_COUNT] if logits[name] < 0],
    )


def standardize_features(values: _Values, mean: _Values, std: _Values) -> NDArray[np.float64]:
    """Z-scores, clipped so that no single feature dominates."""
    return np.clip(np.subtract(values, mean) / std, -_MAX_Z_SCORE, _MAX_Z_SCORE)


def _count_passage_words(passage: Sequence[ProseSentence]) -> int:
    return sum(count_words(sentence.text) for sentence in passage)
