import re

import pytest
from checker.fake_checker import FakeChecker

from altrans.checker.explanations import KINDS, explain_edit
from altrans.text.edits import TextEdit

EXAMPLES = [
    ("I [recieve>receive] it.", "spelling", "write “receive” instead of “recieve”"),
    ("Thanks [alot>a lot].", "spelling", "separate words"),
    ("So [i>I] left.", "capitals", "always a capital"),
    ("It is [monday>Monday].", "capitals", "with a capital letter"),
    ("However[>,] it rains.", "punctuation", "add a comma"),
    ("It rains[, we>. We] stay in.", "punctuation", "use a full stop instead of the comma"),
    ("I [dont>don't] know.", "apostrophe", "write “don't”"),
    ("She has[> a] cat.", "article", "add “a”"),
    ("[Sun>The sun] is hot.", "article", "add “The”."),
    ("I ate [a>an] apple.", "article", "vowel sound"),
    ("I read [this>these] books.", "determiner", "“these”"),
    ("It depends [of>on] you.", "preposition", "“on”"),
    ("We went [to >]to school.", "preposition", "written twice"),
    ("I have two [book>books].", "noun_number", "singular or plural"),
    ("He [go>goes] home.", "agreement", "agree with its subject"),
    ("They [was>were] happy.", "agreement", "“were”"),
    ("Does he [likes>like] it?", "verb_form", "form of the verb"),
    ("I enjoy [swim>swimming].", "verb_form", "“swimming”"),
    ("I came [for buying>to buy] bread.", "verb_form", "“to buy”"),
    ("He gave me [an advices>advice].", "noun_number", "“advice”"),
    ("The [student is>students are] here.", "agreement", "“students are”"),
    ("It is [more easy>easier] now.", "word_form", "“easier”"),
    ("Yesterday I [go>went] home.", "verb_tense", "tense"),
    ("Yesterday it [is>was] cold.", "verb_tense", "tense"),
    ("She sings [beautiful>beautifully].", "word_form", "another form"),
    ("Give it to [he>him].", "pronoun", "“him”"),
    ("I know where [is he>he is].", "word_order", "write “he is” instead of “is he”"),
    ("I think[> it] rains.", "pronoun", "add “it”"),
    ("We ran[> and] we hid.", "missing_word", "add “and”"),
    ("We came [back >]home.", "extra_word", "remove “back”"),
    ("It['s> is] late.", "word_choice", "“is”"),
    ("I [made>did] my homework.", "word_choice", "“did”"),
]


@pytest.mark.parametrize(("annotated", "kind", "phrase"), EXAMPLES)
def test_edit_gets_category_and_one_sentence(annotated, kind, phrase):
    before, old, new, after = re.split(r"[\[>\]]", annotated)
    actual_kind, sentence = explain_edit(before + old + after, TextEdit(len(before), len(before + old), new))
    assert actual_kind == kind
    assert phrase in sentence
    assert re.fullmatch(r"[A-Z][^.]+\.", sentence)


def test_examples_cover_every_category():
    assert {kind for _, kind, _ in EXAMPLES} | {"picture"} == set(KINDS)


def test_only_image_dependent_content_edits_have_picture_category():
    checker = FakeChecker({"big": "large"}, image_rules={"cat": "dog", "two": "three", "in": "on"})
    [result] = checker.correct(["A big cat sits in two mats."], [b"picture"])
    assert [edit.kind for edit in result.edits] == ["word_choice", "picture", "preposition", "picture"]
    assert result.edits[1].explanation == "This does not match the picture: write “dog” instead of “cat”."
