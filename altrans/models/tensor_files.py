"""Safetensors files that carry a versioned JSON description in their metadata. Imports no torch."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from altrans.errors import AltransError
from altrans.files import write_atomically
from altrans.versioned import parse_versioned_model

_DESCRIPTIONS = {"aligner": "an aligner", "verifier": "an edit verifier", "word_probe": "a word probe"}


def write_tensor_file(path: Path | str, key: str, metadata: BaseModel, arrays: dict[str, np.ndarray]) -> None:
    """Store `arrays` in fp16, with `metadata` under `key`."""
    halves = {name: np.ascontiguousarray(array, np.float16) for name, array in arrays.items()}
    with write_atomically(Path(path)) as temporary_path:
        temporary_path.write_bytes(save(halves, {key: metadata.model_dump_json()}))


def read_tensor_file[Metadata: BaseModel](
    path: Path | str, key: str, metadata_class: type[Metadata], prefix: str = "", version_key: str = "format"
) -> tuple[Metadata, dict[str, np.ndarray]]:
    """The metadata under `key`, and in fp32 the arrays whose names start with `prefix`, without it."""
    try:
        with safe_open(path, "numpy") as file:
            if (content := (file.metadata() or {}).get(key)) is None:
                raise AltransError(f"{path} is not {_DESCRIPTIONS[key]}: its metadata has no '{key}' entry")
            metadata = parse_versioned_model(metadata_class, content, path, version_key)
            names = [name for name in file.offset_keys() if name.startswith(prefix)]
            return metadata, {
                name.removeprefix(prefix): file.get_tensor(name).astype(np.float32) for name in names
            }
    except (OSError, SafetensorError) as error:
        raise AltransError(f"cannot read {path} as {_DESCRIPTIONS[key]}: {error}") from error
