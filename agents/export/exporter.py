"""Exports a policy as a directory that runs offline, without Ray or torch."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import onnx
import torch

from altrans.agents.export.onnx_graphs import (
    build_aligner_graph,
    build_image_encoder_graph,
    build_network_graph,
    sample_starter_records,
)
from altrans.agents.export.precision_tuning import tune_threshold_for_precision, write_export_metadata
from altrans.agents.policy import Policy
from altrans.checker.export_cache import get_cached_image_encoder
from altrans.checker.runtime import OnnxNetwork
from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.files import write_output
from altrans.models.manifest import (
    ALIGNER_MODEL_FILE,
    IMAGE_MODEL_FILE,
    MANIFEST_FILE,
    MODEL_CARD_FILE,
    MODEL_FILE,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
)
from altrans.text.decoding import IterativeDecoder

Precision = Literal["int8", "fp32"]

_TOLERANCE = {"fp32": 1e-3, "int8": 0.02}
"""Bounds the mean absolute difference in each slot's error probability and top edit probability."""


def export_policy(
    source: Path | Policy,
    output_directory: Path,
    precision: Precision = "int8",
    *,
    min_precision: float | None = None,
    held_out: Sequence[Record] = (),
    include_image_encoder: bool = True,
) -> float:
    """Returns the mean absolute difference between the export's probabilities and the policy's.

    `source` is a policy directory, or an fp32 policy on the CPU, which this function modifies.
    Writes nothing if that exceeds the tolerance, or if no threshold reaches `min_precision` percent on `held_out`.
    Without `include_image_encoder`, a checker builds the frozen encoder into its cache for its first image.
    """
    policy = Policy.from_directory(source, dtype=torch.float32) if isinstance(source, Path) else source
    policy.set_weights({name: weight.half() for name, weight in policy.get_weights().items()})  # As stored.
    with write_output(output_directory, is_directory=True) as directory:
        directory.mkdir(exist_ok=True)
        if isinstance(source, Path):  # Copied, so that the export has its source's version hash.
            for name in (MANIFEST_FILE, WEIGHTS_FILE, MODEL_CARD_FILE):
                shutil.copyfile(source / name, directory / name)
        else:
            policy.write_files(directory)
        policy.network.encoder.base.requires_grad_(False)  # So that LoRA is merged into unfrozen layers too.
        policy.network.encoder.merge_lora()
        policy.featurizer.tokenizer.save(str(directory / TOKENIZER_FILE))
        onnx.save(build_network_graph(policy, int8=precision == "int8"), directory / MODEL_FILE)
        vision, aligner = policy.manifest.vision, policy.network.aligner
        if vision and aligner:
            onnx.save(build_aligner_graph(aligner, vision), directory / ALIGNER_MODEL_FILE)
        if policy.network.image_encoder:
            onnx.save(build_image_encoder_graph(policy.network.image_encoder), directory / IMAGE_MODEL_FILE)
        elif vision and include_image_encoder:
            shutil.copyfile(get_cached_image_encoder(vision.config), directory / IMAGE_MODEL_FILE)
        difference = _measure_difference(policy, OnnxNetwork(directory, policy.manifest))
        if not difference <= _TOLERANCE[precision]:
            raise AltransError(
                f"the {precision} export's probabilities differ from the policy's by {difference:.3f}, "
                f"above the tolerance of {_TOLERANCE[precision]}"
            )
        if min_precision:
            tune_threshold_for_precision(directory, held_out, min_precision)
        elif "min_precision" in policy.manifest.held_out:  # Those metrics are of another export's model.
            write_export_metadata(directory, policy.manifest.replace_fields(held_out={}))
    return difference


def _measure_difference(policy: Policy, onnx_network: OnnxNetwork) -> float:
    records, vision, rng = sample_starter_records(), policy.manifest.vision, np.random.default_rng(0)
    texts = [record.draft for record in records]
    images = [
        rng.standard_normal((vision.region_count, vision.width), np.float32) if vision and r.picture else None
        for r in records
    ]
    onnx_decoder = IterativeDecoder(policy.featurizer, policy.manifest.vocabulary, onnx_network.predict_batch)
    expected, actual = (
        np.concatenate([[*p.error, *p.probabilities[:, 0]] for p in decoder.predict_texts(texts, images)])
        for decoder in (policy.create_decoder(), onnx_decoder)
    )
    return float(np.abs(expected - actual).mean())
