import pytest

from altrans.errors import AltransError

DRAFTS, CORRECTIONS = "He go home.\nShe like it.\n", "He goes home.\nShe likes it.\n"
PAIRS = [("He go home.", "He goes home."), ("She like it.", "She likes it.")]


@pytest.mark.parametrize(
    ("source_name", "target_name"),
    [
        ("train.src", "train.trg"),
        ("a.source", "a.target"),
        ("train.src-tgt.src", "train.src-tgt.tgt"),
        ("a.orig", "a.cor"),
        ("a.src", "a.ref0"),
        ("src-train.txt", "tgt-train.txt"),
        ("train_incorrect.txt", "train_correct.txt"),
        ("Source1.txt", "Target1.txt"),
        ("original/a.txt", "corrected/a.txt"),
    ],
)
def test_parallel_files_are_paired(write_file, read_texts, tmp_path, source_name, target_name):
    write_file(source_name, DRAFTS)
    write_file(target_name, CORRECTIONS + "\n")
    assert read_texts(tmp_path) == PAIRS


def test_either_file_of_a_pair_can_be_named(write_file, read_texts):
    source_path, target_path = write_file("a.src", DRAFTS), write_file("a.trg", CORRECTIONS)
    assert read_texts(source_path) == read_texts(target_path) == PAIRS


def test_numbered_references_are_annotators_and_splits_apply(write_file, read_texts, tmp_path):
    for name, text in {
        "src": "He go .\nDelete me .\n",
        "ref0": "He goes .\n\n",
        "ref1": "He went .\n\n",
    }.items():
        write_file(f"dev.{name}", text)
    write_file("train.src", DRAFTS)
    write_file("train.trg", CORRECTIONS)
    assert read_texts(tmp_path) == PAIRS
    assert read_texts(tmp_path, "valid") == [("He go.", "He goes.", "He went.")]


def test_unpaired_or_misaligned_files_are_rejected(write_file, read_texts):
    path = write_file("a.src", DRAFTS)
    with pytest.raises(AltransError, match="has no parallel file"):
        read_texts(path)
    write_file("a.trg", "He goes home.\n")
    with pytest.raises(AltransError, match=r"a\.trg: ends after 1 lines, but a\.src has more"):
        read_texts(path)
