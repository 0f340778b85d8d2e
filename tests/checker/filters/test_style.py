import shutil

import pytest
from checker.fake_checker import FakeChecker

import altrans
from altrans.checker.filters.style import StyleMatcher
from altrans.models.manifest import Manifest
from altrans.text.style import PolicyStyle, StyleRule

OPAQUE = PolicyStyle(has_opaque_judge=True)


def create_checker(script, *rules):
    style = PolicyStyle(
        rules=[StyleRule(pattern=old, replacement=new, message=text) for old, new, text in rules]
    )
    return FakeChecker(script, style=StyleMatcher(style))


@pytest.mark.parametrize(
    ("text", "old", "new", "kind"),
    [
        ("We like the colour.", "colour", "color", "spelling"),
        ("We ameliorate it.", "ameliorate", "improve", "word_choice"),
        ("We orientate it.", "orientate", "orient", "word_choice"),
        ("We left. We use Twitter.", "Twitter", "Mastodon", "word_choice"),
    ],
)
def test_guide_edit_passes_the_filters_with_its_message(text, old, new, kind):
    assert FakeChecker({old: new}).correct([text])[0].edits == []
    [edit] = create_checker({old: new}, (old, new, "Not {old} but {new}.")).correct([text])[0].edits
    assert edit.kind == kind
    assert edit.explanation == f"Not {old} but {new}."


def test_other_edits_keep_their_explanations_and_filters():
    checker = create_checker({"kids": "children", "was": "were", "grey": "gray"}, ("kids", "children", ""))
    [result] = checker.correct(['The kids was grey. Avoid the word "kids".'])
    assert [edit.kind for edit in result.edits] == ["word_choice", "agreement"]
    assert result.edits[0].explanation == "Follow the style guide: write “children” instead of “kids”."


def test_guide_cannot_reverse_a_negation():
    assert create_checker({"never": ""}, ("never", "", "")).correct(["We never lie."])[0].edits == []


def test_dialect_action_allows_only_its_own_direction():
    checker = FakeChecker({"colour": "color", "gray": "grey"}, style=StyleMatcher(OPAQUE, ["<american>"]))
    assert checker.correct(["The colour is gray."])[0].text == "The color is gray."


def test_opaque_judge_allows_synonyms_but_not_lookalikes():
    script = {
        "kids": "children",
        "utilize": "use",
        "ameliorate": "improve",
        "lessee": "lesson",
        "grey": "gray",
    }
    [result] = FakeChecker(script, style=StyleMatcher(OPAQUE)).correct(
        ["Kids ameliorate kids, utilize a grey lessee."]
    )
    assert result.text == "Kids improve children, use a gray lessee."


@pytest.mark.slow
def test_export_explains_with_the_rules_in_its_manifest(trained_export, tmp_path):
    export = shutil.copytree(trained_export, tmp_path / "export")
    style = PolicyStyle(rules=[StyleRule(pattern="go", replacement="goes", message="Rule 7.")])
    Manifest.from_directory(export).replace_fields(style=style).write_to_directory(export)
    [result] = altrans.load(export).correct(["He go home."])
    assert [edit.explanation for edit in result.edits] == ["Rule 7."]
