"""Streaming text and JSON files, with errors that name the file and line."""

import bz2
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path, PurePath
from typing import Any

from altrans.errors import AltransError
from altrans.files import decode_text

BLOCK_SIZE = 1 << 18
"""The number of characters that streaming readers buffer."""

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_MAX_JSON_DEPTH = 100
_JSON_SEPARATORS = re.compile(r"[ \t\n,]*")


def strip_compression_suffix(name: PurePath | str) -> PurePath:
    path = PurePath(name)
    return path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path


def get_format_suffix(name: PurePath | str) -> str:
    """Return the lowercase suffix that precedes any compression suffix: `.tsv` for `a.tsv.gz`."""
    return strip_compression_suffix(name).suffix.lower()


def read_lines(content: Path | bytes, name: str = "") -> Iterator[str]:
    """Stream UTF-8 text with universal newlines. A path is decompressed according to its suffix."""
    name, line_count = name or str(content), 0
    try:
        with _open_binary(content) as file:
            while block := file.readlines(BLOCK_SIZE // 8):
                text = decode_text(b"".join(block), name, keep_bom=line_count > 0, first_line=line_count + 1)
                yield from io.StringIO(text, newline=None)
                line_count += len(block)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise AltransError(f"{name}: {getattr(error, 'strerror', None) or error}") from None


def _open_binary(content: Path | bytes) -> Any:
    if isinstance(content, bytes):
        return io.BytesIO(content)
    return _DECOMPRESSORS.get(content.suffix.lower(), open)(content, "rb")


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def read_block(lines: Iterator[str], min_characters: int) -> str:
    """Join whole lines until the result has `min_characters` or `lines` is exhausted."""
    block = []
    while min_characters > 0 and (line := next(lines, "")):
        block.append(line)
        min_characters -= len(line)
    return "".join(block)


def read_resource_text(name: str) -> str:
    return (resources.files("altrans.data") / "resources" / name).read_text("utf-8")


def read_numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the non-blank lines with their 1-based line numbers."""
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            yield number, line.removesuffix("\n")


def read_json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield the values of a JSON or JSON Lines file with their line numbers. A top-level array gives its items."""
    lines, decoder = read_lines(path), json.JSONDecoder()
    buffer, line, in_array = "", 1, None
    while block := read_block(lines, max(len(buffer), BLOCK_SIZE)):
        buffer, position, start = buffer + block, 0, 0
        while (position := _skip_separators(buffer, position)) < len(buffer):
            line, start = line + buffer.count("\n", start, position), position
            if (in_array, buffer[position]) in ((None, "["), (True, "]")):
                in_array, position = not in_array, position + 1
                continue
            in_array = bool(in_array)
            try:
                value, position = decoder.raw_decode(buffer, position)
                if buffer.count("[", start, position) + buffer.count("{", start, position) > _MAX_JSON_DEPTH:
                    _check_depth(value)
            except json.JSONDecodeError as error:
                if error.pos == len(buffer):  # The value continues in the next block.
                    break
                location = f"line {line + buffer.count('\n', position, error.pos)} column {error.colno}"
                raise AltransError(f"{path}:{line}: is not valid JSON: {error.msg}: {location}") from None
            except RecursionError:
                raise AltransError(f"{path}:{line}: JSON nesting exceeds {_MAX_JSON_DEPTH} levels") from None
            except ValueError:
                raise AltransError(f"{path}:{line}: a JSON integer has too many digits") from None
            yield line, value
        buffer, line = buffer[position:], line + buffer.count("\n", start, position)
    if buffer or in_array:
        raise AltransError(
            f"{path}:{line}: is not valid JSON: the {'value' if buffer else 'array'} is never closed"
        )


def _skip_separators(text: str, position: int) -> int:
    match = _JSON_SEPARATORS.match(text, position)
    return match.end() if match else position


def _check_depth(value: object) -> None:
    """The parser accepts deeper nesting than pickle, which stores the records."""
    level = [value]
    for _ in range(_MAX_JSON_DEPTH):
        children = (
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        )
        if not (level := [child for items in children for child in items if isinstance(child, dict | list)]):
            return
    raise RecursionError
