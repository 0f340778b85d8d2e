"""The base class of every config section, and helpers for validating raw settings."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from altrans.errors import AltransError, suggest_name

PUBLIC_KEYS = {
    "batch_images": "batch_pictures",
    "batch_tokens": "batch_pieces",
    "center_edit_types": "centre_kinds",
    "fraction": "share",
    "image_encoder": "pictures",
    "is_correct": "right",
    "later_pass_fraction": "later_pass_share",
    "license": "terms",
    "metrics": "figures",
    "min_probability": "least_probability",
    "provenance": "ancestry",
    "region_count": "regions",
    "test_fraction": "test_share",
    "text_only": "blind",
    "unchanged_fraction": "unchanged_share",
    "unfrozen_image_layers": "unfrozen_picture_layers",
    "vision": "sight",
}
"""Field names whose key in config files and stored JSON is spelled differently."""


class Settings(BaseModel):
    """Immutable, and strict about unknown keys and numbers that are not finite."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=lambda name: PUBLIC_KEYS.get(name, name),
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, raw_value: Any) -> Any:
        valid_keys = {field.alias or name for name, field in cls.model_fields.items()}
        for key in raw_value if isinstance(raw_value, dict) else ():
            if key not in valid_keys and key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'; {suggest_name(str(key), valid_keys)}")
        return raw_value


def format_validation_error(error: ValidationError) -> str:
    """The first error on one line, prefixed with its dotted key."""
    details = error.errors()[0]
    key = ".".join(map(str, details["loc"]))
    if details["type"] == "value_error":
        message = str(details["ctx"]["error"])
    elif details["type"] == "missing":
        message = "is required"
    else:
        message = f"{details['msg']}, got {details['input']!r}"
    return f"{key}: {message}" if key else message


def validate_settings[Model: BaseModel](model_class: type[Model], raw_value: Any) -> Model:
    """Validate user input, or raise an `AltransError` that names the first invalid key."""
    try:
        return model_class.model_validate(raw_value)
    except ValidationError as error:
        raise AltransError(format_validation_error(error)) from error


def merge_dicts(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Recursively update a copy of `base` with `overrides`."""
    result = dict(base)
    for key, value in overrides.items():
        is_nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merge_dicts(base[key], value) if is_nested else value
    return result
