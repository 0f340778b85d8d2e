import json

import language_tool_python
import pytest

from altrans.checker.checker import Correction
from altrans.checker.explanations import KINDS
from altrans.checker.server.annotated_text import AnnotatedText, Annotation
from altrans.checker.server.languagetool import create_matches

ESSAY = "😀😀\n\nHe go home. She has cat. We went to to school. I recieve a letter. However it rains."
CORRECTED_ESSAY = (
    "😀😀\n\nHe goes home. She has a cat. We went to school. I receive a letter. However, it rains."
)


def connect_python_client(client):
    return language_tool_python.LanguageTool("en-GB", remote_server=str(client.base_url))


def get_matched_text(document, match):
    start = 2 * match["offset"]
    return document.encode("utf-16-le")[start : start + 2 * match["length"]].decode("utf-16-le")


def get_rule_ids(client, text, **parameters):
    response = client.post("/v2/check", data={"text": text, **parameters})
    return [match["rule"]["id"] for match in response.json()["matches"]]


def test_python_client_reproduces_the_checkers_corrections(trained_client):
    with connect_python_client(trained_client) as tool:
        matches = tool.check(ESSAY)
        assert tool.correct(ESSAY) == CORRECTED_ESSAY
    assert len(matches) == 5
    assert all(match.error_length > 0 for match in matches)
    assert matches[0].sentence == "He go home."
    assert matches[0].matched_text == "go"


def test_rules_and_categories_can_be_disabled_or_selected(client):
    with connect_python_client(client) as tool:
        tool.disabled_rules = {"AGREEMENT", "ARTICLE", "EXTRA_WORD"}
        assert [match.rule_id for match in tool.check(ESSAY)] == ["MORFOLOGIK_RULE_EN_GB", "PUNCTUATION"]
        tool.disable_spellchecking()
        assert [match.rule_id for match in tool.check(ESSAY)] == ["PUNCTUATION"]
        tool.disabled_rules, tool.enabled_rules, tool.enabled_rules_only = set(), {"ARTICLE"}, True
        assert [match.rule_id for match in tool.check(ESSAY)] == ["ARTICLE"]


@pytest.mark.parametrize("rule_id", ["SPELLING", "MORFOLOGIK_RULE_EN_US", "MORFOLOGIK_RULE_EN_GB"])
def test_edits_of_unknown_words_use_the_rule_that_user_dictionaries_apply_to(client, rule_id):
    text = "I recieve numpy. He go home."
    spelling_ids = ["MORFOLOGIK_RULE_EN_US"] * 2
    assert get_rule_ids(client, text) == [*spelling_ids, "AGREEMENT"]
    assert get_rule_ids(client, text, disabledRules=rule_id) == ["AGREEMENT"]
    assert get_rule_ids(client, text, enabledRules=rule_id, enabledOnly="yes") == spelling_ids


def test_offsets_count_markup_and_no_match_overlaps_it(client):
    annotations = [
        {"markup": "<p title='😀'>", "interpretAs": "\n\n"},
        {"text": "He "},
        {"markup": "<b>"},
        {"text": "go"},
        {"markup": "</b>"},
        {"text": " home. I rec"},
        {"markup": "<wbr>"},
        {"text": "ieve a letter. She has"},
        {"markup": "&nbsp;", "interpretAs": " "},
        {"text": "cat."},
    ]
    document = "".join(annotation.get("text") or annotation["markup"] for annotation in annotations)
    matches = client.post("/v2/check", data={"data": json.dumps({"annotation": annotations})}).json()[
        "matches"
    ]
    replacements = [
        (get_matched_text(document, match), match["replacements"][0]["value"]) for match in matches
    ]
    assert replacements == [("go", "goes"), ("has", "has a")]


def test_insertion_expands_over_the_word_that_no_other_edit_covers():
    edits = [
        Correction(4, 8, "has", kind="agreement", explanation=""),
        Correction(8, 8, " a", kind="article", explanation=""),
    ]
    located = AnnotatedText([Annotation(text="She have cat.")]).locate_edits(edits)
    assert [(offset, edit.end, edit.replacement) for offset, edit in located] == [
        (4, 8, "has"),
        (8, 12, " a cat"),
    ]


def test_match_truncates_a_very_long_sentence():
    edit = Correction(6003, 6005, "goes", kind="agreement", explanation="")
    [match] = create_matches(AnnotatedText([Annotation(text="he go " * 2000)]), [edit], "en-US")
    assert len(match["sentence"]) == 1002


def test_other_request_forms(client, spy_checker):
    response = client.get("/v2/check", params={"text": "He go home.", "language": "en-US"}).json()
    assert len(response["matches"]) == 1
    assert response["software"]["version"] == spy_checker.version
    assert client.post("/v2/check", data={"data": '{"text": "He go home."}'}).json()["matches"]
    assert client.post("/v2/check", data={"data": '{"annotation": []}'}).json()["matches"] == []
    assert client.get("/v2/check?text=").json()["matches"] == []
    assert get_rule_ids(client, "") == []
    assert get_rule_ids(client, ESSAY, mode="textLevelOnly") == []
    assert client.post("/v2/check", data={"text": "Hallo.", "language": "de-DE"}).status_code == 400


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("GET", {}),
        ("POST", {}),
        ("POST", {"data": {"language": "en-US"}}),
        ("POST", {"data": {"data": ""}}),
        ("POST", {"data": {"data": "{}"}}),
        ("POST", {"json": {"text": "He go home."}}),
        ("POST", {"params": {"text": "He go home."}}),
    ],
)
def test_request_without_text_or_data_returns_400(client, method, options):
    response = client.request(method, "/v2/check", **options)
    assert response.status_code == 400
    assert "'text'" in response.json()["detail"]


def test_libreoffice_extension_gets_the_length_limit_and_the_rules(start_server):
    client = start_server(max_characters=5000)
    form_header = {"content-type": "application/x-www-form-urlencoded"}
    assert client.get("/v2/maxtextlength").text == "5000"
    assert client.post("/v2/maxtextlength", content=b"\0", headers=form_header).text == "5000"
    config_info = client.post("/v2/configinfo", data={"language": "en-GB"}).json()
    rules = {rule["ruleId"]: rule for rule in config_info["rules"]}
    assert config_info["parameter"] == {"maxTextLength": 5000}
    assert len(rules) == len(KINDS)
    assert set(get_rule_ids(client, ESSAY, language="en-GB")) <= set(rules)
    assert [name for name, rule in rules.items() if "isDictionaryBasedSpellingRule" in rule] == [
        "MORFOLOGIK_RULE_EN_GB"
    ]
