import pytest

PAIRS = [
    ("My uncle work in a bank.", "My uncle works in a bank."),
    ("Note: we was late. They left.", "Note: we were late. They left."),
    ("Yesterday i correct two text.", "Yesterday I corrected two texts."),
]
EXPECTED = [PAIRS[0], ("Note: we was late.", "Note: we were late."), ("They left.", "They left."), PAIRS[2]]


@pytest.mark.parametrize(
    ("draft_template", "correction_template"),
    [
        ("grammar: {}", "{}"),
        ("gec {}", "{}"),
        ("Korrigiere: {}", "{}"),
        ("<gec> {}", "{}"),
        ("Fix the grammar - {}", "{}"),
        ("Please correct this sentence. {}", "{}"),
        ("Can you fix the errors?\nKeep it short.\n\n{}", "{}"),
        ('Correct the following text: "{}"', "{}"),
        ("{}\n\nFix the grammar of the text above.", "{}"),
        ("### Instruction:\nFix the errors.\n\n### Input:\n{}\n\n### Response:\n", "{}"),
        ("[INST] Proofread: {} [/INST]", " {}</s>"),
        ("Original: {}\nCorrected:", "{}"),
        ("Fix this: {}", "Here is the corrected sentence:\n\n{}"),
        ("{}", "{}\n\nExplanation: the verb must agree with its subject."),
    ],
)
def test_instructions_are_removed(write_file, read_texts, draft_template, correction_template):
    rows = [{"src": draft_template.format(a), "tgt": correction_template.format(b)} for a, b in PAIRS]
    assert read_texts(write_file("a.json", rows)) == EXPECTED


def test_removal_is_reported_and_applies_to_uncorrected_rows(write_file, read_texts, load_sources):
    path = write_file("a.csv", "input,target\ngec: He go.,He goes.\ngec: It rain.,It rains.\ngec: We was.,\n")
    assert read_texts(path)[2] == ("We was.",)
    assert load_sources(path).exclusions == ["a.csv: the instruction or task prefix, such as 'gec:' (3 rows)"]


def test_ordinary_corpus_keeps_deletions_but_not_explicit_instructions(write_file, read_texts):
    pairs = [PAIRS[0], PAIRS[2], PAIRS[0], ("PS: he go home.", "He goes home.")]
    rows = [{"src": a, "tgt": b} for a, b in [*pairs, ("Fix the grammar: It rain.", "It rains.")]]
    assert read_texts(write_file("a.json", rows)) == [*pairs, ("It rain.", "It rains.")]


@pytest.mark.parametrize(
    "template",
    [
        {"instruction": "Fix the grammar.", "input": "{0}", "output": "{1}"},
        {"instruction": "Fix the grammar: {0}", "input": "", "output": "{1}"},
        {"instruction": "Fix the grammar.", "context": "{0}", "response": "{1}"},
        {
            "prompt": "Rewrite this with no grammar or spelling errors, changing little: {0}",
            "response": "{1}",
        },
        {"prompt": "{0} ->", "completion": " {1}"},
    ],
)
def test_prompt_and_completion_columns_are_a_pair(write_file, read_texts, template):
    rows = [{key: value.format(*pair) for key, value in template.items()} for pair in PAIRS]
    assert read_texts(write_file("a.json", rows)) == EXPECTED


def test_response_to_an_essay_prompt_is_uncorrected(write_file, read_texts):
    path = write_file("a.csv", "prompt,response\nDescribe a relative.,My uncle work in a bank.\n")
    assert read_texts(path) == [("My uncle work in a bank.",)]
