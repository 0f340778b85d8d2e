"""An aligner in a safetensors file: a file of its own, or the weights of a policy."""

from pathlib import Path
from typing import Literal

import torch

from altrans.models.aligner.network import Aligner
from altrans.models.aligner.spec import AlignerSpec
from altrans.models.picture_config import PictureConfig
from altrans.models.tensor_files import read_tensor_file, write_tensor_file
from altrans.settings import Settings

WEIGHT_PREFIX = "aligner."
_METADATA_KEY = "aligner"


class _AlignerMetadata(Settings):
    format: Literal[1] = 1
    picture: PictureConfig
    spec: AlignerSpec


def build_aligner_metadata(aligner: Aligner, image_config: PictureConfig) -> dict[str, str]:
    return {_METADATA_KEY: _AlignerMetadata(picture=image_config, spec=aligner.spec).model_dump_json()}


def save_aligner(aligner: Aligner, image_config: PictureConfig, path: Path) -> None:
    arrays = {
        name: weight.numpy(force=True) for name, weight in aligner.state_dict(prefix=WEIGHT_PREFIX).items()
    }
    write_tensor_file(path, _METADATA_KEY, _AlignerMetadata(picture=image_config, spec=aligner.spec), arrays)


def load_aligner(path: Path | str) -> tuple[Aligner, PictureConfig]:
    metadata, arrays = read_tensor_file(path, _METADATA_KEY, _AlignerMetadata, WEIGHT_PREFIX)
    aligner = Aligner(metadata.spec, len(arrays["picture_basis"]))
    aligner.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return aligner, metadata.picture
