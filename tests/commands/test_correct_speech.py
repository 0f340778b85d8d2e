"""Tests with a real Whisper model, on speech from a Piper voice."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from checker.fake_checker import FakeChecker
from huggingface_hub import hf_hub_download
from media.recordings import create_scene, write_audio, write_video
from typer.testing import CliRunner

from altrans.cli import app
from altrans.errors import AltransError
from altrans.media.audio import SAMPLE_RATE, read_audio
from altrans.models.speech import Transcriber, group_into_clips

pytestmark = pytest.mark.slow

WHISPER = "openai/whisper-tiny"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
FIRST, MIDDLE, LAST = (
    "My brother and I go to school every morning.",
    "After the lessons we play football in the park with our friends.",
    "In the evening we read books.",
)


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    from piper_tts import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", VOICE + suffix) for suffix in ("", ".json"))
    )
    path, recordings = tmp_path_factory.mktemp("speech") / "speech.wav", {}
    for text in (FIRST, MIDDLE, LAST):
        [chunk] = voice.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0))
        recordings[text] = read_audio(write_audio(path, chunk.audio_float_array, chunk.sample_rate))
    return recordings


@pytest.fixture
def run_correct(monkeypatch, tmp_path):
    monkeypatch.setattr("altrans.api.load", lambda policy: FakeChecker())
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(
        app, ["correct", "--speech-model", WHISPER, *arguments], catch_exceptions=False
    )


def extract_words(text):
    return re.findall(r"\w+", text.lower())


def test_video_audio_is_transcribed_and_corrected(run_correct, speech):
    content = write_video(Path("talk.mp4"), [create_scene("red")] * 30, audio=speech[FIRST]).read_bytes()
    result = run_correct("talk.mp4", "--format", "json", "--out", ".")
    output = json.loads(result.stdout)
    assert extract_words(output["transcript"]) == extract_words(FIRST)
    assert f"talk.mp4: heard: {output['transcript']}" in result.stderr
    [edit] = output["edits"]
    assert output["transcript"][edit["start"] : edit["end"]] == "go"
    assert Path("talk.txt").read_text() == output["text"] == output["transcript"].replace("go", "goes")
    assert Path("talk.mp4").read_bytes() == content


def test_long_recording_with_silence_is_transcribed_exactly(speech, tmp_path):
    pause = np.zeros(SAMPLE_RATE)
    parts = [
        speech[FIRST],
        np.zeros(35 * SAMPLE_RATE),
        *[speech[MIDDLE], pause, speech[FIRST], pause] * 4,
        speech[LAST],
    ]
    assert sum(len(part) for part in parts if part.any()) > 30 * SAMPLE_RATE
    transcript = extract_words(
        Transcriber(WHISPER)(write_audio(tmp_path / "long.wav", np.concatenate(parts)))
    )
    assert transcript == extract_words(" ".join([FIRST, *[MIDDLE, FIRST] * 4, LAST]))


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(3 * SAMPLE_RATE),
        np.random.default_rng(0).normal(0, 0.1, 3 * SAMPLE_RATE),
        np.sin(np.arange(SAMPLE_RATE) / 6),
        np.zeros(9),
    ],
    ids=["silence", "noise", "tone", "instant"],
)
def test_audio_without_speech_is_refused(run_correct, samples):
    write_audio(Path("a.wav"), samples)
    result = run_correct("a.wav")
    assert result.exit_code == 2
    assert result.stdout == ""
    assert re.search(r"a\.wav .*no speech", result.stderr)


@pytest.mark.parametrize(
    "arguments",
    [
        ("a.wav", "--write"),
        ("a.wav", "--out", "a.wav"),
        ("b.txt", "--out", "a.wav"),
        ("b.txt", "--out", "link"),
    ],
)
def test_recording_is_never_overwritten(run_correct, arguments):
    content = write_audio(Path("a.wav"), np.zeros(9)).read_bytes()
    Path("b.txt").write_text("He go.")
    Path("link").symlink_to("a.wav")
    with pytest.raises(AltransError, match=r"--out"):
        run_correct(*arguments, "--force")
    assert Path("a.wav").read_bytes() == content


def test_model_other_than_whisper_is_refused(speech, encoder, tmp_path):
    with pytest.raises(AltransError, match="is not a Whisper model"):
        Transcriber(encoder)(write_audio(tmp_path / "a.wav", speech[LAST]))


def test_clip_ends_at_the_longest_pause_in_its_second_half():
    seconds = [(0, 5), (15, 27), (30, 35), (36, 41), (42, 47)]
    spans = [(start * SAMPLE_RATE, end * SAMPLE_RATE) for start, end in seconds]
    assert list(group_into_clips(spans)) == [spans[:2], spans[2:]]
