"""Reading stored JSON objects that carry a format version."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from altrans.errors import AltransError
from altrans.settings import format_validation_error


def parse_versioned_json(
    content: str | bytes, source: Path | str, versions: Collection[int], version_key: str = "format"
) -> dict[str, Any]:
    """Parse a JSON object whose version, if it states one, is in `versions`. Errors start with `source`."""
    try:
        stored = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise AltransError(f"{source} is damaged: {error}") from error
    if not isinstance(stored, dict):
        raise AltransError(f"{source} is damaged: expected a JSON object, got {type(stored).__name__}")
    if version_key in stored and stored[version_key] not in list(versions):
        supported = " and ".join(map(str, versions))
        raise AltransError(f"{source} has format {stored[version_key]}; this altrans reads {supported}")
    return stored


def parse_versioned_model[Model: BaseModel](
    model_class: type[Model], content: str | bytes, source: Path | str, version_key: str = "format"
) -> Model:
    """The supported versions are the values of the model's `Literal` field `version_key`."""
    versions = get_args(model_class.model_fields[version_key].annotation)
    try:
        return model_class.model_validate(parse_versioned_json(content, source, versions, version_key))
    except ValidationError as error:
        raise AltransError(f"{source}: {format_validation_error(error)}") from error


def read_versioned_json(path: Path, versions: Collection[int]) -> dict[str, Any]:
    return parse_versioned_json(path.read_bytes(), path, versions)


def read_versioned_model[Model: BaseModel](model_class: type[Model], path: Path) -> Model:
    return parse_versioned_model(model_class, path.read_bytes(), path)
