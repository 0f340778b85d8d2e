"""Per-student recommendations: error kinds to work on, and exercises from the student's own sentences."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from altrans.checker.explanations import KINDS
from altrans.classroom.report.annotations import EditAnnotation
from altrans.classroom.report.coefficients import load_coefficients

RECOMMENDATION_COUNT = 3
PRIOR_EDIT_COUNT = 3
"""Pseudo-count added to a student's edits: the policy misses errors even where it makes few edits."""

_MAX_EXERCISES = 6

TIPS = {
    "spelling": "Keep a list of the words that you misspell. Look, cover, write and check each one.",
    "capitals": "Use a capital for “I”, names, days, months, languages and the first word of a sentence.",
    "punctuation": "End each complete idea with a full stop. Put a comma after an opening phrase.",
    "apostrophe": "An apostrophe shows missing letters or an owner. It does not make a plural.",
    "article": "At each noun, ask: can I count it, and does my reader know which one I mean?",
    "determiner": "Words such as “this”, “much” and “many” must suit the noun after them.",
    "preposition": "Learn each verb or adjective together with its preposition.",
    "noun_number": "At each noun, ask: is it one, more than one, or something that I cannot count?",
    "agreement": "Find the subject of each verb. Is it singular or plural?",
    "verb_form": "The word before a verb decides its form: plain, with “to”, with -ing, or a participle.",
    "verb_tense": "Decide when each thing happens, and change tense only when the time changes.",
    "word_form": "Ask what the sentence needs here: a noun, a verb, an adjective or an adverb.",
    "pronoun": "Check who or what each pronoun stands for, and whether it is a subject or an object.",
    "word_order": "The usual order is subject, verb, object. Only direct questions change it.",
    "missing_word": "Read each sentence aloud, slowly, and listen for a gap.",
    "extra_word": "Read each sentence aloud, and try it without the words that add nothing.",
    "word_choice": "Look words up in a learner's dictionary, and read its example sentences.",
    "picture": "Look at the picture again, and check each thing that you name.",
}


class Recommendation(NamedTuple):
    kind: str
    edit_count: int
    """Edits of this kind in the student's essays. Zero means general advice."""

    @property
    def title(self) -> str:
        return KINDS[self.kind] + ("" if self.edit_count else " (general)")


def recommend_error_kinds(
    annotations: Sequence[EditAnnotation], excluded_kinds: Collection[str] = ()
) -> list[Recommendation]:
    """The kinds with the highest expected error count. Empty if `annotations` is empty.

    The policy's recall varies by kind, so each kind's count is increased by its expected missed errors,
    which are proportional to the student's total edit count.
    """
    if not annotations:
        return []
    counts = Counter(annotation.edit.kind for annotation in annotations)
    miss_rates = load_coefficients("edits")["missed_per_edit"]
    scores = {
        kind: counts[kind] + (len(annotations) + PRIOR_EDIT_COUNT) * miss_rates.get(kind, 0)
        for kind in TIPS
        if kind not in excluded_kinds
    }
    top_kinds = sorted(scores, key=lambda kind: -scores[kind])[:RECOMMENDATION_COUNT]
    return [Recommendation(kind, counts[kind]) for kind in sorted(top_kinds, key=lambda kind: -counts[kind])]


def select_exercises(
    annotations: Sequence[EditAnnotation], recommendations: Sequence[Recommendation]
) -> list[EditAnnotation]:
    """High-probability edits, recommended kinds first, with no repeated sentence or correction."""
    kinds = {recommendation.kind for recommendation in recommendations}
    threshold = load_coefficients("edits")["min_exercise_probability"]
    candidates = (annotation for annotation in annotations if annotation.probability >= threshold)
    exercises: list[EditAnnotation] = []
    for candidate in sorted(candidates, key=lambda a: (a.edit.kind not in kinds, -a.probability)):
        if len(exercises) < _MAX_EXERCISES and not any(_is_duplicate(candidate, e) for e in exercises):
            exercises.append(candidate)
    return exercises


def _is_duplicate(first: EditAnnotation, second: EditAnnotation) -> bool:
    is_same_sentence = (first.id[0], first.sentence_span) == (second.id[0], second.sentence_span)
    is_same_edit = (first.original, first.edit.replacement) == (second.original, second.edit.replacement)
    return is_same_sentence or is_same_edit
