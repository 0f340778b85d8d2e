import pytest

from altrans.data.splits import infer_split


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("A.dev.json", "valid"),
        ("annotations/captions_val2017.json", "valid"),
        ("Flickr_8k.devImages.txt", "valid"),
        ("refcoco_testA.json", "test"),
        ("TEST/one.txt", "test"),
        ("train/test.csv", "test"),
        ("cc12m-train-0000.tar", "train"),
        ("development.txt", None),
        ("latest.txt", None),
        ("Valerie.txt", None),
        ("essays/Dev Patel.txt", None),
        ("Dev Set/one.txt", "valid"),
        ("Dev Essays/one.txt", "valid"),
        ("Dev Essays.txt", "valid"),
        ("Val_Sentences.csv", "valid"),
        ("Val Jones.docx", None),
    ],
)
def test_only_whole_words_denote_a_split(name, split):
    assert infer_split(name) == split
