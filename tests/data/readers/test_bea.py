import pytest

from altrans.data.readers.bea import parse_bea_essay
from altrans.errors import AltransError


def parse_essay(text, *edits):
    """Each edit is (the text before it, the text that it replaces, the correction)."""
    starts = [text.index(before + old) + len(before) for before, old, _ in edits]
    spans = [[start, start + len(old), new] for start, (_, old, new) in zip(starts, edits, strict=True)]
    return list(
        parse_bea_essay({"text": text, "userid": "7", "cefr": "A2", "edits": [[0, spans]]}, "a.json:1")
    )


def parse_pairs(text, *edits):
    return [(record.draft, *record.corrections) for record in parse_essay(text, *edits)]


def test_sentences_have_context_and_writer():
    first, second, third = parse_essay("Dear Sam\nHe go home. We stay.", ("He ", "go", "goes"))
    assert first.corrections == ("Dear Sam",)
    assert second.before == first.draft == "Dear Sam"
    assert second.corrections == ("He goes home.",)
    assert second.after == "We stay."
    assert third.group == "7"
    assert third.fields["cefr"] == "A2"


@pytest.mark.parametrize(
    ("text", "edit", "draft", "correction"),
    [
        ("I took  exam.", ("took ", "", "an"), "I took exam.", "I took an exam."),
        ("The hotel I stayed .", ("stayed ", "", "in"), "The hotel I stayed.", "The hotel I stayed in."),
        ("I work at office.", ("at", "", "an"), "I work at office.", "I work at an office."),
        ("We went home too.", ("home ", "too", ""), "We went home too.", "We went home."),
        ("He don't go.", ("He ", "do", "does"), "He don't go.", "He doesn't go."),
        ("Every one came.", ("Every", " ", ""), "Every one came.", "Everyone came."),
        ("I recieve it.", ("rec", "ie", "ei"), "I recieve it.", "I receive it."),
    ],
)
def test_spacing_around_an_edit_is_normalized(text, edit, draft, correction):
    assert parse_pairs(text, edit) == [(draft, correction)]


@pytest.mark.parametrize(
    "edits", [[("in", ". Because", " because")], [("in", ".", ""), (". ", "Because", "because")]]
)
def test_sentences_that_a_correction_merges_are_one_record(edits):
    assert parse_pairs("I stayed in. Because it rained. The end.", *edits) == [
        ("I stayed in. Because it rained.", "I stayed in because it rained."),
        ("The end.", "The end."),
    ]


def test_insertion_after_a_period_starts_the_next_sentence():
    assert parse_pairs("It rained. I went.", ("rained.", "", " Still,"))[1] == ("I went.", "Still, I went.")


def test_outermost_of_nested_unordered_corrections_is_applied():
    edits = [("very ", "lik", "like"), ("I ", "very lik it", "like it a lot"), ("", "", "Well,")]
    assert parse_pairs("I very lik it.", *edits) == [("I very lik it.", "Well, I like it a lot.")]


def test_null_correction_is_flagged_and_nested_corrections_are_applied():
    [record] = parse_essay(
        "So,  it is much realy.", ("is ", "much realy", None), ("much ", "realy", "really")
    )
    assert record.corrections == ("So, it is much really.",)
    assert [record.draft[start:end] for start, end in record.flagged] == ["much realy"]


@pytest.mark.parametrize(
    "edits",
    [
        {"start": [3, 9], "end": [5, 12], "text": ["goes", None]},
        [{"start": 3, "end": 5, "replacement": "goes"}, {"start": 9, "end": 12, "replacement": None}],
        [[3, 5, "goes"], [9, 12, None]],
    ],
)
def test_edits_can_be_columns_objects_or_triples(write_file, read_source, edits):
    [record] = read_source(write_file("a.jsonl", {"userid": "7", "text": "He go to hom.", "edits": edits}))
    assert record.corrections == ("He goes to hom.",)
    assert record.flagged == ((9, 12),)
    assert record.group == "7"


@pytest.mark.parametrize(
    "edits",
    [
        [[0, [[2, 99, "x"]]]],
        [[0, [[1]]]],
        [[0, [[0, 1, 5]]]],
        None,
        {"start": [0, 1], "end": [1], "text": ["x"]},
        [[0, [[0, 1, "x"]] * 2001]],
    ],
)
def test_malformed_essay_is_reported_with_its_origin(edits):
    with pytest.raises(AltransError, match=r"^a\.json:3: "):
        parse_bea_essay({"text": "Hello.", "edits": edits}, "a.json:3")
