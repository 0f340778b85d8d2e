import pytest
from media.pictures_for_tests import create_captioned_images, save_tiny_dinov2, write_image

from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.models.picture_config import PictureConfig
from altrans.models.word_probe import WordProbe
from altrans.rewards.judge import Revision
from altrans.rewards.visual import MAX_VISUAL_SCORE, PictureMatchJudge

CAPTION = "A dog runs on the beach."
WRONG_CAPTION = "A cat runs on the beach."


@pytest.fixture(scope="module")
def judge(module_directory):
    config = PictureConfig(encoder=str(save_tiny_dinov2(module_directory / "encoder")))
    WordProbe.fit(create_captioned_images(module_directory), config, "commercial").save(
        module_directory / "probe.safetensors"
    )
    return PictureMatchJudge(str(module_directory / "probe.safetensors"))


@pytest.fixture(scope="module")
def score(judge, module_directory):
    """Scores against an unseen image of the "dog on the beach" class."""
    image = write_image(module_directory / "new.png", "red", seed=99)
    return lambda draft, text: judge([Revision(Record(draft, picture=image), text)])[0]


def test_image_determines_score_sign(judge, module_directory):
    images = [module_directory / "red0.png", None, module_directory / "green0.png"]
    dog_score, text_only_score, cat_score = judge(
        [Revision(Record(WRONG_CAPTION, picture=p), CAPTION) for p in images]
    )
    assert dog_score > 2
    assert text_only_score == 0
    assert cat_score < -2
    assert judge.terms == "commercial"


@pytest.mark.parametrize(
    ("draft", "text"),
    [
        ("Two dog run on the beach.", "Two dogs run on the beach."),
        ("A cat running at beach", "The cats are running on a beach."),
        ("a Dog runned on the beach.", "A dog ran on the beach."),
        ("On the beach a dog runs.", CAPTION),
        ("A dog dog runs on the beach.", CAPTION),
        ("A dgo runs on the beach.", CAPTION),
    ],
)
def test_grammatical_edits_score_zero(score, draft, text):
    assert score(draft, text) == 0


@pytest.mark.parametrize(
    ("draft", "text"),
    [
        ("A dog.", CAPTION),
        (CAPTION, "A dog dog dog runs on the beach beach."),
        ("A dog runs after a cat.", "A dog runs after a dog."),
        ("A dog runs in the snow.", "A dog runs."),
        (WRONG_CAPTION, "A thing runs on the beach."),
        ("A photograph.", "A beach."),
    ],
)
def test_insertion_repetition_deletion_and_synonym_are_not_rewarded(score, draft, text):
    assert score(draft, text) < 0.1


@pytest.mark.parametrize("text", ["A dog runs.", "", WRONG_CAPTION, "A dog and a horse run on the beach."])
def test_removing_supported_or_adding_contradicted_word_is_penalized(score, text):
    assert score(CAPTION, text) < -1


def test_noun_list_scores_below_true_caption(score):
    assert score(WRONG_CAPTION, "dog beach dog beach") < score(WRONG_CAPTION, CAPTION)
    assert score("A cat.", "A dog beach run.") == 0


def test_repeated_substitution_counts_once(score):
    assert score("A cat, a cat and a cat.", "A dog, a dog and a dog.") == score("A cat.", "A dog.")


def test_judge_declares_the_reader_that_it_calls(judge, module_directory):
    [reader] = judge.image_readers
    assert reader([module_directory / "red0.png"]).shape == (1, 5, 32)


def test_scores_are_bounded(score):
    assert score("A cat sleeps on the grass.", CAPTION) == MAX_VISUAL_SCORE
    assert score(CAPTION, "A cat sleeps on the grass.") == -MAX_VISUAL_SCORE


def test_missing_image_raises(judge, module_directory):
    with pytest.raises(AltransError, match="does not exist"):
        judge([Revision(Record(WRONG_CAPTION, picture=module_directory / "absent.jpg"), CAPTION)])


def test_irregular_plurals_score_zero(module_directory, tmp_path):
    records = [
        Record(
            "People under leaves." if "red" in record.picture.name else "A person.", picture=record.picture
        )
        for record in create_captioned_images(tmp_path)
    ]
    WordProbe.fit(records, PictureConfig(encoder=str(save_tiny_dinov2(tmp_path / "encoder")))).save(
        tmp_path / "probe"
    )
    record = Record("Two person under many leaf.", picture=tmp_path / "red0.png")
    assert PictureMatchJudge(tmp_path / "probe")([Revision(record, "Two people under many leaves.")]) == [0]


@pytest.mark.usefixtures("module_directory")
def test_shipped_judge_loads_no_encoder_for_text_only(monkeypatch):
    monkeypatch.delattr("altrans.models.picture_encoders.load_picture_encoder")
    judge = PictureMatchJudge()
    assert judge([Revision(Record(WRONG_CAPTION), CAPTION)]) == [0]
    assert judge.terms == "non-commercial"
