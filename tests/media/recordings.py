"""Writing video and audio files for tests."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image


def create_scene(color, size=(96, 64)):
    """The white square at the top left gives the image an orientation, and keeps it from being blank."""
    image = Image.new("RGB", size, color)
    image.paste("white", (0, 0, 16, 16))
    return image


def write_video(
    path, images, rate=10, rotation=0, codec="libx264", audio=None, pixel_aspect_ratio=1, **options
):
    """`audio` holds samples at 16 kHz."""
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, rate)
        stream.codec_context.width, stream.codec_context.height = images[0].size
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect_ratio)
        stream.set_display_rotation(rotation)
        if audio is not None:
            _add_audio_stream(container, "aac", audio, 16_000)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return path


def write_audio(path, samples, rate=16_000, codec="pcm_s16le"):
    """`samples` is [samples] or [2, samples], in [-1, 1]."""
    with av.open(path, "w") as container:
        _add_audio_stream(container, codec, samples, rate)
    return path


def _add_audio_stream(container, codec, samples, rate):
    layout = "mono" if samples.ndim == 1 else "stereo"
    options = {"reservoir": "0"} if codec == "mp3" else {}  # With a reservoir, PyAV's LAME fails to flush.
    stream = container.add_stream(codec, 48_000 if codec == "libopus" else rate, options, layout=layout)
    frame = av.AudioFrame.from_ndarray(np.atleast_2d(samples).astype(np.float32), "fltp", layout)
    frame.sample_rate, frame.pts = rate, 0
    container.mux([*stream.encode(frame), *stream.encode()])
