import re
import sys

import pytest

from altrans.data.sources import Source
from altrans.errors import AltransError
from altrans.evaluation.benchmark import read_benchmark, read_lines
from altrans.evaluation.errant_scorer import load_annotator
from altrans.evaluation.report import evaluate_systems
from altrans.evaluation.systems import System, read_outputs


def create_replacing_system(replacements):
    def correct_drafts(drafts, images):
        return [re.sub(r"[\w’]+", lambda word: replacements.get(word[0], word[0]), draft) for draft in drafts]

    return System("replacing", correct_drafts)


def evaluate_file(path, *systems, limit=None):
    return evaluate_systems(read_benchmark(Source.model_validate(str(path))), systems, limit)


def get_counts(scores):
    return scores["tp"], scores["fp"], scores["fn"]


def test_edits_of_raw_text_are_scored_against_the_corpus_tokens(tiny_corpus, spacy_model):
    report = evaluate_file(
        tiny_corpus,
        create_replacing_system({"go": "goes", "don’t": "doesn’t", "fine": "good"}),
        create_replacing_system({}),
    )
    result, no_op_result = report["systems"]
    assert get_counts(result["errant"]) == (2, 1, 1)
    assert {k: get_counts(v) for k, v in result["by_level"].items()} == {"A": (2, 1, 0), "B": (0, 0, 1)}
    assert get_counts(result["by_type"]["VERB:SVA"]) == (2, 0, 0)
    assert result["changed"] == 0.5
    assert result["clean_changed"] == 1
    assert result["detection"]["precision"] == 2 / 3
    assert result["detection"]["recall"] == 2 / 4
    assert get_counts(no_op_result["errant"]) == (0, 0, 3)
    assert no_op_result["detection"] == report["never_editing"]["detection"]
    assert no_op_result["first_minus_this"]["difference"] == pytest.approx(2 / 3)


def test_other_corpora_get_their_edits_from_errant(tmp_path, spacy_model):
    (tmp_path / "a.tsv").write_text("draft\tcorrection\nHe go home.\tHe goes home.\nI has it.\tI have it.\n")
    [result] = evaluate_file(tmp_path / "a.tsv", create_replacing_system({"go": "goes"}))["systems"]
    assert get_counts(result["errant"]) == (1, 0, 1)


def test_clean_text_reports_the_fraction_changed_and_each_sentence_is_sent_once(tmp_path):
    (tmp_path / "a.txt").write_text(" ".join(f"We saw {number} cats." for number in range(100)))
    received = []

    def correct_drafts(drafts, images):
        received.extend(drafts)
        return [draft.replace("saw 98", "see 98") for draft in drafts]

    [result] = evaluate_file(f"{tmp_path}/a.txt,kind=clean", System("", correct_drafts), limit=50)["systems"]
    assert result["clean_changed"] == 1 / 50
    assert "errant" not in result
    assert len(received) == len(set(received)) == 50 + 1


def test_output_file_may_be_raw_or_tokenized(tiny_corpus, tmp_path):
    sentences = read_benchmark(Source(path=tiny_corpus))
    raw = ["He goes to school and don’t like e-mail.", "", "She has a cat.", "We like it much."]
    tokenized = ["He goes to school and do n't like e-mail .", "", "She has a cat .", "We like it much ."]
    for lines in (raw, tokenized, [*raw, "", " "]):
        (tmp_path / "out").write_text("\n".join(lines) + "\n", encoding="utf-8")
        assert [
            " ".join(tokens) for tokens in read_outputs(tmp_path / "out", sentences).revisions
        ] == tokenized


def test_a_missing_model_is_named_before_any_system_runs(tiny_corpus, monkeypatch):
    monkeypatch.setattr("spacy.util.is_package", lambda name: False)
    monkeypatch.setattr("altrans.evaluation.report.load_annotator", load_annotator.__wrapped__)
    with pytest.raises(AltransError, match="spacy download en_core_web_sm"):
        evaluate_file(tiny_corpus, System("", lambda *_: pytest.fail("it ran")))


@pytest.fixture
def errant_command_line(spacy_model, tmp_path, monkeypatch, capsys):
    """The counts of `errant_parallel` and `errant_compare`, in total and by type."""
    from errant.commands import compare_m2, parallel_to_m2

    def run_errant(sentences, outputs, m2):
        drafts, edits = tmp_path / "drafts", tmp_path / "edits"
        drafts.write_text("".join(" ".join(s.draft.tokens) + "\n" for s in sentences), encoding="utf-8")
        monkeypatch.setattr(
            sys, "argv", convert_to_strings("", "-orig", drafts, "-cor", outputs, "-out", edits)
        )
        parallel_to_m2.main()
        monkeypatch.setattr(sys, "argv", convert_to_strings("", "-hyp", edits, "-ref", m2, "-cat", 2))
        compare_m2.main()
        rows = re.findall(r"^([A-Z:]*) *(\d+)\s+(\d+)\s+(\d+)\s", capsys.readouterr().out, re.MULTILINE)
        return {name: tuple(map(int, numbers)) for name, *numbers in rows}

    return run_errant


def convert_to_strings(*arguments):
    return [str(argument) for argument in arguments]


def assert_matches_errant(errant_command_line, m2, outputs):
    sentences = read_benchmark(Source(path=m2))
    [result] = evaluate_systems(sentences, [read_outputs(outputs, sentences)])["systems"]
    counts = {
        name: get_counts(scores) for name, scores in {**result["by_type"], "": result["errant"]}.items()
    }
    assert counts == errant_command_line(sentences, outputs, m2)
    return result


@pytest.mark.slow
def test_published_output_matches_the_errant_command_line(public_data, tmp_path, errant_command_line):
    blocks = (public_data / "wi/m2/ABC.dev.gold.bea19.m2").read_text("utf-8").strip().split("\n\n")
    lines = read_lines(public_data / "peer_outputs/t5-11b.txt")
    (tmp_path / "gold.m2").write_text("\n\n".join(blocks[::60]), encoding="utf-8")
    (tmp_path / "peer").write_text("\n".join(lines[::60]), encoding="utf-8")
    assert (
        assert_matches_errant(errant_command_line, tmp_path / "gold.m2", tmp_path / "peer")["errant"]["tp"]
        > 20
    )


def test_two_annotators_match_the_errant_command_line(tmp_path, errant_command_line):
    (tmp_path / "gold.m2").write_text(
        "S He go home .\n"
        "A 1 2|||R:VERB:SVA|||goes|||REQUIRED|||-NONE-|||0\n"
        "A 1 2|||R:VERB:TENSE|||went|||REQUIRED|||-NONE-|||1\n\n"
        "S Then we left .\n"
        "A 1 1|||M:PUNCT|||,|||REQUIRED|||-NONE-|||0\n"
        "A -1 -1|||noop|||-NONE-|||REQUIRED|||-NONE-|||1\n"
    )
    (tmp_path / "out").write_text("He went home .\nThen we left .\n")
    result = assert_matches_errant(errant_command_line, tmp_path / "gold.m2", tmp_path / "out")
    assert [get_counts(scores) for scores in result["by_annotator"].values()] == [(0, 1, 2), (1, 0, 0)]


@pytest.mark.parametrize(
    ("annotation", "output", "expected"),
    [
        ("1 2|||R:VERB|||walks||walked", "Tom walks to home.", (1, 0, 0)),
        ("1 2|||R:VERB|||walks || walked", "Tom walked to home.", (1, 0, 0)),
        ("1 2|||R:VERB|||walks||walked", "Tom walking to home.", (0, 1, 1)),
        ("1 2|||R:VERB|||walks||walked", "Tom walk to home.", (0, 0, 1)),
        ("2 3|||R:PREP|||towards||-NONE-", "Tom walk home.", (1, 0, 0)),
        ("3 3|||M:DET|||his||the", "Tom walk to the home.", (1, 0, 0)),
        ("1 2|||Um|||-NONE-", "Tom walk to home.", (0, 0, 0)),
    ],
)
def test_any_alternative_matches_and_uncorrected_spans_are_not_scored(
    tmp_path, spacy_model, annotation, output, expected
):
    (tmp_path / "gold.m2").write_text(f"S Tom walk to home .\nA {annotation}|||REQUIRED|||-NONE-|||0\n")
    [result] = evaluate_file(tmp_path / "gold.m2", System("fixed", lambda drafts, _: [output] * len(drafts)))[
        "systems"
    ]
    assert get_counts(result["errant"]) == expected
