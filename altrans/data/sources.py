"""Data sources, as a config or the command line specifies them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, InstanceOf, ValidationError, model_validator

from altrans.data.licenses import License
from altrans.data.records import Record
from altrans.errors import AltransError, suggest_name
from altrans.settings import Settings, format_validation_error

SourceKind = Literal["corrected", "uncorrected", "clean"]

_OPTION = re.compile(r",\s*(\w+)=")


class Columns(Settings):
    """A table's columns, by header or by 1-based index. Unset columns are inferred from the headers."""

    draft: str | None = None
    correction: str | None = None
    writer: str | None = None
    picture: str | None = None


class Source(Settings):
    """A data file or directory. It also parses from `PATH[,key=value]...`, with columns as top-level keys."""

    path: str = Field(min_length=1)
    """A file, a directory, or `starter` for the bundled corpus."""

    weight: float = Field(default=1.0, gt=0)
    """Sampling weight of its records, relative to those of other sources."""

    kind: SourceKind | None = None
    """Inferred if unset. Clean text gets synthetic errors; uncorrected text is used only by RL."""

    columns: Columns = Columns()

    pictures: str | None = None
    """The image directory, if the images are not beside their captions."""

    terms: License | None = None
    """The license class. If unset, well-known public data sets are recognized and any other is unknown."""

    @model_validator(mode="before")
    @classmethod
    def _coerce_path(cls, raw_value: Any) -> Any:
        if isinstance(raw_value, str | os.PathLike):
            return _parse_options(os.fspath(raw_value))
        if isinstance(raw_value, dict) and isinstance(raw_value.get("path"), os.PathLike):
            return {**raw_value, "path": os.fspath(raw_value["path"])}
        return raw_value

    @property
    def is_starter(self) -> bool:
        return self.path == "starter"

    @property
    def expanded_path(self) -> Path:
        return Path(self.path).expanduser()


class InMemorySource(Source):
    """Records that are already parsed. `path` is only a display name, and the records are never serialized."""

    records: Sequence[InstanceOf[Record]] = Field(exclude=True, repr=False)


def parse_source(text: str) -> Source:
    """Parse a command-line argument of the form `PATH[,key=value]...`."""
    try:
        return Source.model_validate(text)
    except ValidationError as error:
        raise AltransError(f"{text}: {format_validation_error(error)}") from None


def _parse_options(text: str) -> dict[str, Any]:
    """The path is the longest prefix of `text` that exists, or else everything before the first option."""
    ends = [*(option.start() for option in _OPTION.finditer(text)), len(text)]
    path_end = max((end for end in ends if os.path.lexists(Path(text[:end]).expanduser())), default=ends[0])
    tokens = _OPTION.split(text[path_end:])
    options = dict(zip(tokens[1::2], tokens[2::2], strict=True))
    valid_keys = {*Source.model_fields, *Columns.model_fields} - {"path", "columns"}
    if unknown_keys := sorted(options.keys() - valid_keys):
        raise ValueError(f"unknown option '{unknown_keys[0]}'; {suggest_name(unknown_keys[0], valid_keys)}")
    columns = {key: options.pop(key) for key in Columns.model_fields if key in options}
    return {**options, "path": text[:path_end], "columns": columns}
