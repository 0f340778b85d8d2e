"""The paper's salient frame extraction, which reduces a video to a few representative frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from altrans.errors import AltransError
from altrans.media.decoding import decode_frames
from altrans.media.pictures import MAX_DECODED_SIZE

MAX_MINUTES = 10
MAX_MEGAPIXELS = 36
MAX_SALIENT_FRAMES = 16

_MAX_FRAMES = MAX_MINUTES * 60 * 120
_THUMBNAIL_SIZE = 16

# The distance between two frames is the mean absolute difference of their thumbnails, from 0 to 255.
_CUT_MARGIN = 15
"""At a cut, the distance between consecutive frames exceeds its local median by this much. Fast motion does not."""

_MEDIAN_RADIUS = 4
_NOVELTY_THRESHOLD = 40
"""A pan or dissolve has no cut, so a frame at this distance from all selected frames is also salient."""

_NOVELTY_RADIUS_S = 0.25
"""The novelty must last this long before and after the frame, which excludes a passing car."""

_MIN_PIXEL_STD = 2
"""A frame below this is blank, as in a fade."""

type Thumbnails = NDArray[np.uint8]  # [frames, pixels, 3]


@dataclass(frozen=True, slots=True)
class SalientFrame:
    picture: Image.Image
    """Upright and RGB, with square pixels."""

    seconds: float
    scene_start: float
    """The time of the preceding cut, or 0."""


def salient_frames(path: Path | str) -> list[SalientFrame]:
    """Return each scene's most typical frame, and any novel view: at most `MAX_SALIENT_FRAMES`, in time order."""
    path = Path(path)
    times, thumbnails = _read_thumbnails(path)
    scene_starts = [0, *_detect_cuts(thumbnails)]
    novelty_radius = round(_NOVELTY_RADIUS_S * len(times) / max(times[-1], _NOVELTY_RADIUS_S))
    selected = _select_frames(thumbnails, scene_starts, novelty_radius)
    return [
        SalientFrame(
            _render_frame(stream, frame), times[index], times[max(s for s in scene_starts if s <= index)]
        )
        for index, (stream, frame) in enumerate(islice(decode_frames(path, "video"), max(selected) + 1))
        if index in selected
    ]


def get_cached_frames(path: Path) -> list[Image.Image]:
    """Return the images of `salient_frames`. The video is decoded again only if the file has changed."""
    status = path.stat() if path.exists() else None
    return _load_frames(path, status and (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=4)
def _load_frames(path: Path, file_version: object) -> list[Image.Image]:
    return [frame.picture for frame in salient_frames(path)]


def _read_thumbnails(path: Path) -> tuple[list[float], Thumbnails]:
    """Also return each frame's time since the first. A frame without a timestamp repeats the previous time."""
    times: list[float] = []
    thumbnails, start_time, seconds = [], None, 0.0
    reformatter = av.video.reformatter.VideoReformatter()
    for _, frame in decode_frames(path, "video"):
        if frame.time is not None:
            start_time = frame.time if start_time is None else start_time
            seconds = frame.time - start_time
        if seconds > MAX_MINUTES * 60 or len(times) == _MAX_FRAMES:
            raise AltransError(
                f"{path} is longer than {MAX_MINUTES} minutes or {_MAX_FRAMES:,} frames; trim it"
            )
        if frame.width * frame.height > MAX_MEGAPIXELS * 1e6:
            raise AltransError(f"{path} has more than {MAX_MEGAPIXELS} megapixels per frame; scale it down")
        thumbnail = reformatter.reformat(
            frame, _THUMBNAIL_SIZE, _THUMBNAIL_SIZE, "rgb24", interpolation="AREA"
        )
        times.append(seconds)
        thumbnails.append(thumbnail.to_ndarray().reshape(-1, 3).copy())
    if not times:
        raise AltransError(f"{path} is corrupt: none of its frames can be decoded")
    return times, np.stack(thumbnails)


def _compute_distances(thumbnails: Thumbnails, others: Thumbnails) -> NDArray[np.float64]:
    return (np.maximum(thumbnails, others) - np.minimum(thumbnails, others)).mean((1, 2))


def _get_windows(values: NDArray[np.float64], radius: int) -> NDArray[np.float64]:
    """Return the zero-padded window around each value: [frames, 2 * radius + 1]."""
    return sliding_window_view(np.pad(values, radius), 2 * radius + 1)


def _detect_cuts(thumbnails: Thumbnails) -> list[int]:
    """Return the index of each frame that follows a cut."""
    distances = np.append(0, _compute_distances(thumbnails[1:], thumbnails[:-1]))
    local_medians = np.median(_get_windows(distances, _MEDIAN_RADIUS), axis=1)
    return np.flatnonzero(distances - local_medians > _CUT_MARGIN).tolist()


def _select_frames(thumbnails: Thumbnails, scene_starts: Sequence[int], novelty_radius: int) -> set[int]:
    has_content = np.array([thumbnail.std(0).max() >= _MIN_PIXEL_STD for thumbnail in thumbnails])
    has_content |= not has_content.any()
    bounds = pairwise([*scene_starts, len(thumbnails)])
    scenes = [start + np.flatnonzero(has_content[start:end]) for start, end in bounds]
    selected = [
        scene[_compute_distances(thumbnails[scene], thumbnails[scene].mean(0).astype(np.uint8)).argmin()]
        for scene in sorted(filter(len, scenes), key=len, reverse=True)[:MAX_SALIENT_FRAMES]
    ]
    novelty = has_content * np.min([_compute_distances(thumbnails, thumbnails[i]) for i in selected], axis=0)
    while len(selected) < MAX_SALIENT_FRAMES:
        sustained_novelty = _get_windows(novelty, novelty_radius).min(1)
        if sustained_novelty.max() <= _NOVELTY_THRESHOLD:
            break
        selected.append(sustained_novelty.argmax())
        novelty = np.minimum(novelty, _compute_distances(thumbnails, thumbnails[selected[-1]]))
    return set(map(int, selected))


def _render_frame(stream: av.VideoStream, frame: av.VideoFrame) -> Image.Image:
    """Apply the pixel aspect ratio, the size limit and the rotation."""
    width, height = frame.width * (stream.sample_aspect_ratio or 1), frame.height
    scale = min(1, MAX_DECODED_SIZE / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return frame.to_image().resize(size, reducing_gap=2).rotate(frame.rotation, expand=True)
