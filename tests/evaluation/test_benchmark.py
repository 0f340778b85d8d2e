import shutil
from collections import Counter

import pytest

from altrans.data.sources import Source
from altrans.errors import AltransError
from altrans.evaluation.benchmark import read_benchmark


def read_sentences(path):
    return read_benchmark(Source.model_validate(str(path)))


def test_directory_yields_the_raw_text_of_its_dev_split(tiny_corpus):
    assert [(s.draft.text, s.level, s.is_clean) for s in read_sentences(tiny_corpus)] == [
        ("He go to school and don’t like e-mail.", "A", False),
        ("It’s fine.", "A", True),
        ("She has cat .", "B", False),
        ("We like it much.", "B", False),
    ]


def test_sentences_without_essays_are_detokenized(tiny_corpus):
    shutil.rmtree(tiny_corpus / "json")
    assert [(s.draft.text, s.level) for s in read_sentences(tiny_corpus)[1:3]] == [
        ("It's fine.", ""),
        ("She has cat.", ""),
    ]


def test_source_file_provides_the_raw_text_of_its_sentences(tiny_corpus):
    (tiny_corpus / "m2/AB.dev.source").write_text("It's fine .\nWe like it much .\n")
    texts = [sentence.draft.text for sentence in read_sentences(tiny_corpus / "m2/AB.dev.m2")]
    assert texts[1:] == ["It's fine .", "She has cat.", "We like it much ."]


def test_rewrites_must_match_their_drafts(tmp_path):
    (tmp_path / "dev.src").write_text("He go .\nFine .\n")
    with pytest.raises(AltransError, match="no references"):
        read_sentences(tmp_path)
    (tmp_path / "dev.ref0").write_text("He goes .\nFine .\n")
    assert read_sentences(tmp_path)[0].rewrites == (("He", "goes", "."),)
    (tmp_path / "dev.ref1").write_text("He went .\n")
    with pytest.raises(AltransError, match=r"dev\.ref1: has 1 lines, but dev\.src has 2"):
        read_sentences(tmp_path / "dev.src")


def test_an_empty_or_missing_corpus_is_an_error(tmp_path):
    with pytest.raises(AltransError, match=r"dev\.m2: No such file"):
        read_sentences(tmp_path / "dev.m2")
    (tmp_path / "dev.m2").touch()
    with pytest.raises(AltransError, match="is empty"):
        read_sentences(tmp_path)


@pytest.mark.slow
def test_public_corpora_are_read_completely(public_data):
    assert Counter(s.level for s in read_sentences(public_data / "wi")) == {"A": 1037, "B": 1290, "C": 1069}
    assert Counter(len(s.edits) for s in read_sentences(public_data / "cweb")) == {2: 6729}


def test_parallel_files_without_jfleg_references_give_corrections(tmp_path):
    (tmp_path / "dev.src").write_text("He go home.\n")
    (tmp_path / "dev.trg").write_text("He goes home.\n")
    for path in (tmp_path, tmp_path / "dev.src"):
        [sentence] = read_sentences(path)
        assert sentence.corrections == (("He", "goes", "home", "."),)
