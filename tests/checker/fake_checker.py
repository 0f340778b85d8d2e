"""A checker with a rule-based network, and the real iterative decoding, edit filters and explanations."""

import threading
from types import SimpleNamespace

import numpy as np

from altrans.checker.checker import Checker
from altrans.checker.filters.style import NO_STYLE
from altrans.checker.postprocessing import EditPipeline
from altrans.text.actions import DELETE, FIXED_ACTIONS, KEEP, ActionVocabulary, Phrase
from altrans.text.decoding import IterativeDecoder, Prediction
from altrans.text.tokenization import split_words

RULES = {"go": "goes", "teh": "the", "However": "+,", "very": ""}


class FakeDecoder(IterativeDecoder):
    """A rule maps a word to a substitute, "+" and an insertion, "" for a deletion, or "!" and a fixed action.

    "|" introduces an alternative. `image_rules` apply only to texts with an image.
    """

    def __init__(self, rules, image_rules):
        specs = [spec for rule in (*rules.values(), *image_rules.values()) for spec in rule.split("|")]
        phrases = (_parse_phrase(spec) for spec in specs if spec and spec[0] != "!")
        self.vocabulary = ActionVocabulary().add_phrases(phrases)
        self.rules, self.image_rules, self.max_word_count = rules, image_rules, 0

    def predict_texts(self, texts, images):
        return [self.predict_text(text, image) for text, image in zip(texts, images, strict=True)]

    def predict_text(self, text, image):
        rules = self.rules if image is None else self.rules | self.image_rules
        words = [word.text for word in split_words(text)]
        self.max_word_count = max(self.max_word_count, len(words))
        actions = np.full((len(words) + 1, 2), KEEP)
        probabilities = np.zeros(actions.shape, np.float32)
        for slot, word in enumerate(words, start=1):
            if word in rules and [rules[word]] != [f"+{next_word}" for next_word in words[slot : slot + 1]]:
                for rank, spec in enumerate(rules[word].split("|")):
                    actions[slot, rank], probabilities[slot, rank] = self._get_action(spec), (0.75, 0.2)[rank]
        return Prediction(probabilities[:, 0], actions, probabilities)

    def _get_action(self, spec):
        if spec.startswith("!"):
            return FIXED_ACTIONS.index(spec[1:])
        return self.vocabulary.ids[_parse_phrase(spec)] if spec else DELETE


def _parse_phrase(spec):
    return Phrase(spec.startswith("+"), spec.removeprefix("+"))


class FakeChecker(Checker):
    def __init__(self, rules=RULES, image_rules=None, style=NO_STYLE):
        self.version = "scripted"
        self.decoder = FakeDecoder(rules, image_rules or {})
        self._pipeline = EditPipeline(self.decoder, threshold=0.5, passes=3, style=style)
        self._network = SimpleNamespace(encode_image=lambda image: np.ones((1, 1), np.float32))
        self._lock = threading.Lock()
