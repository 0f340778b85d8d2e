import pickle
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from altrans.data.corruption.captions import CaptionCorrupter
from altrans.data.corruption.generator import ErrorMaker
from altrans.data.corruption.learned_rules import learn_phrase_rules
from altrans.data.corruption.operations import TaggedSentence, apply_corruptions
from altrans.data.corruption.phrase_rules import PhraseRule
from altrans.data.records import Record


@pytest.fixture(scope="module")
def rules():
    return ErrorMaker.for_records([])


def sample_drafts(maker, text, count=1500, **record_fields):
    rng = np.random.default_rng(0)
    return [maker.with_errors(Record(text, clean=True, **record_fields), rng).draft for _ in range(count)]


def test_a_clean_record_becomes_a_corrected_one_and_others_are_untouched(rules):
    rng = np.random.default_rng(0)
    corrupted = rules.with_errors(Record("She likes the dogs.", clean=True, group="g"), rng)
    assert corrupted.corrections == ("She likes the dogs.",)
    assert not corrupted.clean
    assert corrupted.group == "g"
    assert rules.with_errors(corrupted, rng) is corrupted


def test_about_a_third_stay_unchanged(rules):
    text = "Last year, my sister went to the mountains with her friends."
    assert sample_drafts(rules, text).count(text) / 1500 == pytest.approx(1 / 3, abs=0.04)


@pytest.mark.parametrize(
    ("correct", "expected"),
    [
        ("She likes the old house.", ["She like the old house.", "She likes old house."]),
        ("However, I have two sisters.", ["However I have two sisters.", "However, I have two sister."]),
        ("It depends on the weather.", ["It depends of the weather.", "Depends on the weather."]),
        ("We went home on Monday.", ["We go home on Monday.", "We went home on monday."]),
        ("It's a beautiful day.", ["Its a beautiful day.", "It's a beatiful day.", "It's beautiful day."]),
        ("I ate an egg.", ["I ate a egg."]),
        ("Just a pear.", ["Just an pear."]),
        ("You're not as tall.", ["Your not as tall."]),
        ("She would have won.", ["She would of won."]),
        ("It is not cold.", ["It no is cold."]),
        ("That is impossible.", ["That is unpossible."]),
        ("He didn't take it.", ["He didn't took it."]),
        ("We have waited for two days.", ["We have waited since two days."]),
        ("I have always wanted to swim.", ["I always have wanted to swim.", "I have always wanted swim."]),
    ],
)
def test_rules_make_the_errors_that_learners_make(rules, correct, expected):
    assert set(expected) <= set(sample_drafts(rules, correct, 600))


def test_errors_preserve_spacing_and_literals(rules):
    for draft in sample_drafts(
        rules, 'The well-known man said, "A friend\'s site is www.a.example/in (for 3.50)."'
    ):
        assert not re.search(r"  | [,.)]|\( |^ | $", draft), draft
        assert "www.a.example/in" in draft
        assert "3.50" in draft


@given(st.lists(st.sampled_from(["the", "A", "I", "to", "go", "dogs", "is", "also", "'s", *",.?-'\"é5"])))
def test_any_text_can_be_corrupted_and_is_never_emptied(rules, words):
    text = " ".join(words)
    assert all(bool(draft.strip()) == bool(text) for draft in sample_drafts(rules, text, 10))


def test_a_pickled_maker_replays_from_a_seed(rules):
    text = "My brother has lived in the city for two years."
    assert sample_drafts(rules, text, 50) == sample_drafts(pickle.loads(pickle.dumps(rules)), text, 50)


def test_rules_are_learned_with_context_and_rate():
    pairs = [("We sail at Friday.", "We sail on Friday.")] * 24 + [("We sail on Friday.",) * 2] * 72
    pairs += [("It is here.", "It is not here.")] * 5
    assert dict(learn_phrase_rules(pairs)) == {PhraseRule(("sail",), ("on",), (), "at"): 24 / (96 + 4)}


def test_enough_corrections_teach_errors_that_no_rule_makes(rules):
    records = [Record("We bought a zorble.", ("We bought a lamp.",))] * 1000
    assert "She has a zorble." in sample_drafts(ErrorMaker.for_records(records), "She has a lamp.", 20)
    assert "She has a zorble." not in sample_drafts(rules, "She has a lamp.", 200)


def count_corrupted_captions(corpus, caption, *others):
    corrupter, rng = CaptionCorrupter(corpus), random.Random(0)
    record = Record(caption, fields={"captions": others})
    samples = (corrupter.sample_corruption(record, rng) for _ in range(600))
    return Counter(apply_corruptions(caption, [sample.corruption]) for sample in samples if sample)


def test_a_replacement_has_the_same_class_and_number_and_is_in_no_caption():
    corpus = [f"{animal} sleeps." for animal in ("A dog", "A puppy", "A cat", "An elephant", "A bus")]
    corpus += ["Horses sleep.", "Dogs sleep."]
    assert set(count_corrupted_captions(corpus, "A dog sleeps.", "A puppy and a cat.")) == {
        "An elephant sleeps."
    }
    assert set(count_corrupted_captions(corpus, "Dogs sleep.", "A puppy.")) == {"Horses sleep."}


def test_a_word_that_no_other_caption_confirms_is_unchanged():
    assert not count_corrupted_captions(
        ["A dog sleeps.", "A cat sleeps."], "A dog sleeps.", "An animal sleeps."
    )


def test_replacements_follow_their_frequency_in_context():
    corpus = ["A boy in the snow."] * 40 + ["A boy in the water."] * 90 + ["A boy in the forest."] * 10
    counts = count_corrupted_captions(
        corpus + ["A boy on the beach."] * 200, "A boy in the snow.", "Snow falls."
    )
    assert counts["A boy in the water."] > 5 * counts["A boy in the forest."] > 0
    assert counts["A boy in the beach."] < counts["A boy in the forest."]


def test_only_captions_with_an_image_get_visual_errors():
    captions = [Record(f"A red {shape}.", clean=True, picture=Path("a.png")) for shape in ("star", "circle")]
    maker, fields = ErrorMaker.for_records(captions), {"captions": ["A star."]}
    assert "A red circle." in sample_drafts(maker, "A red star.", 50, picture=Path("a.png"), fields=fields)
    assert "A red circle." not in sample_drafts(maker, "A red star.", 50, fields=fields)


def test_a_word_is_tagged_by_its_context():
    tags = TaggedSentence("They work hard, and the work pays the bills.").tags
    assert {index: tags[index] for index in (1, 6, 7, 9)} == {1: "verb", 6: "noun", 7: "verb", 9: "noun"}
