"""Corruption rules for word classes, written from general knowledge of learner English.

A rule's rate is per occurrence of a matching word, before its context is checked. Rules for particular
words are in `resources/learner_errors.txt`.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from random import Random

from altrans.data.corruption.misspelling import misspell_word
from altrans.data.corruption.operations import Corruption, CorruptionFunction, CorruptionRule, TaggedSentence
from altrans.text.actions import capitalize
from altrans.text.dictionary import (
    NEGATIVE_PREFIXES,
    get_zipf_frequency,
    is_in_dictionary,
    swap_negative_prefix,
)
from altrans.text.inflections import convert_adverb, get_inflections
from altrans.text.pos_tagging import Tag, get_word_classes
from altrans.text.word_lists import parse_word_list, parse_word_set

_WordPredicate = Callable[[str], bool]
_RULES: dict[Tag, list[tuple[_WordPredicate, CorruptionRule]]] = defaultdict(list)

_CONTENT: tuple[Tag, ...] = ("noun", "verb", "adjective", "adverb")
_FUNCTION: tuple[Tag, ...] = (
    "determiner",
    "preposition",
    "subject",
    "conjunction",
    "wh",
    "to",
    "be",
    "modal",
)
_AUXILIARIES: tuple[Tag, ...] = ("be", "have", "do", "modal")
_UNCOUNTABLE = parse_word_set(
    """information advice equipment furniture homework housework knowledge luggage baggage research evidence
    traffic transport pollution money music weather software vocabulary accommodation progress feedback staff
    food work fun bread rubbish jewellery scenery damage behaviour nature health education stuff clothing"""
)
_QUANTIFIERS = parse_word_set("many several few these those both all some various different other of most")
_PROPER_TIMES = parse_word_set(
    """monday tuesday wednesday thursday friday saturday sunday january february march april june july august
    september october november december christmas"""
)
_TIME_UNITS = parse_word_set("minute hour day week month year decade age time")
_TAKE_GERUND = parse_word_set(
    "enjoy avoid finish keep mind suggest recommend consider stop spend practise imagine"
)
_BARE_AFTER = parse_word_set("make makes made let lets")
_SUFFIXES = [
    pair.split(">")
    for pair in parse_word_list(
        """ence>ent ent>ence ance>ant ant>ance ity> ility>le ness> iness>y al> ical>y ical>ic ic>ical ic>y
        ous> ful> ation>e tion>te ion> ion>e ment> ive>ion ive>e y> >y >al >ful ty> able> ism>ist ist>ism
        ure>e er>ing ing>ed ed>ing ed>e ed> al>e th> cy>t"""
    )
]


def get_word_class_rules(word: str, tag: Tag) -> list[CorruptionRule]:
    """Return the rules that apply to a lowercase word with this tag."""
    return [rule for applies, rule in _RULES.get(tag, ()) if applies(word)]


def _register_rule(
    rate: float, *tags: Tag, word: _WordPredicate = lambda _: True
) -> Callable[[CorruptionFunction], CorruptionFunction]:
    def register(corrupt: CorruptionFunction) -> CorruptionFunction:
        for tag in tags:
            _RULES[tag].append((word, CorruptionRule(rate, corrupt)))
        return corrupt

    return register


def _has_form(*forms: str) -> _WordPredicate:
    return lambda word: not get_word_classes(word).forms.isdisjoint(forms)


def _is_one_of(words: str) -> _WordPredicate:
    return parse_word_set(words).__contains__


def _inflect_word(sentence: TaggedSentence, index: int, form: str) -> Corruption | None:
    new = get_inflections(sentence.lower[index]).get(form)
    return sentence.replace_word(index, new) if new and new != sentence.lower[index] else None


# Articles and nouns


def _is_head(sentence: TaggedSentence, index: int) -> bool:
    return (
        sentence.tags[index] == "noun"
        and sentence.tags[index + 1] != "noun"
        and sentence.lower[index + 1] != "-"
    )


def _starts_bare_phrase(sentence: TaggedSentence, index: int) -> bool:
    after_verb_or_break = sentence.tags[index - 1] in (
        "verb",
        "preposition",
        "to",
        "have",
        "be",
        "conjunction",
        "wh",
    )
    return (
        index == 0 or after_verb_or_break or sentence.lower[index - 1] == ","
    ) and "noun" in sentence.tags[index : index + 2]


@_register_rule(0.065, "noun", "adjective")
def _insert_the(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return sentence.replace_words(index, index, "the") if _starts_bare_phrase(sentence, index) else None


@_register_rule(0.018, "noun")
@_register_rule(0.03, "adjective")
@_register_rule(0.04, "noun", word=_UNCOUNTABLE.__contains__)
def _insert_a(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    predicate = (
        sentence.tags[index] == "adjective" and sentence.tags[index - 1] == "be" and rng.random() < 0.25
    )
    if index and (predicate or _starts_bare_phrase(sentence, index)):
        return sentence.replace_words(index, index, "an" if sentence.lower[index][0] in "aeio" else "a")
    return None


@_register_rule(0.025, "name")
def _insert_the_before_name(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return (
        sentence.replace_words(index, index, "the")
        if sentence.tags[index - 1] in ("preposition", "to", "verb")
        else None
    )


@_register_rule(0.05, "noun", word=_has_form("plural"))
def _singularize_noun(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return _inflect_word(sentence, index, "singular")


@_register_rule(0.06, "noun", word=_has_form("plural"))
def _singularize_counted_noun(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    counted = any(
        sentence.tags[j] == "number" or sentence.lower[j] in _QUANTIFIERS for j in (index - 1, index - 2)
    )
    return _inflect_word(sentence, index, "singular") if counted else None


@_register_rule(0.013, "noun", word=_has_form("singular"))
def _pluralize_noun(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return _inflect_word(sentence, index, "plural")


@_register_rule(0.05, "noun", word=_UNCOUNTABLE.__contains__)
def _pluralize_uncountable(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return sentence.replace_word(index, _append_s(sentence.lower[index]))


@_register_rule(0.006, "adjective", word=_has_form("positive"))
def _pluralize_adjective(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return (
        sentence.replace_word(index, _append_s(sentence.lower[index]))
        if sentence.tags[index + 1] == "noun" and sentence.lower[index + 1][-1] == "s"
        else None
    )


def _append_s(word: str) -> str:
    return (
        word + "es" if word.endswith(("s", "sh", "ch", "x")) else re.sub(r"(?<=[^aeiou])y$", "ie", word) + "s"
    )


@_register_rule(
    0.004, "noun", word=lambda word: word.endswith("s") and get_inflections(word).get("singular") == word[:-1]
)
def _insert_plural_apostrophe(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return sentence.replace_word(index, sentence.lower[index][:-1] + "'s")


@_register_rule(0.22, "determiner", word=_is_one_of("'s"))
def _drop_possessive(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return sentence.overwrite_word(index, rng.choice(["", "s"]))


@_register_rule(0.2, "punctuation", word=_is_one_of("'"))
def _drop_plural_possessive(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return (
        sentence.overwrite_word(index, "")
        if sentence.lower[index - 1].endswith("s") and sentence.lower.count("'") == 1
        else None
    )


# Verbs


@_register_rule(0.11, "verb", word=_has_form("third_person"))
@_register_rule(0.055, "verb", word=_has_form("past", "participle"))
@_register_rule(0.045, "verb", word=_has_form("gerund"))
def _drop_verb_inflection(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return _inflect_word(sentence, index, "base")


@_register_rule(0.05, "verb", word=_has_form("base"))
def _add_third_person(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    unlikely = sentence.tags[sentence.find_previous_non_adverb(index)] in ("to", "modal") or sentence.lower[
        sentence.find_previous_non_adverb(index)
    ] in ("i", "you", "we")
    return None if unlikely and rng.random() < 0.8 else _inflect_word(sentence, index, "third_person")


@_register_rule(0.045, "verb", word=_has_form("base"))
def _inflect_after_auxiliary(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    if sentence.tags[sentence.find_previous_non_adverb(index)] in ("to", "modal", "do"):
        return _inflect_word(sentence, index, rng.choice(["past", "gerund"]))
    return None


@_register_rule(0.2, "verb", word=_has_form("base"))
def _inflect_after_do(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    previous = sentence.find_previous_non_adverb(index)
    auxiliary = sentence.lower[previous - (sentence.tags[previous] == "subject")].removesuffix("n't")
    form = {"did": "past", "does": "third_person"}.get(auxiliary)
    return _inflect_word(sentence, index, form) if form else None


@_register_rule(0.022, "verb", word=_has_form("base", "third_person"))
def _replace_present_tense(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    if sentence.tags[sentence.find_previous_non_adverb(index)] not in (
        "subject",
        "noun",
        "wh",
        "conjunction",
    ):
        return None
    forms = get_inflections(sentence.lower[index])
    be = (
        "am"
        if sentence.lower[sentence.find_previous_non_adverb(index)] == "i"
        else "are"
        if forms["base"] == sentence.lower[index]
        else "is"
    )
    options = [forms["past"], forms["gerund"], f"{be} {sentence.lower[index]}", f"{be} {forms['gerund']}"]
    return sentence.replace_word(index, rng.choices([*options, f"will {forms['base']}"], [4, 3, 2, 1, 1])[0])


@_register_rule(0.035, "verb", word=_has_form("past"))
def _replace_past_tense(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    if sentence.tags[sentence.find_previous_non_adverb(index)] not in ("subject", "noun", "name", "wh"):
        return None
    forms = get_inflections(sentence.lower[index])
    have = (
        "have"
        if sentence.lower[sentence.find_previous_non_adverb(index)] in ("i", "you", "we", "they")
        else "has"
    )
    options = [f"{have} {forms['participle']}", f"had {forms['participle']}", f"was {forms['past']}"]
    options += [forms["third_person"], forms["participle"], f"was {forms['base']}"]
    return sentence.replace_word(index, rng.choices(options, [3, 1, 1.5, 3, 1, 0.7])[0])


@_register_rule(0.035, "verb", word=_has_form("participle"))
def _replace_participle(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return (
        _inflect_word(sentence, index, rng.choice(["past", "gerund"]))
        if sentence.tags[sentence.find_previous_non_adverb(index)] in ("be", "have")
        else None
    )


@_register_rule(
    0.02, "verb", word=lambda word: _has_form("past", "participle")(word) and not word.endswith("ed")
)
def _regularize_past(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    regular = get_inflections(sentence.lower[index])["base"].removesuffix("e") + "ed"
    return None if get_zipf_frequency(regular) > 3 else sentence.replace_word(index, regular)


@_register_rule(0.08, "verb", word=_has_form("gerund"))
def _replace_gerund(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    infinitive = f"to {get_inflections(sentence.lower[index])['base']}"
    if sentence.tags[index - 1] == "preposition":
        return (
            sentence.replace_words(index - 1, index + 1, infinitive)
            if rng.random() < 0.75
            else sentence.replace_word(index, infinitive)
        )
    if index == 0 or get_inflections(sentence.lower[index - 1]).get("base") in _TAKE_GERUND:
        return sentence.replace_word(index, infinitive)
    return None


@_register_rule(0.065, "to")
def _corrupt_infinitive(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    if sentence.tags[index + 1] not in ("verb", "be", "have", "do"):
        return None
    verb = sentence.lower[index + 1]
    gerund = "being" if verb == "be" else get_inflections(verb).get("gerund", verb)
    options = [verb, gerund, f"for {gerund}", f"for {verb}", f"of {gerund}", f"for to {verb}"]
    return sentence.replace_words(index, index + 2, rng.choices(options, [9, 3, 3, 3, 0.7, 0.7])[0])


@_register_rule(0.045, "to")
def _replace_preposition_to(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    if sentence.tags[index + 1] in ("verb", "be", "have", "do"):
        return None
    return sentence.replace_word(
        index, rng.choices(["", "in", "at", "for", "with", "on"], [5, 4, 3, 4, 2, 1])[0]
    )


@_register_rule(0.015, "verb", "be", word=lambda word: word == "be" or _has_form("base")(word))
def _insert_to(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    caused = sentence.lower[index - 2] in _BARE_AFTER and sentence.tags[index - 1] in (
        "object",
        "subject",
        "noun",
    )
    return (
        sentence.replace_words(index, index, "to") if caused or sentence.tags[index - 1] == "modal" else None
    )


@_register_rule(0.05, "have", word=_is_one_of("have has had 've"))
@_register_rule(0.015, "modal", word=_is_one_of("will would 'll"))
def _drop_auxiliary(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    is_auxiliary = sentence.tags[index + 1] in ("verb", "be") or sentence.tags[index + 1 : index + 3] == [
        "adverb",
        "verb",
    ]
    return sentence.replace_word(index, "") if is_auxiliary and index else None


@_register_rule(0.02, "be", word=_is_one_of("is are was were am be been 'm 're 's"))
def _drop_be(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return sentence.replace_word(index, "") if index else None


@_register_rule(0.15, "do", word=_is_one_of("do does did"))
def _drop_do(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return (
        sentence.replace_word(index, "")
        if sentence.tags[index + 1] == "subject" or sentence.lower[index + 1] == "not"
        else None
    )


# Missing, extra and misplaced words


@_register_rule(0.6, "preposition", word=_is_one_of("for"))
def _replace_for_with_since(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    is_duration = any(word.removesuffix("s") in _TIME_UNITS for word in sentence.lower[index + 1 : index + 5])
    return sentence.replace_word(index, "since") if is_duration and "have" in sentence.tags[:index] else None


@_register_rule(0.022, "verb")
def _insert_preposition(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    if sentence.tags[index + 1] not in ("determiner", "object", "name"):
        return None
    options = ["to", "of", "for", "with", "about", "in", "on", "at"]
    return sentence.replace_words(index + 1, index + 1, rng.choices(options, [8, 2, 2, 2, 2, 2, 1, 1])[0])


@_register_rule(0.012, "subject")
@_register_rule(0.06, "subject", word=_is_one_of("it"))
def _drop_pronoun(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return None if sentence.lower[index + 1].startswith("'") else sentence.replace_word(index, "")


@_register_rule(0.012, "be", "have", word=_is_one_of("is was are were has"))
def _repeat_subject(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    pronoun = "they" if sentence.lower[index] in ("are", "were") else "it"
    return (
        sentence.replace_words(index, index, pronoun)
        if sentence.tags[index - 1] == "noun" or sentence.lower[index - 1] == "which"
        else None
    )


@_register_rule(0.005, *_FUNCTION, "have", "do", "object", word=str.isalpha)
@_register_rule(0.001, *_CONTENT, word=str.isalpha)
def _double_word(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return sentence.replace_words(index + 1, index + 1, sentence.get_mid_sentence_form(index))


def _swap_words(sentence: TaggedSentence, index: int) -> Corruption | None:
    if sentence.lower[index].isalpha() and sentence.lower[index + 1].isalpha():
        return sentence.replace_words(
            index, index + 2, f"{sentence.words[index + 1].text} {sentence.get_mid_sentence_form(index)}"
        )
    return None


@_register_rule(0.007, "adjective")
def _move_adjective(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return _swap_words(sentence, index) if _is_head(sentence, index + 1) else None


@_register_rule(
    0.07,
    "adverb",
    word=_is_one_of("also always never often usually still really only already even sometimes"),
)
def _move_adverb(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    if sentence.tags[index - 1] in (*_AUXILIARIES, "subject") and (
        sentence.tags[index + 1] != "verb" or rng.random() < 0.6
    ):
        return _swap_words(sentence, index - 1)
    return _swap_words(sentence, index) if sentence.tags[index + 1] in ("verb", "have") else None


@_register_rule(0.1, "wh", word=_is_one_of("what how where why when"))
def _reorder_question(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    pair = sentence.tags[index + 1 : index + 3]
    return _swap_words(sentence, index + 1) if "subject" in pair and set(pair) & set(_AUXILIARIES) else None


# Word forms and spelling


@_register_rule(0.06, "adverb", word=lambda word: word.endswith("ly") and word != "only")
@_register_rule(0.006, "adjective", word=lambda word: not word.endswith("ly"))
def _toggle_adverb(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return sentence.replace_word(index, other) if (other := convert_adverb(sentence.lower[index])) else None


@_register_rule(
    0.1,
    "adjective",
    word=lambda word: _has_form("comparative", "superlative")(word) and not _has_form("positive")(word),
)
def _corrupt_comparison(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    word, positive = sentence.lower[index], get_inflections(sentence.lower[index])["positive"]
    more = "more" if _has_form("comparative")(word) else "most"
    return sentence.replace_word(index, rng.choice([f"{more} {word}", f"{more} {positive}", positive]))


@lru_cache(maxsize=50_000)
def _get_derivations(word: str) -> list[str]:
    """Common words that differ in a suffix, such as "difference" and "different"."""
    stems = [(word.removesuffix(old), new) for old, new in _SUFFIXES if word.endswith(old)]
    return [stem + new for stem, new in stems if len(stem) > 3 and get_zipf_frequency(stem + new) > 3.6]


@_register_rule(0.02, "noun", "adjective", word=lambda word: bool(_get_derivations(word)))
def _replace_derivation(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return sentence.replace_word(index, rng.choice(_get_derivations(sentence.lower[index])))


def _has_negative_prefix(word: str) -> bool:
    stems = [word.removeprefix(prefix) for prefix in NEGATIVE_PREFIXES if word.startswith(prefix)]
    return any(len(stem) > 3 and get_zipf_frequency(stem) > get_zipf_frequency(word) for stem in stems)


@_register_rule(0.4, "adjective", "adverb", "other", word=_has_negative_prefix)
@_register_rule(0.1, "noun", "verb", word=_has_negative_prefix)
def _replace_negative_prefix(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    variants = swap_negative_prefix(sentence.lower[index])
    weights = [
        8 if variant.startswith("un") else 3 if variant.startswith(("in", "dis")) else 1
        for variant in variants
    ]
    [variant] = rng.choices(variants, weights)
    return sentence.replace_word(index, variant) if get_zipf_frequency(variant) < 2 else None


def _has_min_length(min_length: int) -> _WordPredicate:
    return lambda word: len(word) >= min_length and word.isalpha() and get_zipf_frequency(word) > 3


@_register_rule(0.003, *_CONTENT, *_FUNCTION, word=_has_min_length(3))
@_register_rule(0.009, *_CONTENT, "other", word=_has_min_length(5))
@_register_rule(0.016, *_CONTENT, "other", "object", "conjunction", word=_has_min_length(8))
def _corrupt_spelling(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return (
        sentence.replace_word(index, misspelled)
        if (misspelled := misspell_word(sentence.lower[index], rng))
        else None
    )


@lru_cache(maxsize=50_000)
def _get_splits(word: str) -> list[str]:
    positions = range(3, len(word) - 2)
    return [
        f"{word[:n]} {word[n:]}"
        for n in positions
        if min(get_zipf_frequency(word[:n]), get_zipf_frequency(word[n:])) > 4.4
    ]


@_register_rule(0.04, *_CONTENT, "object", "subject", word=lambda word: bool(_get_splits(word)))
def _split_compound(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return sentence.replace_word(index, rng.choice(_get_splits(sentence.lower[index])))


@_register_rule(0.003, *_FUNCTION, *_CONTENT, "have", word=str.isalpha)
def _join_words(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    joined = sentence.lower[index] + sentence.lower[index + 1]
    is_applicable = (
        sentence.lower[index + 1].isalpha()
        and sentence.tags[index + 1] != "name"
        and not is_in_dictionary(joined)
    )
    return sentence.replace_words(index, index + 2, joined) if is_applicable else None


# Capitals and punctuation


@_register_rule(0.025, *_CONTENT, *_FUNCTION, "other")
def _lowercase_first_word(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return sentence.overwrite_word(0, sentence.words[0].text.lower()) if index == 0 else None


@_register_rule(0.035, "name", word=lambda word: not get_inflections(word))
@_register_rule(0.008, "name")
@_register_rule(
    0.12, "name", word=lambda word: word in _PROPER_TIMES or word.endswith(("ish", "ese", "ian", "can"))
)
@_register_rule(0.06, "subject", word=_is_one_of("i"))
def _lowercase_name(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return sentence.overwrite_word(index, sentence.words[index].text.lower())


@_register_rule(0.008, "noun")
@_register_rule(0.002, "adjective", "verb")
def _capitalize_word(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return sentence.overwrite_word(index, capitalize(sentence.words[index].text))


@_register_rule(0.03, "subject", "determiner", "conjunction", "wh", "adverb")
def _capitalize_after_comma(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return (
        sentence.overwrite_word(index, capitalize(sentence.words[index].text))
        if sentence.lower[index - 1] == ","
        else None
    )


@_register_rule(0.36, "punctuation", word=_is_one_of(","))
def _drop_comma(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    """The comma after an introductory phrase is dropped most often, and one in a list least often."""
    opening = "," not in sentence.lower[:index] and sentence.tags[0] in (
        "adverb",
        "preposition",
        "conjunction",
        "wh",
        "to",
    )
    before_clause = (
        sentence.tags[index + 1] in ("subject", "conjunction", "wh") or sentence.lower[index + 1] == "so"
    )
    probability = 1.0 if opening else 0.55 if before_clause else 0.2
    return sentence.replace_word(index, "") if index and rng.random() < probability else None


@_register_rule(0.03, "wh", "conjunction", word=_is_one_of("that because if what when and"))
@_register_rule(0.012, "be", "modal", "have")
@_register_rule(0.003, "verb", "preposition", "to")
def _insert_comma(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    is_applicable = (
        sentence.tags[index - 1] in ("noun", "verb", "adjective", "name") and sentence.lower[index].isalpha()
    )
    return sentence.replace_words(index, index, ",") if is_applicable else None


@_register_rule(0.03, "wh", "conjunction", word=_is_one_of("that but because and although"))
def _insert_comma_after_conjunction(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return (
        sentence.replace_words(index + 1, index + 1, ",")
        if sentence.tags[index + 1] in ("subject", "determiner")
        else None
    )


@_register_rule(0.02, "punctuation", word=_is_one_of(","))
def _replace_comma(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    return sentence.replace_word(index, rng.choice(".;"))


@_register_rule(0.025, "punctuation", word=_is_one_of(". !"))
@_register_rule(0.2, "punctuation", word=_is_one_of("?"))
def _replace_terminator(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    if index and index == len(sentence.words) - 1:
        return sentence.replace_word(
            index,
            rng.choices(
                ["", "." if sentence.lower[index] == "?" else ","],
                [3, 2 if sentence.lower[index] == "?" else 1],
            )[0],
        )
    return None


@_register_rule(0.6, "punctuation", word=_is_one_of(". ;"))
def _join_sentences(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    """Create a comma splice or a run-on sentence."""
    if not index or sentence.tags[index + 1] not in (
        "subject",
        "determiner",
        "adverb",
        "conjunction",
        "preposition",
        "wh",
    ):
        return None
    word = sentence.words[index + 1]
    opening = word.text if word.text == "I" else word.text.lower()
    return Corruption(
        sentence.words[index - 1].end, word.end, f"{rng.choices([',', ''], [4, 1])[0]} {opening}"
    )


@_register_rule(0.2, "punctuation", word=_is_one_of("-"))
def _drop_hyphen(sentence: TaggedSentence, index: int, rng: Random) -> Corruption | None:
    between_words = (
        0 < index < len(sentence.words) - 1
        and sentence.words[index + 1].start - sentence.words[index - 1].end == 1
    )
    return (
        sentence.overwrite_word(index, " ") if between_words and sentence.lower[index + 1].isalpha() else None
    )
