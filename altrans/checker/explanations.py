"""The category of an edit and a one-sentence explanation for the student.

The policy outputs no reasons, so an explanation describes the edit, and cites a rule only when the words
themselves show that it applies.
"""

from typing import NamedTuple

from breame.spelling import get_american_spelling

from altrans.text.alignment import Change, align_words
from altrans.text.dictionary import is_in_dictionary
from altrans.text.edit_types import classify_edit
from altrans.text.edits import TextEdit
from altrans.text.inflections import get_inflections, get_lemmas
from altrans.text.pos_tagging import Tag, get_word_classes, tag_words
from altrans.text.tokenization import normalize_quotes, split_words
from altrans.text.word_lists import parse_word_set

KINDS = {
    "spelling": "Spelling",
    "capitals": "Capital letters",
    "punctuation": "Punctuation",
    "apostrophe": "Apostrophe",
    "article": "Article",
    "determiner": "Determiner",
    "preposition": "Preposition",
    "noun_number": "Singular or plural",
    "agreement": "Subject and verb agreement",
    "verb_form": "Verb form",
    "verb_tense": "Verb tense",
    "word_form": "Word form",
    "pronoun": "Pronoun",
    "word_order": "Word order",
    "missing_word": "Missing word",
    "extra_word": "Extra word",
    "word_choice": "Word choice",
    "picture": "Does not match the picture",
}
"""The stable ID and the display title of each category."""

_REASONS = {
    "spelling": "Check the spelling",
    "punctuation": "Check the punctuation",
    "apostrophe": "Check the apostrophe",
    "article": "Check the article",
    "determiner": "Check the word that goes with the noun",
    "preposition": "Check the preposition",
    "noun_number": "Check whether this word is singular or plural",
    "agreement": "The verb must agree with its subject",
    "verb_form": "Check the form of the verb",
    "verb_tense": "Check the tense",
    "word_form": "This needs another form of the word",
    "pronoun": "Check the pronoun",
    "word_order": "Change the order of the words",
    "missing_word": "Something is missing here",
    "extra_word": "This is not needed here",
    "word_choice": "Other wording fits better here",
    "picture": "This does not match the picture",
}
_PUNCTUATION_NAMES = {
    ",": "comma", ".": "full stop", "?": "question mark", "!": "exclamation mark", ":": "colon",
    ";": "semicolon", "-": "hyphen", '"': "quotation mark", "'": "apostrophe",
}  # fmt: skip
_ARTICLES = parse_word_set("a an the")
_AGREEMENT_SETS = [
    parse_word_set(forms) for forms in ("am is are 'm 's 're isn't aren't", "was were wasn't weren't")
]
_AGREEMENT_SETS += [parse_word_set("has have 's 've hasn't haven't"), parse_word_set("do does don't doesn't")]
_PRESENT_AND_PAST = [
    (_AGREEMENT_SETS[0], _AGREEMENT_SETS[1]),
    (_AGREEMENT_SETS[3], parse_word_set("did didn't")),
]
_CONTRACTIONS = {"'s": ("is", "has"), "'m": ("am",), "'re": ("are",), "'ve": ("have",), "'ll": ("will",)}
_RELATIVES = parse_word_set("who whom which that what there")
_AUXILIARIES: set[Tag] = {"be", "have", "do", "modal"}
_VERBAL: set[Tag] = {"verb", "to", *_AUXILIARIES}
_CONTEXT_CHARACTERS = 60
"""Context on each side of an edit, which makes the cost independent of the text length."""


class _TaggedChange(NamedTuple):
    """The changed words, with part-of-speech tags for them and their neighbors."""

    change: Change
    old_tags: list[Tag]
    new_tags: list[Tag]
    tags_before: list[Tag]
    """The preceding tags in the revision, nearest first, without adverbs."""

    word_before: str
    word_after: str
    tag_after: Tag

    @property
    def old(self) -> str:
        return " ".join(self.change.old).lower()

    @property
    def new(self) -> str:
        return " ".join(self.change.new).lower()

    @property
    def tags(self) -> set[Tag]:
        return {*self.old_tags, *self.new_tags}


def explain_edit(text: str, edit: TextEdit, *, requires_image: bool = False) -> tuple[str, str]:
    """Return a key of `KINDS` and an explanation. `requires_image`: the edit is made only with the image."""
    diff = _tag_change(text, edit)
    if diff is None:
        return "punctuation", "Check the spacing here."
    kind = "picture" if requires_image and _is_content_substitution(diff) else _classify_change(diff)
    if kind == "capitals":
        return kind, _explain_capitalization(diff.change)
    return kind, f"{_get_reason(kind, diff)}: {_format_instruction(text, edit, diff.change)}."


def explain_style_edit(text: str, edit: TextEdit, message: str) -> tuple[str, str]:
    """Like `explain_edit`, for an edit that follows a style rule with `message`, and not a rule of grammar."""
    if (diff := _tag_change(text, edit)) is None:
        return "punctuation", message or "Check the spacing here."
    kind = _classify_change(diff)
    if get_american_spelling(diff.old) == get_american_spelling(diff.new) and kind != "capitals":
        kind = "spelling"
    elif kind not in ("punctuation", "capitals", "spelling", "word_order"):
        kind = _classify_by_size(diff)
    return kind, message or f"Follow the style guide: {_format_instruction(text, edit, diff.change)}."


def _classify_by_size(diff: _TaggedChange) -> str:
    return "word_choice" if diff.old and diff.new else "missing_word" if diff.new else "extra_word"


def _tag_change(text: str, edit: TextEdit) -> _TaggedChange | None:
    before, after = (
        text[max(edit.start - _CONTEXT_CHARACTERS, 0) : edit.start],
        text[edit.end : edit.end + _CONTEXT_CHARACTERS],
    )
    draft, revision = before + text[edit.start : edit.end] + after, before + edit.replacement + after
    changes = align_words(draft, revision)
    # Ignore a case change that only follows from a new article or period.
    changes = tuple(change for change in changes if not change.is_case_change) or changes
    if not changes:
        return None
    (old, old_tags), (new, new_tags) = _tag_text(draft), _tag_text(revision)
    first, last = changes[0], changes[-1]
    old_span, new_span = slice(first.start, last.end), slice(first.new_start, last.new_start + len(last.new))
    preceding_tags = [tag for tag in reversed(new_tags[: new_span.start]) if tag != "adverb"]
    return _TaggedChange(
        Change(first.start, tuple(old[old_span]), first.new_start, tuple(new[new_span])),
        old_tags[old_span],
        new_tags[new_span],
        [*preceding_tags, "punctuation", "punctuation"],
        new[new_span.start - 1].lower() if new_span.start else "",
        "".join(new[new_span.stop : new_span.stop + 1]).lower(),
        new_tags[new_span.stop] if new_span.stop < len(new) else "punctuation",
    )


def _tag_text(text: str) -> tuple[list[str], list[Tag]]:
    words = split_words(text)
    texts = [normalize_quotes(word.text) for word in words]
    return texts, tag_words(words, [word.lower() for word in texts])


def _is_content_substitution(diff: _TaggedChange) -> bool:
    return bool(diff.old and diff.new) and (
        classify_edit(diff.change) == "content" or diff.tags == {"number"}
    )


def _classify_change(diff: _TaggedChange) -> str:
    edit_type = classify_edit(diff.change)
    if edit_type in ("case", "order"):
        return "capitals" if edit_type == "case" else "word_order"
    if _is_apostrophe_change(diff):
        return "apostrophe"
    short, full = sorted((diff.old, diff.new))
    if full in _CONTRACTIONS.get(short, ()):
        return "word_choice"
    if any(
        {diff.old, diff.new} <= forms and ("n't" in diff.old) == ("n't" in diff.new)
        for forms in _AGREEMENT_SETS
    ):
        return "verb_form" if diff.tags_before[0] in ("to", "modal", "do") else "agreement"
    if any(
        {diff.old, diff.new} & present and {diff.old, diff.new} & past for present, past in _PRESENT_AND_PAST
    ):
        return "verb_tense"
    if edit_type == "spelling":
        return "punctuation" if "punctuation" in diff.tags else "spelling"
    if diff.tags == {"punctuation"}:
        return "punctuation"
    if edit_type == "form":
        return _classify_inflection(diff)
    return _classify_by_word_class(diff) or _classify_phrase(diff) or _classify_by_size(diff)


def _classify_phrase(diff: _TaggedChange) -> str | None:
    """Classify merged edits, such as "an advices" to "advice", by the inflection of the last word."""
    old, new = diff.old.split(), diff.new.split()
    if not (old and new) or old[-1] == new[-1]:
        return None
    if not get_lemmas(old[-1]) & get_lemmas(new[-1]):
        return "agreement" if any({old[-1], new[-1]} <= forms for forms in _AGREEMENT_SETS) else None
    first_tags = {*diff.old_tags[:-1], *diff.new_tags[:-1]}
    if first_tags & _VERBAL:
        return "verb_form"
    if diff.new_tags[-1] in _VERBAL:
        return "verb_form" if "preposition" in first_tags else "agreement"
    return "noun_number" if diff.new_tags[-1] == "noun" else "word_form"


def _is_apostrophe_change(diff: _TaggedChange) -> bool:
    old, new = diff.old.replace(" '", "'"), diff.new.replace(" '", "'")
    is_possessive = {old, new} == {"", "'s"} and diff.tags == {"determiner"}
    return is_possessive or old.replace("'", "") == new.replace("'", "")


def _classify_inflection(diff: _TaggedChange) -> str:
    old, new = get_word_classes(diff.old), get_word_classes(diff.new)
    forms = old.forms | new.forms
    if not get_lemmas(diff.old) & get_lemmas(diff.new):
        return "word_form"
    if diff.word_before in ("who", "which") and new.verb:
        return _classify_verb_change(diff, forms)
    if forms >= {"singular", "plural"} and diff.tags_before[0] == "noun" and diff.tag_after == "punctuation":
        return "noun_number"
    if diff.new_tags[0] in _VERBAL or new.forms & {"past", "participle", "gerund"} or not new.noun:
        is_verb = new.verb and (old.verb or not old.forms) and diff.new_tags[0] != "adjective"
        return _classify_verb_change(diff, forms) if is_verb else "word_form"
    return "noun_number" if old.noun or not old.forms else "word_form"


def _classify_verb_change(diff: _TaggedChange, forms: frozenset[str]) -> str:
    # In a question, the subject is between the auxiliary and the verb.
    is_governed = diff.tags_before[0] in ("to", "preposition", *_AUXILIARIES) or (
        diff.tags_before[0] == "subject" and diff.tags_before[1] in ("do", "modal")
    )
    table = get_inflections(diff.new)
    if is_governed or "gerund" in forms or not is_in_dictionary(diff.old):
        return "verb_form"
    if {diff.old, diff.new} == {table.get("base"), table.get("third_person")} and table["base"] != "be":
        return "agreement"
    is_tense_change = "past" in get_word_classes(diff.old).forms ^ get_word_classes(diff.new).forms
    return "verb_tense" if is_tense_change or _is_finite_be_change(diff) else "verb_form"


def _is_finite_be_change(diff: _TaggedChange) -> bool:
    return diff.tags == {"be"} and {diff.old, diff.new}.isdisjoint(("be", "been"))


def _classify_by_word_class(diff: _TaggedChange) -> str | None:
    words = {*diff.old.split(), *diff.new.split()}
    if words <= _ARTICLES:
        return "article"
    if diff.tags == {"determiner"}:
        return "determiner"
    if "to" in diff.tags and diff.tag_after in _VERBAL and diff.tags <= {"to", "preposition"}:
        return "verb_form"
    if diff.tags <= {"preposition", "to"}:
        return "preposition"
    if diff.tags <= {"subject", "object"} or (
        words <= _RELATIVES and len(words) > 1 and "there" not in words
    ):
        return "pronoun"
    if not diff.tags <= _VERBAL:
        return None
    old_verbs, new_verbs = (set().union(*map(get_lemmas, side.split()[-1:])) for side in (diff.old, diff.new))
    if old_verbs & new_verbs or (diff.tags <= _AUXILIARIES and diff.tag_after in _VERBAL):
        return "verb_tense" if diff.tags & {"have", "modal"} and "to" not in diff.tags else "verb_form"
    return None


def _get_reason(kind: str, diff: _TaggedChange) -> str:
    if {diff.old, diff.new} == {"a", "an"}:
        return "Use “an” before a vowel sound and “a” before any other sound"
    if kind == "spelling" and diff.old.replace(" ", "") == diff.new.replace(" ", ""):
        return "This is written as separate words" if " " in diff.new else "This is written as one word"
    if not diff.new and diff.old.isalpha() and diff.old in (diff.word_before, diff.word_after):
        return "This word is written twice"
    return _REASONS[kind]


def _explain_capitalization(change: Change) -> str:
    old, new = " ".join(change.old), " ".join(change.new)
    if new == "I":
        return "The word “I” is always a capital letter."
    if old[0] != new[0]:
        return f"Start this with a {'capital' if new[0].isupper() else 'small'} letter: write “{new}”."
    return f"Check the capital letters: write “{new}” instead of “{old}”."


def _format_instruction(text: str, edit: TextEdit, change: Change) -> str:
    old, new = ("".join(side) if len(side) < 2 else None for side in (change.old, change.new))
    if old is None or new is None:
        old, new = (" ".join(side.split()) for side in (text[edit.start : edit.end], edit.replacement))
    if not new:
        return f"remove {_format_token(old, 'the')}"
    if not old:
        return f"add {_format_token(new, 'a')}"
    verb = "use" if new in _PUNCTUATION_NAMES else "write"
    return f"{verb} {_format_token(new, 'a')} instead of {_format_token(old, 'the')}"


def _format_token(text: str, article: str) -> str:
    if name := _PUNCTUATION_NAMES.get(text):
        return f"{'an' if article == 'a' and name[0] in 'ae' else article} {name}"
    return f"“{text}”"
