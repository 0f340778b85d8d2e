from pathlib import Path

import numpy as np
import pytest
from checker.fake_checker import FakeChecker
from media.recordings import create_scene, write_video
from PIL import Image
from typer.testing import CliRunner

from altrans.cli import app
from altrans.errors import AltransError


class AttentionRecorder(FakeChecker):
    def __init__(self):
        super().__init__(image_rules={"horse": "dog", "snow": "sand"})
        self.calls = []

    def attention(self, text, picture, edit):
        self.calls.append((text[edit.start : edit.end], picture.size))
        return np.eye(2)


@pytest.fixture
def checker(monkeypatch, tmp_path):
    checker = AttentionRecorder()
    monkeypatch.setattr("altrans.api.load", lambda policy: checker)
    monkeypatch.chdir(tmp_path)
    create_scene("red").save("dog.png")
    return checker


def run_correct(text, *arguments):
    return CliRunner().invoke(app, ["correct", *arguments], input=text, catch_exceptions=False)


@pytest.mark.parametrize("image", ["dog.png", "dog.mp4"])
def test_each_visual_edit_gets_a_panel(checker, image):
    write_video(Path("dog.mp4"), [create_scene("red")] * 6 + [create_scene("blue")] * 6)
    text = "The *big* horse go.\n\nIt is not `snow` but snow.\n"
    result = run_correct(text, "--stdin-name", "a.md", "--picture", image, "--attention", "out.png")
    assert result.stdout == "The *big* dog goes.\n\nIt is not `snow` but sand.\n"
    assert checker.calls == [("horse", (96, 64)), ("snow", (96, 64))]
    assert Image.open("out.png").width == 1000


def test_force_replaces_an_old_figure_even_without_visual_edits(checker):
    Path("out.png").write_text("old")
    arguments = ("--picture", "dog.png", "--attention", "out.png")
    with pytest.raises(AltransError, match="--force"):
        run_correct("He go.", *arguments)
    assert Path("out.png").read_text() == "old"
    assert run_correct("He go.", *arguments, "--force").stdout == "He goes."
    assert checker.calls == []
    assert Image.open("out.png").width == 500


@pytest.mark.parametrize(
    "arguments",
    [
        ("--attention", "out.png"),
        ("--picture", "dog.png", "--attention", "./dog.png"),
        ("--picture", "dog.png", "--attention", "essay.txt"),
        ("--picture", "dog.png", "--attention", "out.png", "a.txt", "b.txt"),
    ],
)
def test_invalid_attention_arguments_are_refused_even_with_force(checker, arguments):
    with pytest.raises(AltransError, match="--attention"):
        run_correct("A horse.", *arguments, "--force")
    assert Image.open("dog.png").size == (96, 64)
