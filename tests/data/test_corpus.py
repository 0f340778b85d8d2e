import shutil
import subprocess
import sys

import pytest

from altrans.data.corpus import load_corpus
from altrans.data.records import Record
from altrans.data.sources import InMemorySource
from altrans.errors import AltransError


def make_writer_table(writer_count):
    rows = (f"w{n},Writer {n} has sentence number {k} here.\n" for n in range(writer_count) for k in range(2))
    return "writer,text\n" + "".join(rows)


def get_groups(records):
    return {record.group for record in records}


def test_held_out_writers_are_stable_as_a_corpus_grows(write_file, load_sources):
    small, large = (load_sources(write_file(f"{n}.csv", make_writer_table(n))) for n in (200, 400))
    assert 10 <= len(get_groups(large.held_out)) <= 35
    assert get_groups(small.held_out) == get_groups(large.held_out) - {f"w{n}" for n in range(200, 400)}
    assert get_groups(large.held_out).isdisjoint(get_groups(large.records))


@pytest.mark.parametrize("fraction", [1e-9, 0.999999])
def test_two_groups_give_one_to_each_side(write_file, load_sources, fraction):
    corpus = load_sources(write_file("a.csv", make_writer_table(2)), held_out_share=fraction)
    assert len(corpus.records) == len(corpus.held_out) == 2


def test_held_out_drafts_are_dropped_from_training_unless_formulaic(write_file, load_sources):
    shared = "Dear Sir.\n\nWe both wrote this very long sentence."
    corpus = load_sources(write_file("a.txt", f"{shared} Only mine."), valid=[write_file("b.txt", shared)])
    assert [record.draft for record in corpus.records] == ["Dear Sir.", "Only mine."]
    assert corpus.leaked_count == 1


def test_fully_held_out_corpus_is_rejected(write_file, load_sources):
    path = write_file("a.txt", "This sentence is on both sides of the split.")
    with pytest.raises(AltransError, match="every sentence is also held out"):
        load_sources(path, valid=[path])


def test_fingerprint_depends_on_content_and_not_on_paths(write_file, load_sources, tmp_path):
    path = write_file("one/a.csv", make_writer_table(5))
    fingerprint = load_sources(path).fingerprint
    assert load_sources(shutil.copy(path, tmp_path / "b.csv")).fingerprint == fingerprint
    path.write_text(make_writer_table(5).replace("here", "there"))
    assert load_sources(path).fingerprint != fingerprint


def test_text_is_normalized_without_changing_the_released_fingerprint(write_file, load_sources):
    essay = {"text": "A cafe\u0301 opn.", "edits": [[0, [[2, 7, "caf\u00e9"], [8, 11, None]]]]}
    corpus = load_sources(write_file("a.json", essay))
    [record] = corpus.records
    assert record.draft == record.corrections[0] == "A caf\u00e9 opn."
    assert record.draft[slice(*record.flagged[0])] == "opn"
    assert corpus.fingerprint == "1d410f62b74a0709"


def test_in_memory_sources_are_loaded_but_not_serialized():
    training, held_out = Record("He go.", ("He goes.",)), Record("It rain.", ("It rains.",))
    source = InMemorySource(path="feedback", records=[training])
    corpus = load_corpus([source], [InMemorySource(path="tuning", records=[held_out])])
    assert list(corpus.records) == [training]
    assert list(corpus.held_out) == [held_out]
    assert "He go" not in source.model_dump_json() + repr(source)


def test_sources_have_unique_names_weights_and_licenses(write_file, load_sources):
    write_file("two/LICENCE", "For non-commercial research only.")
    one, two = (write_file(f"{directory}/a.csv", make_writer_table(3)) for directory in ("one", "two"))
    sources = load_sources(one, f"{two},weight=2", f"{two},terms=commercial").sources
    assert [source.name for source in sources] == ["a.csv", "a.csv (2)", "a.csv (3)"]
    assert [source.weight for source in sources] == [1, 2, 1]
    assert [source.license for source in sources] == ["unknown", "non-commercial", "commercial"]


def test_data_package_imports_no_heavy_library():
    code = "import sys, altrans.data.corpus, altrans.data.corruption.generator; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"torch", "ray", "transformers", "spacy", "lemminflect", "pyarrow"}.isdisjoint(modules.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sentence_count", "expected_license"),
    [
        ("wi", 34_000, "non-commercial"),
        ("fce", 28_000, "non-commercial"),
        ("onestop", 12_000, "share-alike"),
        ("wikitext2", 6_700, "share-alike"),
        ("coco", 5_300, "unknown"),
    ],
)
def test_public_data_sets_are_read_and_recognized(
    public_data, load_sources, name, sentence_count, expected_license
):
    corpus = load_sources(public_data / name)
    assert len(corpus.records) + len(corpus.held_out) == pytest.approx(sentence_count, rel=0.03)
    assert corpus.sources[0].license == expected_license
