import pytest

from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.models.manifest import Manifest, NetworkConfig
from altrans.rewards.config import RewardConfig
from altrans.rewards.judge import Revision
from altrans.rewards.style_files import read_style_rules
from altrans.rewards.style_guide import StyleGuideJudge, add_style_to_manifest
from altrans.text.edits import apply_edits

RULES = [
    {"pattern": "kids", "replacement": "children"},
    {"pattern": "don't", "replacement": "do not"},
    {"pattern": "it's", "replacement": "it is"},
    {"pattern": "in order to", "replacement": "to"},
    {"pattern": "basically", "replacement": ""},
    {"pattern": "github", "replacement": "GitHub"},
    {"pattern": "synergy"},
    {"pattern": r"(, \w+) and\b", "replacement": r"\1, and", "regex": True},
    {"pattern": r"\bless (?=\w+s\b)", "replacement": "fewer ", "regex": True},
]
VALE_SUBSTITUTION = """
extends: substitution
message: "Use '%s' instead of '%s'."
ignorecase: true
swap:
  on: upon
  '(?:give|gave) rise to': cause|lead to
  'within the (\\w+) folder': in $1
"""


def get_proposals(judge, text):
    return [apply_edits(text, [edit]) for edit in judge.propose_edits(text)]


@pytest.mark.parametrize(
    ("draft", "expected"),
    [
        ("Kids play.", "Children play."),
        ("We don’t know.", "We do not know."),
        ("We ran in order\nto win.", "We ran to win."),
        ("It basically works.", "It works."),
        ("Basically, we won.", "We won."),
        ("We use Github.", "We use GitHub."),
        ("We had tea, jam and bread.", "We had tea, jam, and bread."),
        ("We saw less cars.", "We saw fewer cars."),
    ],
)
def test_proposal_is_rewarded_and_its_reversal_is_penalized(draft, expected):
    judge = StyleGuideJudge(RULES)
    assert get_proposals(judge, draft) == [expected]
    assert judge([Revision(Record(draft), expected), Revision(Record(expected), draft)]) == [4, -4]


@pytest.mark.parametrize(
    "text", ["It skids.", "The kids' room.", "We use GitHub.", "Use less salt.", "A synergy."]
)
def test_nothing_is_proposed_without_a_fixable_violation(text):
    assert StyleGuideJudge(RULES).propose_edits(text) == []


@pytest.mark.parametrize(
    ("draft", "revision", "expected"),
    [
        ("The kids play.", "The boys play.", 0),
        ("The kids play.", "The play.", 0),
        ("The kids play.", "The many children play.", 0),
        ("So it's late.", "So it is is late.", 0),
        ("So it's late.", "So it is's late.", 0),
        ("We don't know.", "We do know.", 0),
        ("The kids plays.", "The children play.", 4),
        ("The kids don't play.", "The children do not play.", 8),
        ("We met men, kids and dogs.", "We met men, children, and dogs.", 8),
        ("We need help.", "We need synergy.", -4),
    ],
)
def test_only_exact_fixes_are_rewarded(draft, revision, expected):
    assert StyleGuideJudge(RULES)([Revision(Record(draft), revision)]) == [expected]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "pattern,replacement,message\nkids,children,\nvery,,Omit it.\n"),
        ("a.csv", "\ufeffHouse style;;\r\n\r\nAvoid;Use;Why\r\nkids ; children;\r\nvery;;Omit it.\r\n;;\r\n"),
        (
            "a.tsv",
            "Message\tPattern\tReplacement\tRegex\tOwner\n\tkids\tchildren\tFALSE\tAl\n\t\\bvery\t\tyes\tAl\n",
        ),
        ("a.yaml", "kids: children\nvery:\n"),
        ("a.yml", "rules:\n- {pattern: kids, replacement: children}\n- [very, '', Omit it.]\n"),
    ],
)
def test_file_formats_give_the_same_edits(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    proposals = get_proposals(StyleGuideJudge(str(tmp_path / name)), "The kids are very tall.")
    assert proposals == ["The children are very tall.", "The kids are tall."]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "kids,children\nvery,\n", "expected a header row"),
        ("a.csv", "pattern,fix\nkids,children\n", "expected a header row"),
        ("a.csv", "pattern,replacement,regex\n(a,b,yes\n", r"a\.csv:2: invalid regular expression"),
        ("a.csv", "pattern,replacement,regex\na,$1,yes\n", "invalid regular expression or replacement"),
        ("a.csv", "pattern,replacement\n", "no usable rule"),
        ("a.yaml", "- {patern: a}", "did you mean 'pattern'"),
        ("a.yaml", "a: [", "not valid YAML"),
        ("a.yml", "extends: spelling", "extends=spelling"),
    ],
)
def test_invalid_file_raises(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(AltransError, match=message):
        read_style_rules(tmp_path / name)


def test_vale_style_directory(tmp_path, caplog):
    (tmp_path / "Words.yml").write_text(VALE_SUBSTITUTION)
    (tmp_path / "Adverbs.yml").write_text(
        "extends: existence\nmessage: No '%s'.\naction: {name: remove}\ntokens: ['\\w+ly']\nexceptions: [only]\n"
    )
    (tmp_path / "Jargon.yml").write_text("extends: existence\nmessage: Avoid '%s'.\ntokens: [synergy]\n")
    (tmp_path / "Titles.yml").write_text("extends: substitution\nscope: heading\nswap: {it: this}\n")
    judge = StyleGuideJudge(tmp_path)
    assert "Titles.yml: scope=heading" in caplog.text
    assert get_proposals(judge, "On it, only synergy.") == ["Upon it, only synergy."]
    assert get_proposals(judge, "They really give rise to it.") == [
        "They give rise to it.",
        "They really cause it.",
    ]
    assert get_proposals(judge, "Look within the src folder.") == ["Look in src."]
    assert read_style_rules(tmp_path / "Words.yml")[0].message == "Use '{new}' instead of '{old}'."


def test_manifest_accumulates_the_style_of_each_run(tmp_path):
    def create_rewards(judges):
        return RewardConfig({"style": {"judges": judges}})

    guide = create_rewards({"style_guide": {"options": {"rules": {"kids": "children"}}}})
    parent = add_style_to_manifest(Manifest(network=NetworkConfig()), guide)
    assert not parent.style.has_opaque_judge
    add_style_to_manifest(parent, create_rewards({"custom": {"class": "a.b"}})).write_to_directory(tmp_path)
    style = Manifest.from_directory(tmp_path).style
    assert [rule.pattern for rule in style.rules] == ["kids"]
    assert style.has_opaque_judge
