import gzip

import pytest

from altrans.errors import AltransError


def test_directory_is_not_trained_on_its_other_splits(write_file, load_sources, tmp_path):
    for name in ("latest", "development", "a.dev", "test/one", "test/two"):
        write_file(f"set/{name}.txt", f"This is {name.replace('.', ' ')}.")
    write_file("set/late.pdf", "x")
    corpus = load_sources(tmp_path / "set", valid=[tmp_path / "set"])
    assert [record.draft for record in corpus.records] == ["This is development.", "This is latest."]
    assert [record.draft for record in corpus.held_out] == ["This is a dev."]
    assert corpus.exclusions == [
        "set: a.dev.txt (validation split)",
        "set: test (test split)",
        "set: *.pdf (1 file; save as .docx, .txt or .xlsx)",
    ]


def test_named_file_is_read_whatever_its_split(write_file, read_texts):
    assert read_texts(write_file("dev/test.txt", "Read me.")) == [("Read me.",)]


def test_essays_in_both_json_and_m2_are_read_once(write_file, read_texts, tmp_path):
    write_file("json/A.train.json", {"text": "From JSON.", "edits": []})
    write_file("m2/ABC.train.gold.m2", "S From M2 .\n")
    assert read_texts(tmp_path) == [("From JSON.", "From JSON.")]


def test_converted_copies_are_read_once(write_file, read_texts, tmp_path):
    write_file("ann.txt", "From text.")
    write_file("ann.txt.gz", gzip.compress(b"From gzip."))
    write_file("train.m2", "S From M2 .\n")
    for name in ("ann.docx", "train.src", "train.trg", "train.parquet", "download.tar.gz"):
        write_file(name, "From a copy.")
    assert read_texts(tmp_path) == [("From text.",), ("From M2.", "From M2.")]


def test_symbolic_link_cycle_is_visited_once(write_file, read_texts, tmp_path):
    write_file("a.txt", "Read me.")
    for name in ("one", "two"):
        (tmp_path / name).symlink_to(tmp_path)
    assert read_texts(tmp_path) == [("Read me.",)]


def test_source_without_training_files_is_rejected(write_file, read_source, tmp_path):
    with pytest.raises(AltransError, match="no such file or directory"):
        read_source(tmp_path / "absent")
    with pytest.raises(AltransError, match="contains no data"):
        read_source(tmp_path)
    write_file("dev.txt", "Hello.")
    with pytest.raises(AltransError, match="contains only dev, val or test"):
        read_source(tmp_path)
