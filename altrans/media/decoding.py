"""Decoding one local file with FFmpeg, which is not allowed to open anything else."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import av
from av.container import InputContainer

from altrans.errors import AltransError

logger = logging.getLogger(__name__)

MAX_FILE_GIGABYTES = 4

# FFmpeg detects the format from the content, and a playlist may name any file or URL. It therefore gets an
# open file, only self-contained formats, and no protocol with which to open another file.
_CONTAINER_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,ogg,mpeg,mpegts,asf,wav,mp3,aac,flac,aiff,caf,amr",
    "protocol_whitelist": "none",
}
_FORMATS_WITH_EXACT_DURATION = {"mov", "matroska", "flac"}
_DURATION_TOLERANCE_S = 1.0


def decode_frames(path: Path, media_type: Literal["video", "audio"]) -> Iterator[tuple[Any, Any]]:
    """Yield (stream, frame) for the file's main stream of `media_type`."""
    try:
        if not path.is_file():
            raise AltransError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
        if path.stat().st_size > MAX_FILE_GIGABYTES * 1e9:
            raise AltransError(f"{path} is larger than {MAX_FILE_GIGABYTES} GB; trim it")
        if not path.stat().st_size:
            raise AltransError(f"{path} is empty")
        with path.open("rb") as file, av.open(file, "r", container_options=_CONTAINER_OPTIONS) as container:
            yield from _decode_stream(container, media_type, path)
    except av.FFmpegError as error:
        raise AltransError(
            f"{path} is corrupt, or is not {media_type} in a supported format: {error.strerror}"
        ) from error
    except OSError as error:
        raise AltransError(f"{path} cannot be read: {error.strerror}") from error


def _decode_stream(
    container: InputContainer, media_type: Literal["video", "audio"], path: Path
) -> Iterator[tuple[Any, Any]]:
    stream = container.streams.best(media_type)
    if stream is None:
        raise AltransError(f"{path} contains no {media_type}")
    if stream.codec_context is None:
        raise AltransError(f"{path} contains {media_type} in an unsupported codec")
    stream.codec_context.thread_type = "AUTO"
    end_s, packet_count, invalid_count = 0.0, 0, 0
    for packet in container.demux():
        if packet.pts is not None:
            end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream_index == stream.index:
            packet_count += bool(packet.size)
            try:
                yield from ((stream, frame) for frame in packet.decode())
            except av.FFmpegError:  # Players skip these too: padding, or the tags between concatenated files.
                invalid_count += 1
    duration_s = (container.duration or 0) / av.time_base
    is_exact = container.format.name.partition(",")[0] in _FORMATS_WITH_EXACT_DURATION
    if is_exact and end_s < duration_s - _DURATION_TOLERANCE_S:
        raise AltransError(f"{path} is corrupt: it stops after {end_s:.0f} of its {duration_s:.0f} seconds")
    if 2 * invalid_count > packet_count:
        raise AltransError(
            f"{path} is corrupt: {invalid_count:,} of its {packet_count:,} packets are invalid"
        )
    if invalid_count:
        logger.warning(
            "%s: skipped %d of %d packets that are not valid %s",
            path,
            invalid_count,
            packet_count,
            media_type,
        )
