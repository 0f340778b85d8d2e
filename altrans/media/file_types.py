"""Recognizing video and audio files by suffix. Every command imports this module, so it must stay light."""

from pathlib import PurePath

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".ogv", ".mpg", ".mpeg", ".wmv")
AUDIO_SUFFIXES = (
    *(".wav", ".mp3", ".m4a", ".aac", ".flac", ".ogg", ".oga", ".opus"),
    *(".mka", ".weba", ".aif", ".aiff", ".caf", ".amr", ".wma"),
)


def is_video(source: object) -> bool:
    """Always False for bytes, so that uploads to the server never reach FFmpeg."""
    return isinstance(source, str | PurePath) and PurePath(source).suffix.lower() in VIDEO_SUFFIXES


def is_recording(path: PurePath) -> bool:
    return path.suffix.lower() in (*AUDIO_SUFFIXES, *VIDEO_SUFFIXES)
