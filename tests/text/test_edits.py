from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from altrans.text.actions import DELETE, FLAG, ActionVocabulary, Phrase
from altrans.text.alignment import align_edits, split_word_texts
from altrans.text.diff import format_word_diff
from altrans.text.edits import EditedText, TextEdit, apply_edits
from altrans.text.oracle import (
    derive_actions,
    derive_trajectory,
    find_edit_action,
    find_unreachable_changes,
    learn_vocabulary,
)
from altrans.text.rendering import SelectedAction, apply_actions, revise_text
from altrans.text.tokenization import split_words

ONE_STEP = [
    ("He go home.", "He goes home.", "third_person"),
    ("I recieve it.", "I receive it.", "spell_0"),
    ("I like english.", "I like English.", "capitalise"),
    ("We eat alot.", "We eat a lot.", "split"),
    ("I can not go.", "I cannot go.", "join"),
    ("It lost it's tail.", "It lost its tail.", "join"),
    ("My friends house.", "My friend's house.", "apostrophe"),
    ("I go often there.", "I often go there.", "swap"),
    ("He runs quick.", "He runs quickly.", "adverb"),
    ("The life is hard.", "Life is hard.", "delete"),
    ("A well-made.", "A well made.", "delete"),
    ("I know, that it is.", "I know that it is.", "delete"),
    ("We went to\nto school.", "We went\nto school.", "delete"),
    ("Weather is bad.", "The weather is bad.", "insert the"),
    ("I often listen.", "I often listen to.", "insert to"),
    ('He said "dog barks".', 'He said "the dog barks".', "insert the"),
    ("However it rains.", "However, it rains.", "insert ,"),
    ("A well known man.", "A well-known man.", "insert -"),
    ("It rains we stay.", "It rains. We stay.", "insert ."),
    ("It rains, we stay.", "It rains. We stay.", "substitute ."),
    ("In Monday we meet.", "On Monday we meet.", "substitute on"),
    ("There's two cats.", "There are two cats.", "substitute are"),
    ("He’s sure he dont.", "He’s sure he don’t.", "spell_0"),
]


@pytest.mark.parametrize(("draft", "revision", "name"), ONE_STEP)
def test_one_action_makes_the_revision_with_its_spacing_and_capitals(draft, revision, name):
    vocabulary = learn_vocabulary([(draft, revision)], min_count=1)
    actions = derive_actions(draft, revision, vocabulary)
    assert [vocabulary.name(action) for action in actions.values()] == [name]
    assert revise_text(draft, actions, vocabulary).split() == revision.split()
    assert revise_text(draft, actions, vocabulary).count("\n") == draft.count("\n")


MULTIWORD_EDITS = [
    ("I know your ready.", "I know you're ready.", "substitute you're"),
    ("You’re keys are here.", "Your keys are here.", "substitute you're → your"),
    ("The tea no is hot.", "The tea is not hot.", "substitute no is → is not"),
    ("She is here for years.", "She has been here for years.", "substitute has been"),
    ("He is one best.", "He is one of the best.", "insert of the"),
]


@pytest.mark.parametrize(("draft", "revision", "name"), MULTIWORD_EDITS)
def test_a_frequent_multiword_edit_becomes_one_action(draft, revision, name):
    vocabulary = learn_vocabulary([(draft, revision)] * 5, min_count=1)
    actions = derive_actions(draft, revision, vocabulary)
    assert [vocabulary.name(action) for action in actions.values()] == [name]
    assert revise_text(draft, actions, vocabulary) == revision
    assert name.split(maxsplit=1)[1] not in learn_vocabulary([(draft, revision)], min_count=1).substitutes


def test_a_span_phrase_applies_only_to_its_source_and_overrides_actions_inside_it():
    vocabulary = ActionVocabulary(("in order to → to",))
    span_action = len(vocabulary) - 1
    assert revise_text("In order to win, run.", {1: span_action, 2: DELETE}, vocabulary) == "To win, run."
    assert revise_text("Put it in order now.", {3: span_action}, vocabulary) == "Put it in order now."


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("The kids ran.", "kids", "children", Phrase(False, "children")),
        ("I don't know.", "don't", "do not", Phrase(False, "do not")),
        ("In order to win, run.", "In order to", "To", Phrase(False, "in order → ")),
        ("We met prior to noon.", "prior to", "before", Phrase(False, "prior to → before")),
        ("Tea, milk and jam.", " and", ", and", Phrase(True, ",")),
        ("It is very big.", "very ", "", DELETE),
        ("A bright Colour.", "Colour", "Color", Phrase(False, "<american>")),
        ("Push it to github now.", "github", "GitHub", Phrase(False, "GitHub")),
    ],
)
def test_a_proposed_edit_maps_to_one_action_that_makes_it(text, old, new, expected):
    start = text.index(old)
    slot, action = find_edit_action(text, TextEdit(start, start + len(old), new))
    assert action == expected
    vocabulary = ActionVocabulary().add_phrases([action] if isinstance(action, Phrase) else [])
    assert revise_text(text, {slot: vocabulary.ids.get(action, action)}, vocabulary) == text.replace(old, new)


WORDS = ["the", "a", "cat", "cats", "sat", "on", "to", ",", "quickly", "go", "goes"]
SENTENCES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=7)


@given(SENTENCES, SENTENCES)
def test_derived_actions_turn_any_draft_into_its_revision(old, new):
    draft, revision = "So " + " ".join(old), "So " + " ".join(new)
    vocabulary = ActionVocabulary(tuple(set(new)), tuple(set(new)))
    assert split_word_texts(
        derive_trajectory(draft, revision, vocabulary, passes=10)[-1][0]
    ) == split_word_texts(revision)


@given(st.text("ab AI.,'\"\n-(🐬", max_size=25), st.data())
def test_edits_of_any_number_of_passes_index_the_original(text, data):
    vocabulary = ActionVocabulary(("the", ".", "'s"), ("the", ",", ".", "-", '"'))
    edited = EditedText.from_draft(text)
    for _ in range(3):
        slots = st.integers(0, len(split_words(edited.text)))
        actions = data.draw(st.dictionaries(slots, st.integers(0, len(vocabulary) - 1)))
        edited = apply_actions(
            edited, {slot: SelectedAction(action) for slot, action in actions.items()}, vocabulary
        )
        assert apply_edits(text, edited.edits) == edited.text
        assert all(left.end <= right.start for left, right in pairwise(edited.edits))


def test_a_reverted_edit_is_removed():
    assert EditedText.from_draft("He go.").apply_edit(TextEdit(3, 5, "goes")).apply_edit(
        TextEdit(3, 7, "go")
    ) == EditedText.from_draft("He go.")


def test_literals_cannot_be_deleted():
    assert revise_text("Pay 3.50 now", {2: DELETE}, ActionVocabulary()) == "Pay 3.50 now"


def test_a_word_outside_the_vocabulary_is_flagged_and_reported():
    draft, revision = "I made my homework.", "I finished my homework."
    assert derive_actions(draft, revision, ActionVocabulary()) == {2: FLAG}
    assert [change.new for change in find_unreachable_changes(draft, revision, ActionVocabulary(), 3)] == [
        ("finished",)
    ]


def test_extending_keeps_the_order_of_known_phrases():
    extended = ActionVocabulary(("is",), ("a",)).add_phrases([Phrase(True, "the"), Phrase(False, "is")])
    assert extended == ActionVocabulary(("is",), ("a", "the"))


def test_adjacent_replacements_are_separate_but_an_implied_capital_is_merged():
    changes = align_edits("This cars is fast, it win.", "These car is fast. It win.")
    assert [change.new for change in changes] == [("These",), ("car",), (".", "It")]


def test_word_diff_marks_deletions_and_insertions():
    assert (
        format_word_diff("He go to to park", "He goes to to a park.")
        == "He [-go-]{+goes+} to to {+a+} park{+.+}"
    )
