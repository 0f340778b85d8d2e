"""Unbiased low-bit quantization of the gradients and weight updates that cross the network.

As in EDEN (Vargaftik et al., 2022), each block of values is rotated at random, which makes it close to Gaussian
whatever its outliers, and then quantized with a scale that makes the estimate unbiased. The squared error is
about 13% of the signal at 2 bits, and 1% at 4 bits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

_BLOCK_SIZE = 64
_STEP_SIZES = {2: 0.9957, 4: 0.3352, 8: 0.0308}
"""The step of the optimal uniform quantizer for a standard Gaussian, by bit width."""

_EPSILON = torch.finfo(torch.float32).tiny


class QuantizedVector(NamedTuple):
    rotation: np.ndarray  # [block size, block size]
    blocks: dict[int, tuple[np.ndarray, np.ndarray]]
    """The packed codes and bf16 scales of each parameter, by index. Parameters that are all zero are omitted."""


class Quantizer:
    """For flat vectors of concatenated `parameters`. No block spans two parameters, whose scales may differ."""

    def __init__(self, parameters: Sequence[Tensor], bits: int, seed: int = 0) -> None:
        self._sizes = [parameter.numel() for parameter in parameters]
        self._step_size, self._max_code = _STEP_SIZES[bits], 2**bits - 1
        shifts = torch.arange(0, 8, bits)
        self._place_values = (1 << shifts).float()  # [codes per byte]
        self._levels = (torch.arange(256)[:, None] >> shifts & self._max_code) - self._max_code / 2
        """The centered codes that each byte packs."""
        self._generator = torch.Generator().manual_seed(seed)

    def quantize_vector(self, flat: Tensor) -> QuantizedVector:
        rotation = nn.init.orthogonal_(torch.empty(_BLOCK_SIZE, _BLOCK_SIZE), generator=self._generator)
        device_rotation, place_values = rotation.to(flat.device), self._place_values.to(flat.device)
        blocks = {}
        for index, values in enumerate(flat.split(self._sizes)):
            padded = nn.functional.pad(values, (0, -len(values) % _BLOCK_SIZE))
            rotated = padded.view(-1, _BLOCK_SIZE) @ device_rotation
            norms = torch.linalg.vector_norm(rotated, dim=1, keepdim=True)
            if not norms.any():
                continue
            steps = (norms * self._step_size / _BLOCK_SIZE**0.5).clamp(min=_EPSILON)
            codes = (rotated / steps).add_(self._max_code / 2).round_().clamp_(0, self._max_code)
            packed = (codes.view(-1, len(place_values)) @ place_values).byte()
            projections = rotated.mul_(codes.sub_(self._max_code / 2)).sum(1, keepdim=True)
            scales = (norms.square() / projections.clamp(min=_EPSILON)).bfloat16()
            blocks[index] = packed.cpu().numpy(), scales.view(torch.int16).cpu().numpy()
        return QuantizedVector(rotation.numpy(), blocks)

    def add_vector(self, flat: Tensor, vector: QuantizedVector) -> Tensor:
        """Dequantize `vector` and add it to `flat` in place."""
        inverse, levels = _to_tensor(vector.rotation, flat).T, self._levels.to(flat.device)
        targets = flat.split(self._sizes)
        for index, (packed, scales) in vector.blocks.items():
            rotated = levels.index_select(0, _to_tensor(packed, flat).int()).view(-1, _BLOCK_SIZE)
            rotated *= _to_tensor(scales, flat).view(torch.bfloat16).float()
            targets[index].add_((rotated @ inverse).view(-1)[: self._sizes[index]])
        return flat


def _to_tensor(array: np.ndarray, like: Tensor) -> Tensor:
    """Unlike `torch.as_tensor`, this accepts the read-only arrays of Ray's object store."""
    return torch.from_dlpack(array).to(like.device)
