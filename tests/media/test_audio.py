import numpy as np
import pytest
from media.recordings import create_scene, write_audio, write_video

from altrans.errors import AltransError
from altrans.media.audio import SAMPLE_RATE, read_audio


def create_tone(frequency, rate=44_100):
    """Two seconds long."""
    return 0.5 * np.sin(2 * np.pi * frequency * np.arange(2 * rate) / rate)


def measure_frequency(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE / len(samples)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.wav", "pcm_s16le"), ("a.mp3", "mp3"), ("a.m4a", "aac"), ("a.flac", "flac"), ("a.opus", "libopus")],
)
def test_tone_in_one_channel_keeps_its_frequency_and_duration(name, codec, tmp_path):
    tone = create_tone(440)
    samples = read_audio(write_audio(tmp_path / name, np.stack([0 * tone, tone]), 44_100, codec))
    assert len(samples) / SAMPLE_RATE == pytest.approx(2, abs=0.05)
    assert measure_frequency(samples) == pytest.approx(440, abs=1)


@pytest.mark.parametrize(
    ("suffix", "codec", "second_rate"),
    [(".mp3", "mp3", 44_100), (".mp3", "mp3", 22_050), (".aac", "aac", 22_050), (".opus", "libopus", 44_100)],
)
def test_concatenated_files_are_read_to_the_end(suffix, codec, second_rate, tmp_path):
    path = tmp_path / f"a{suffix}"
    first = write_audio(path, create_tone(440), 44_100, codec).read_bytes()
    second = write_audio(path, create_tone(880, second_rate), second_rate, codec).read_bytes()
    path.write_bytes(first + second)
    samples = read_audio(path)
    assert len(samples) / SAMPLE_RATE == pytest.approx(4, abs=0.25)
    assert measure_frequency(samples[:SAMPLE_RATE]) == pytest.approx(440, abs=2)
    assert measure_frequency(samples[-SAMPLE_RATE:]) == pytest.approx(880, abs=2)


@pytest.mark.parametrize("position", [0, 0.5, 1])
@pytest.mark.parametrize("padding", [bytes(5000), b"\xff" * 700], ids=["zeros", "ones"])
def test_padding_in_an_mp3_is_skipped(position, padding, tmp_path):
    path = write_audio(tmp_path / "a.mp3", create_tone(440), 44_100, "mp3")
    content = path.read_bytes()
    offset = int(position * len(content))
    path.write_bytes(content[:offset] + padding + content[offset:])
    samples = read_audio(path)
    assert len(samples) / SAMPLE_RATE == pytest.approx(2, abs=0.15)
    assert measure_frequency(samples) == pytest.approx(440, abs=2)


def test_mostly_invalid_packets_are_refused(tmp_path):
    path = write_audio(tmp_path / "a.m4a", create_tone(440), 44_100, "aac")
    content = path.read_bytes()
    start, end = content.index(b"mdat") + 1000, content.index(b"moov") - 4
    path.write_bytes(content[:start] + bytes(end - start) + content[end:])
    with pytest.raises(AltransError, match="packets are invalid"):
        read_audio(path)


def test_video_without_audio_is_refused(tmp_path):
    with pytest.raises(AltransError, match=r"a\.mp4 contains no audio"):
        read_audio(write_video(tmp_path / "a.mp4", [create_scene("red")]))


def test_recording_over_the_duration_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("altrans.media.audio.MAX_MINUTES", 1)
    with pytest.raises(AltransError, match="longer than 1 minutes"):
        read_audio(write_audio(tmp_path / "a.wav", np.zeros(61 * SAMPLE_RATE)))
