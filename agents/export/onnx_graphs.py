"""ONNX graphs of the policy network, the aligner and the image encoder."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch
from torch import Tensor, nn

from altrans.agents.export.graph_builder import finalize_model
from altrans.agents.export.quantization import quantize_encoder
from altrans.agents.export.sequence_packing import pack_sequences
from altrans.agents.network import PolicyNetwork
from altrans.agents.policy import Policy
from altrans.checker.runtime import MIN_ERROR_INPUT
from altrans.data.corpus import read_records
from altrans.data.records import Record
from altrans.data.sources import Source
from altrans.media.pictures import IMAGE_SIZE
from altrans.models.aligner.network import Aligner
from altrans.models.aligner.visual_edits import AlignerInput, AlignerOutput
from altrans.models.manifest import VisionConfig
from altrans.models.picture_encoders import ImageEncoder
from altrans.text.decoding import Prediction
from altrans.text.features import BATCH_INPUT_NAMES, Batch, collate_windows

_SAMPLE_SIZE = 48


class _PolicyExportWrapper(nn.Module):
    def __init__(self, network: PolicyNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, min_error_probability: Tensor, *fields: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.network.predict_edits(Batch(*fields), min_error_probability)


class _AlignerExportWrapper(nn.Module):
    def __init__(self, aligner: Aligner) -> None:
        super().__init__()
        self.aligner = aligner

    def forward(self, *fields: Tensor) -> tuple[Tensor, ...]:
        return self.aligner.predict_tensors(*fields)


def sample_starter_records() -> list[Record]:
    """Typical inputs, for calibrating the quantization and for checking an export."""
    records = read_records(Source(path="starter"))
    return records[:: len(records) // _SAMPLE_SIZE]


def build_network_graph(policy: Policy, *, int8: bool = False) -> onnx.ModelProto:
    """The policy must be in fp32 on the CPU."""
    windows = [policy.featurizer.encode_windows(record.draft)[0] for record in sample_starter_records()]
    vision = policy.manifest.vision
    image = (
        np.ones((vision.region_count, vision.width), np.float32) if vision and policy.network.fusion else None
    )
    example = {
        MIN_ERROR_INPUT: np.array(0, np.float32),
        **dict(zip(BATCH_INPUT_NAMES, collate_windows(windows, [image]), strict=True)),
    }
    token_axes, slot_axes = {0: "windows", 1: "pieces"}, {0: "slots"}
    shapes = Batch(token_axes, token_axes, slot_axes, slot_axes, slot_axes, slot_axes, {0: "windows"})
    model = _export_module(
        _PolicyExportWrapper(policy.network),
        tuple(map(torch.as_tensor, example.values())),
        list(example),
        Prediction._fields,
        (None, tuple(shapes)),
    )
    model.metadata_props.update({name: str(size) for name, size in _count_operations(policy.network).items()})
    matmuls = pack_sequences(model.graph)
    if int8:
        quantize_encoder(model, matmuls, example)
    return finalize_model(model)


def build_aligner_graph(aligner: Aligner, vision: VisionConfig) -> onnx.ModelProto:
    """A separate graph, so that text-only input never runs it."""
    words = aligner.visual_word_ids[:5]
    example = torch.ones(2, vision.region_count, vision.width), words, torch.arange(5) // 3, torch.arange(3)
    shapes = {0: "sentences"}, {0: "words"}, {0: "words"}, {0: "places"}
    return finalize_model(
        _export_module(
            _AlignerExportWrapper(aligner), example, AlignerInput._fields, AlignerOutput._fields, (shapes,)
        )
    )


def build_image_encoder_graph(encoder: ImageEncoder) -> onnx.ModelProto:
    pixels = torch.rand(1, 3, IMAGE_SIZE, IMAGE_SIZE)
    return finalize_model(_export_module(encoder, (pixels,), ["pixels"], ["features"], None))


def _export_module(
    module: nn.Module, example: tuple[Tensor, ...], inputs: Sequence[str], outputs: Sequence[str], shapes: Any
) -> ir.Model:
    for logger_name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            example,
            input_names=inputs,
            output_names=outputs,
            dynamic_shapes=shapes,
            verbose=False,
        )
    assert program
    for node in program.model.graph:  # Node metadata holds stack traces with this machine's paths.
        node.metadata_props.clear()
    return program.model


def _count_operations(network: PolicyNetwork) -> dict[str, int]:
    """The parameter count, and the multiply-adds for each token, pair of tokens and slot."""

    def count_weights(module: nn.Module) -> int:
        return sum(layer.weight.numel() for layer in module.modules() if isinstance(layer, nn.Linear))

    encoder = network.encoder
    phrase_weights = sum(
        len(s.rows) * (encoder.width + s.rows.shape[1]) for s in (network.substitute, network.insert)
    )
    aligner, image_encoder = (part or nn.Identity() for part in (network.aligner, network.image_encoder))
    head_weights = count_weights(network) - sum(map(count_weights, (encoder, aligner, image_encoder)))
    parameters = {*network.parameters()} - {*image_encoder.parameters(), *encoder.lora.parameters()}
    return {
        "parameters": sum(map(torch.numel, parameters)),
        "per_piece": count_weights(encoder) - count_weights(encoder.lora),  # LoRA is merged.
        "per_piece_pair": len(encoder.adapters) * encoder.width,
        "per_slot": head_weights + phrase_weights,
    }
