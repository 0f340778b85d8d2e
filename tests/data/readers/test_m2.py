import pytest

from altrans.data.readers.m2 import M2Edit, read_m2
from altrans.errors import AltransError

SAMPLE = """\
S He do n't like the maths thingy .
A 1 2|||R:VERB:SVA|||does|||REQUIRED|||-NONE-|||0
A 4 5|||U:DET||||||REQUIRED|||-NONE-|||0
A 6 7|||UNK|||thingy|||REQUIRED|||-NONE-|||0
A -1 -1|||noop|||-NONE-|||REQUIRED|||-NONE-|||1

S Nor do I .
"""


def test_edits_are_keyed_by_annotator(write_file):
    first, second = read_m2(write_file("a.m2", SAMPLE))
    assert first.edits[0][:2] == [M2Edit(1, 2, "R:VERB:SVA", "does"), M2Edit(4, 5, "U:DET", "")]
    assert first.edits[1] == []
    assert second.tokens == ("Nor", "do", "I", ".")
    assert second.line == 7
    assert second.edits == {0: []}


def test_first_alternative_is_applied(write_file, read_texts):
    path = write_file(
        "a.m2", "S I like the owls .\nA 2 3|||U:DET|||-NONE-|| all  the|||REQUIRED|||-NONE-|||0\n"
    )
    assert next(read_m2(path)).edits[0][0].alternatives == ["", "all the"]
    assert read_texts(path) == [("I like the owls.", "I like owls.")]


def test_records_are_detokenized(write_file, read_source):
    first, second = read_source(write_file("a.m2", SAMPLE))
    assert first.corrections == ("He doesn't like maths thingy.", "He don't like the maths thingy.")
    assert [first.draft[start:end] for start, end in first.flagged] == ["thingy"]
    assert first.after == "Nor do I."
    assert second.before == first.draft


@pytest.mark.parametrize(
    "line",
    [
        "A 1|||R|||x",
        "A 1 9|||R|||x|||REQUIRED|||-NONE-|||0",
        "Hello",
        pytest.param("S" + " a" * 20_000, id="long"),
    ],
)
def test_malformed_line_is_reported_with_its_number(write_file, line):
    with pytest.raises(AltransError, match=r"a\.m2:2: malformed M2"):
        list(read_m2(write_file("a.m2", f"S Hi there\n{line}\n")))
