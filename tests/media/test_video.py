import os
import select
import socket
from fractions import Fraction

import av
import numpy as np
import pytest
from media.recordings import create_scene, write_audio, write_video
from PIL import Image

from altrans.errors import AltransError
from altrans.media.video import MAX_SALIENT_FRAMES, salient_frames

RED, BLUE, BLACK = create_scene("red"), create_scene("blue"), Image.new("RGB", (96, 64))


def get_colors(frames):
    return [tuple(round(value / 255) for value in frame.picture.getpixel((48, 40))) for frame in frames]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cuts"),
    [("bikes", [1.2, 3.04, 5.48, 7.48, 9.68]), ("four_scenes", [4, 8, 12]), ("bottle-detection", [])],
)
def test_real_videos_give_one_frame_per_scene(name, cuts, public_data):
    frames = salient_frames(public_data / "video" / f"{name}.mp4")
    assert [frame.scene_start for frame in frames] == pytest.approx([0, *cuts], abs=0.01)
    assert np.searchsorted(cuts, [frame.seconds for frame in frames]).tolist() == list(range(len(frames)))


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.webm", "libvpx"), ("a.avi", "mpeg4"), ("a.MOV", "libx265")]
)
def test_scenes_are_ordered_and_blank_frames_are_skipped(name, codec, tmp_path):
    frames = salient_frames(write_video(tmp_path / name, [RED] * 5 + [BLACK] * 5 + [BLUE] * 12, codec=codec))
    assert get_colors(frames) == [(1, 0, 0), (0, 0, 1)]
    assert [frame.scene_start for frame in frames] == pytest.approx([0, 1])


def test_dissolve_has_no_cut_but_both_ends_are_salient(tmp_path):
    dissolve = [Image.blend(RED, BLUE, step / 40) for step in range(40)]
    frames = salient_frames(write_video(tmp_path / "a.mp4", [RED] * 10 + dissolve + [BLUE] * 10))
    assert {frame.scene_start for frame in frames} == {0}
    assert get_colors(frames)[0] == (1, 0, 0)
    assert get_colors(frames)[-1] == (0, 0, 1)


def test_longest_scenes_are_kept_beyond_the_limit(tmp_path):
    images = ([RED] * 6 + [BLUE] * 6) * MAX_SALIENT_FRAMES + [create_scene("lime")] * 9
    frames = salient_frames(write_video(tmp_path / "a.mp4", images))
    assert len(frames) == MAX_SALIENT_FRAMES
    assert get_colors(frames)[-1] == (0, 1, 0)


@pytest.mark.parametrize("image", [RED, BLACK])
def test_single_frame_is_salient_even_if_blank(image, tmp_path):
    assert len(salient_frames(write_video(tmp_path / "a.mp4", [image]))) == 1


@pytest.mark.parametrize(
    ("rotation", "size", "white_pixel"),
    [(-90, (64, 96), (58, 5)), (90, (64, 96), (5, 90)), (180, (96, 64), (90, 58))],
)
def test_rotation_metadata_is_applied(rotation, size, white_pixel, tmp_path):
    [frame] = salient_frames(write_video(tmp_path / "a.mov", [RED] * 3, rotation=rotation))
    assert frame.picture.size == size
    assert min(frame.picture.getpixel(white_pixel)) > 230


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})]
)
def test_truncated_video_is_refused(name, options, tmp_path):
    path = write_video(tmp_path / name, [Image.effect_noise((96, 64), 80) for _ in range(40)], **options)
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(AltransError, match=rf"\A.*{name} is corrupt.*\Z"):
        salient_frames(path)


@pytest.mark.parametrize(
    ("name", "ratio", "rotation", "size"),
    [
        ("a.mp4", "4/3", 0, (128, 64)),
        ("a.mkv", "1/2", 0, (48, 64)),
        ("a.mov", 2, 90, (64, 192)),
        ("a.mp4", 16, 0, (1024, 43)),
    ],
)
def test_pixel_aspect_ratio_is_applied_before_rotation(name, ratio, rotation, size, tmp_path):
    [frame] = salient_frames(
        write_video(tmp_path / name, [RED] * 3, rotation=rotation, pixel_aspect_ratio=ratio)
    )
    assert frame.picture.size == size


def test_one_invalid_packet_is_skipped(tmp_path):
    path = write_video(tmp_path / "a.mp4", [RED] * 12 + [BLUE] * 12)
    with av.open(path) as container:
        offset, size = [(packet.pos, packet.size) for packet in container.demux()][5]
    content = path.read_bytes()
    path.write_bytes(content[:offset] + b"\xff" * size + content[offset + size :])
    assert get_colors(salient_frames(path)) == [(1, 0, 0), (0, 0, 1)]


def test_invalid_files_are_refused_with_the_cause(tmp_path):
    (tmp_path / "essay.mp4").write_text("An essay.")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "huge.mp4").touch()
    os.truncate(tmp_path / "huge.mp4", 4 * 10**9 + 1)
    write_audio(tmp_path / "sound.mp4", np.zeros(4000), codec="aac")
    write_video(tmp_path / "long.mp4", [RED] * 12, rate=Fraction(1, 60))
    for name, message in {
        "absent.mp4": "does not exist",
        "essay.mp4": "is corrupt, or is not video",
        "empty.mp4": "is empty",
        "huge.mp4": "is larger than 4 GB",
        "sound.mp4": "contains no video",
        "long.mp4": "is longer than 10 minutes",
    }.items():
        with pytest.raises(AltransError, match=f"{name} {message}"):
            salient_frames(tmp_path / name)


def test_playlist_opens_no_other_file(tmp_path):
    write_video(tmp_path / "private.mp4", [RED] * 3)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(AltransError, match="is not video"):
        salient_frames(tmp_path / "list.mp4")


def test_playlist_and_url_open_no_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = tmp_path / "list.m3u8"
        playlist.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n")
        for source in (playlist, url):
            with pytest.raises(AltransError, match=r"is not video|does not exist"):
                salient_frames(source)
        assert select.select([server], [], [], 0)[0] == []
