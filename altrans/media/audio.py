"""Reading a recording, or the audio of a video, as input for speech models."""

from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from altrans.errors import AltransError
from altrans.media.decoding import decode_frames

SAMPLE_RATE = 16_000
MAX_MINUTES = 60


def read_audio(path: Path) -> NDArray[np.float32]:
    """Return mono samples at `SAMPLE_RATE`, in about [-1, 1]."""
    chunks, sample_count = [np.empty(0, np.float32)], 0
    frames = (frame for _, frame in decode_frames(path, "audio"))
    # A resampler accepts one input format, but concatenated files may have several.
    for _, group in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
        for chunk in chain.from_iterable(map(resampler.resample, chain(group, [None]))):  # None flushes it.
            chunks.append(chunk.to_ndarray()[0])
            sample_count += chunk.samples
            if sample_count > MAX_MINUTES * 60 * SAMPLE_RATE:
                raise AltransError(f"{path} is longer than {MAX_MINUTES} minutes; split it into parts")
    return np.concatenate(chunks)
