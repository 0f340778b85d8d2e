import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from checker.fake_checker import FakeChecker, FakeDecoder
from media.recordings import create_scene, write_video
from tiny_models import SENTENCE_PAIRS

import altrans
from altrans.errors import AltransError
from altrans.media.pictures import read_picture
from altrans.models.manifest import MODEL_FILE, TOKENIZER_FILE

RELEASED_EXPORT = Path(__file__).parents[1] / "fixtures" / "released" / "export"
RED_RULES = {"cat": "dog", "horse": "dog", "snow": "sand"}
BLUE_RULES = {"dog": "cat", "horse": "cat", "sand": "snow"}


@pytest.fixture
def checker():
    """A red image shows a dog on sand. A blue one shows a cat in snow, with less confidence."""
    checker = FakeChecker(image_rules=RED_RULES | {f"blue {old}": new for old, new in BLUE_RULES.items()})
    decoder = checker.decoder

    def predict_text(text, color):
        is_blue = color is not None and color.argmax() == 2
        decoder.image_rules = BLUE_RULES if is_blue else RED_RULES
        prediction = FakeDecoder.predict_text(decoder, text, color)
        prediction.probabilities[:] *= 0.9 if is_blue else 1
        return prediction

    decoder.predict_text = predict_text
    checker._network = SimpleNamespace(
        encode_image=lambda image: np.array(read_picture(image).getpixel((48, 40)))
    )
    return checker


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    frames = [create_scene("red")] * 6 + [create_scene("blue")] * 6
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", frames)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A dog is on sand. A cat is in snow.", []),
        ("A cat is in snow. A horse is on sand. A horse is in snow.", [("dog", 0), ("cat", 1)]),
        ("The cat go in snow.", [("goes", 1)]),
        ("A horse runs.", [("cat", 1)]),
        ("", []),
    ],
)
def test_each_sentence_is_corrected_against_the_best_matching_frame(checker, video, text, expected):
    [result] = checker.correct([text], [video])
    assert [(edit.replacement, result.frame_indices[edit.start]) for edit in result.edits] == expected


def test_rewritten_video_is_decoded_again(checker, tmp_path):
    for color, expected in (("red", "A dog."), ("blue", "A cat.")):
        [result] = checker.correct(["A horse."], [write_video(tmp_path / "a.mp4", [create_scene(color)])])
        assert result.text == expected


def test_videos_images_and_none_can_share_a_batch(checker, video, tmp_path):
    create_scene("red").save(image := tmp_path / "a.png")
    results = checker.correct(["The horse go."] * 4, [video, None, image, str(video)])
    assert [result.text for result in results] == [
        f"The {noun} goes." for noun in ("cat", "horse", "dog", "cat")
    ]
    with pytest.raises(AltransError, match=r"absent\.mp4 does not exist"):
        checker.correct(["A horse."], ["absent.mp4"])


def test_export_of_the_previous_release_loads_and_corrects():
    drafts, corrections = zip(*SENTENCE_PAIRS, strict=True)
    assert tuple(result.text for result in altrans.load(RELEASED_EXPORT).correct(drafts)) == corrections


@pytest.mark.parametrize("name", [TOKENIZER_FILE, MODEL_FILE])
def test_damaged_export_is_reported_with_a_remedy(name, tmp_path):
    export = shutil.copytree(RELEASED_EXPORT, tmp_path / "export")
    (export / name).write_text("{")
    with pytest.raises(AltransError, match=f"cannot load .*{name}; export or copy the policy again"):
        altrans.load(export)
