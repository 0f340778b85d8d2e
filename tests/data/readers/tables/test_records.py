import csv
import io

import pytest

from altrans.errors import AltransError

PAIRS = [("He go home.", "He goes home."), ("Yes, she like it.", "Yes, she likes it.")]
TOKENS = ["Well", ",", "he", "does", "n't", "go", "(", "yet", ")", "."]


def format_csv(*rows):
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'draft,correction\n{0},{1}\n"{2}","{3}"\n'),
        ("a.csv", "\ufeffOriginal Sentence;Corrected Text\r\n{0};{1}\r\n;\r\n{2};{3}\r\n"),
        ("a.csv", 'Class 4B essays,,\n\nID,TARGET,SOURCE\n1,{1},{0}\n2, "{3}", "{2}"\n'),
        ("a.csv", "sep=;\nsrc;tgt\n{0};{1}\nsrc;tgt\n{2};{3}"),
        ("a.tsv", "{0}\t{1}\n{2}\t{3}\n"),
        ("a.tsv", "{0}\t{1}\t\n{2}\t{3}\t\n"),
        ("a.txt", "before\tafter\n{0}\t{1}\n{2}\t{3}\n"),
        ("a.jsonl", '{{"input": "{0}", "output": "{1}"}}\n\n{{"input": "{2}", "output": "{3}"}}\n'),
        ("a.json", '[{{"text": "{0}", "references": ["{1}"]}},\n {{"text": "{2}", "references": ["{3}"]}}]'),
    ],
)
def test_table_dialects_give_the_same_pairs(write_file, read_texts, name, text):
    assert read_texts(write_file(name, text.format(*PAIRS[0], *PAIRS[1]))) == PAIRS


@pytest.mark.parametrize(
    "cell",
    [
        '["He doesn\'t go home.", "He did not go home."]',
        "[\"He doesn't go home.\", 'He did not go home.']",
        "['He doesn\\'t go home.'\n 'He did not go home.']",
        "array([\"He doesn't go home.\", 'He did not go home.', None], dtype='<U19')",
        "(\"He doesn't go home.\", 'He did not go home.', '')",
        '{"He doesn\'t go home.","He did not go home."}',
        'c("He doesn\'t go home.", "He did not go home.")',
        "[He doesn't go home., He did not go home.]",
        "He doesn't go home. ||| He did not go home.",
        "He doesn't go home.\nHe did not go home.",
        "He doesn't go home. / He did not go home.",
    ],
)
def test_list_cell_gives_one_correction_per_annotator(write_file, read_texts, cell):
    path = write_file("a.csv", format_csv(["sentence", "corrections"], ["He don't go home.", cell]))
    assert read_texts(path) == [("He don't go home.", "He doesn't go home.", "He did not go home.")]


@pytest.mark.parametrize(
    "pair",
    [
        ("It rain, we stay.", "It rains; we stay."),
        ("[It rain.]", "[It rains.]"),
        ('("It rain.")', '("It rains.")'),
        ("It rain , we stay .", "It rains, we stay."),
    ],
)
def test_ordinary_punctuation_is_not_list_syntax_or_tokenization(write_file, read_texts, pair):
    assert read_texts(write_file("a.csv", format_csv(["draft", "correction"], pair))) == [pair]


@pytest.mark.parametrize(
    ("draft", "correction"),
    [
        ("Well , he do n't go ( yet ) .", "Well , he does n't go ( yet ) ."),
        ("Well , he do n't go ( yet ) .", "Well, he doesn't go (yet)."),
        ("Well , he don &apos;t go -LRB- yet -RRB- .", "Well , he doesn &apos;t go -LRB- yet -RRB- ."),
        ([*TOKENS[:3], "do", *TOKENS[4:]], TOKENS),
    ],
)
def test_tokenized_columns_are_detokenized(write_file, read_texts, draft, correction):
    path = write_file("a.jsonl", {"draft": draft, "correction": correction})
    assert read_texts(path) == [("Well, he don't go (yet).", "Well, he doesn't go (yet).")]


def test_columns_can_be_named_and_the_rest_are_fields(write_file, read_source):
    path = write_file("a.csv", "Who,First go,Teacher,Level\nAda,He go home.,He goes home.,B1\n")
    [record] = read_source(f"{path},draft=first go,correction=3,writer=Who")
    assert record.draft == "He go home."
    assert record.corrections == ("He goes home.",)
    assert record.group == "ada"
    assert record.fields["Level"] == "B1"


def test_writer_names_are_normalized(write_file, read_source):
    records = read_source(
        write_file("a.csv", "student,text\nZoë Li,One.\nZOE\u0308  LI.,Two.\nZoe Li,Three.\n")
    )
    assert records[0].group == records[1].group != records[2].group


def test_form_question_is_a_header_and_names_are_writers(write_file, read_source):
    text = "Date,May\nTimestamp,Name,Title,Describe your week.\n1,Ann,Week,I go.\n2,Bo,Week,It rain.\n"
    records = read_source(f"{write_file('a.csv', text)},draft=4")
    assert {record.group: record.draft for record in records} == {"ann": "I go.", "bo": "It rain."}


def test_key_that_first_appears_after_the_sample_is_used(write_file, read_source):
    row = {"draft": "He go.", "ref1": "He goes."}
    record = read_source(write_file("a.json", [*[row] * 50, row | {"ref2": "He went.", "writer": "Ann"}]))[-1]
    assert record.corrections == ("He goes.", "He went.")
    assert record.group == "ann"


def test_split_column_selects_rows(write_file, read_texts):
    path = write_file("a.csv", "text,split\nOne.,train\nTwo.,dev\nThree.,test\n")
    assert read_texts(path) == [("One.",)]
    assert read_texts(path, "valid") == [("Two.",)]
    assert read_texts(write_file("b.csv", "text,split\nThree.,test\n"), "valid") == [("Three.",)]


def test_empty_correction_means_uncorrected(write_file, read_texts):
    assert read_texts(write_file("a.csv", "draft,correction\nHe go home.,\n")) == [("He go home.",)]


def test_long_pair_is_split_only_at_shared_sentence_boundaries(write_file, read_texts):
    draft = "I stayed in. Because it rain. It was cold, we slept. The end"
    correction = "I stayed in because it rained. It was cold. We slept. The end."
    assert read_texts(write_file("a.jsonl", {"draft": draft, "correction": correction})) == [
        ("I stayed in. Because it rain.", "I stayed in because it rained."),
        ("It was cold, we slept.", "It was cold. We slept."),
        ("The end", "The end."),
    ]


def test_single_text_column_holds_uncorrected_essays(write_file, read_source):
    text = 'id,full_text,Cohesion\n1,"One is here.\n\nTwo is\nhere.",3\n2,Three.,4\n'
    records = read_source(write_file("a.csv", text))
    assert [record.draft for record in records] == ["One is here.", "Two is here.", "Three."]
    assert records[0].group == records[1].group != records[2].group
    assert not any(record.has_answer for record in records)


def test_paragraphs_are_clean_and_grouped_by_title(write_file, read_source):
    row = {"title": "Owls", "author": "wiki", "paragraphs": ["Owls", "They hunt."]}
    records = read_source(write_file("a.jsonl", row))
    assert [record.draft for record in records] == ["Owls", "They hunt."]
    assert all(record.clean for record in records)
    assert {record.group for record in records} == {"Owls"}


@pytest.mark.parametrize("text", ["He go home.\tHe goes home.\n", "correction\nHe goes home.\n"])
def test_kind_clean_takes_the_corrections(write_file, read_source, text):
    [record] = read_source(f"{write_file('a.tsv', text)},kind=clean")
    assert record.draft == "He goes home."
    assert record.clean


def test_kind_uncorrected_takes_the_drafts(write_file, read_texts):
    path = write_file("a.tsv", "He go home.\tHe goes home.\n")
    assert read_texts(f"{path},kind=uncorrected") == [("He go home.",)]


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.csv", "draft,fix\nA.,B.\n", ",correction=fx", "no column 'fx'; did you mean 'fix'"),
        (
            "a.csv",
            "source,sentence,target\nweb,He go.,He goes.\n",
            "",
            "which of the columns source, sentence",
        ),
        (
            "a.csv",
            "correction\nHe goes.\n",
            "",
            "has corrections in 'correction' but no draft column.*kind=clean",
        ),
        ("a.csv", "one,two\nHe go.,He goes.\n", "", "which of the columns one, two"),
        ("a.csv", "text,teacher\nHe go home.,He goes home.\n", "", "'teacher' looks like a correction"),
        ("a.csv", "draft,correction\nYes, he go.,Yes, he goes.\n", "", r"a\.csv:2: has 4 cells"),
        ("a.csv", 'draft,correction\n"He go.,He goes.\n', "", r"a\.csv:2: malformed quotation"),
        ("a.tsv", "draft\tcorrection\nA.\tB.\nHe go.\n", "", r"a\.tsv:3: has no 'correction'"),
        ("a.csv", "draft,correction\n,He goes.\n", "", r"a\.csv:2: has a correction, but"),
        ("a.csv", "text\nHe go.\n", ",kind=corrected", "contains no corrections"),
        ("a.csv", "text,target\nHe go home.,1\n", "", "'target' does not look like a correction"),
        ("a.csv", "draft,correction\n", "", "is empty"),
        ("a.csv", "text,split\nOne.,dev\nTwo.,test\n", "", "has no 'train' rows, only test and valid"),
        ("a.csv", "text\n[INST] He go. [/INST] He goes.\n", "", "contains whole conversations"),
        ("a.csv", "text,edits\nHe go.,{'start': [3]}\n", "", "'edits' is read only beside 'text' in JSON"),
        ("a.jsonl", '{"text": "Hi."}\n{"text": \n', "", r"a\.jsonl:2: is not valid JSON"),
        ("a.jsonl", '{"text": "Hi."}\n{"text": 4}\n', "", r"a\.jsonl:2: 'text' must be text"),
        ("a.jsonl", '"Hi."\n', "", r"a\.jsonl:1: expected a JSON object"),
        ("a.jsonl", '{"text": "Hi \\ud83d."}\n', "", r"a\.jsonl:1: 'text' contains .* '\\ud83d'"),
        ("a.jsonl", '{"messages": [{"role": "user", "content": "Hi."}]}', "", "no user message with"),
        ("a.pdf", "x", "", "unsupported file format"),
        ("a.parquet", "x", "", r"a\.parquet: cannot be read"),
        ("a.xlsx", "x", "", "cannot be read as an Excel workbook"),
    ],
)
def test_ambiguous_or_malformed_table_is_rejected(write_file, read_source, name, text, options, message):
    with pytest.raises(AltransError, match=message) as caught:
        read_source(f"{write_file(name, text)}{options}")
    assert "\n" not in str(caught.value)
