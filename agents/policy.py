"""A trainable policy: its network, manifest and featurizer, with loading and saving."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from altrans.agents.network import PolicyNetwork
from altrans.errors import AltransError
from altrans.files import write_atomically
from altrans.models.aligner.serialization import build_aligner_metadata
from altrans.models.aligner.visual_edits import VisualEditAdapter
from altrans.models.device import scale_batch_size, select_dtype
from altrans.models.hub import resolve_revision
from altrans.models.manifest import MODEL_CARD_FILE, WEIGHTS_FILE, Manifest, VisionConfig, render_model_card
from altrans.models.picture_encoders import ImageEncoder, load_picture_encoder
from altrans.models.picture_features import PictureFeatures
from altrans.models.pretrained import load_backend_tokenizer, load_frozen_model
from altrans.models.unfreezing import unfreeze_last_layers
from altrans.models.vision.pixels import PIXELS_SHAPE, create_pixel_reader
from altrans.models.vision.source import ImageSource
from altrans.text.actions import Phrase
from altrans.text.decoding import CPU_BATCH_TOKENS, IterativeDecoder, Prediction
from altrans.text.features import Batch, Featurizer

Weights = Mapping[str, Tensor]


class Policy:
    def __init__(self, manifest: Manifest, device: str = "cpu", dtype: torch.dtype | None = None) -> None:
        """Create an untrained policy. `dtype` applies to the frozen encoder; trainable weights are fp32."""
        config = manifest.network
        revision = config.revision or resolve_revision(config.encoder)
        dtype = dtype or select_dtype(device)
        load_dtype = torch.float32 if manifest.unfrozen_layers else dtype
        model = load_frozen_model(
            transformers.AutoModelForMaskedLM, config.encoder, load_dtype, revision, device
        )
        self.manifest = manifest.replace_fields(network=config.model_copy(update={"revision": revision}))
        self.featurizer = Featurizer(load_backend_tokenizer(config.encoder, revision))
        self.network = PolicyNetwork(
            model.base_model,
            config,
            [
                self.featurizer.get_first_token(Phrase(False, text).replacement or text)
                for text in manifest.substitutes
            ],
            [self.featurizer.get_first_token(phrase) for phrase in manifest.inserts],
            manifest.vision,
            VisualEditAdapter(manifest.aligner, self.featurizer.tokenizer) if manifest.aligner else None,
            _load_trainable_image_encoder(manifest.trainable_vision) if manifest.trainable_vision else None,
        )
        self.network.encoder.unfreeze_layers(manifest.unfrozen_layers, dtype)
        for scorer in (self.network.substitute, self.network.insert):
            _copy_masked_lm_head(model, scorer.query)
        self.network.to(device)

    @classmethod
    def from_directory(
        cls, directory: Path, device: str = "cpu", dtype: torch.dtype | None = None
    ) -> "Policy":
        policy = cls(Manifest.from_directory(directory), device, dtype)
        policy.set_weights(read_weights(directory))
        return policy

    def create_image_source(self, device: str = "cpu") -> ImageSource | None:
        """Return the source of image observations: cached features, or pixels if the image encoder trains."""
        if self.network.image_encoder:
            return create_pixel_reader()
        vision = self.manifest.vision
        return PictureFeatures(vision.config, device=device) if vision else None

    @property
    def image_shape(self) -> tuple[int, int] | None:
        if self.network.image_encoder:
            return PIXELS_SHAPE
        vision = self.manifest.vision
        return (vision.region_count, vision.width) if vision else None

    def get_weights(self) -> dict[str, Tensor]:
        """Return a CPU copy of the trainable weights."""
        return {
            name: weight.detach().to("cpu", copy=True) for name, weight in self.network.trainable().items()
        }

    @torch.no_grad()
    def set_weights(self, weights: Weights) -> None:
        parameters = self.network.trainable()
        if mismatched := sorted(set(parameters) ^ set(weights)) or [
            n for n in parameters if parameters[n].shape != weights[n].shape
        ]:
            raise AltransError(f"the weights do not fit the policy's network: '{mismatched[0]}' differs")
        for name, parameter in parameters.items():
            parameter.copy_(weights[name])

    def get_flat_weights(self, weights: Weights | None = None) -> np.ndarray:
        """Return `weights`, by default the policy's, as one array that Ray transfers without copying."""
        parameters = self.network.trainable()
        return (
            nn.utils.parameters_to_vector((weights or parameters)[name].detach() for name in parameters)
            .cpu()
            .numpy()
        )

    def set_flat_weights(self, flat: np.ndarray) -> None:
        parameters = self.network.trainable()
        parts = torch.tensor(flat).split([weight.numel() for weight in parameters.values()])
        self.set_weights(
            {name: part.view_as(parameters[name]) for name, part in zip(parameters, parts, strict=True)}
        )

    def inherit_weights(self, parent: Weights) -> None:
        """Copy the weights of a parent, which may have fewer phrases or no vision modules."""
        weights = self.get_weights()
        for name, inherited in parent.items():
            weights[name][: len(inherited)] = inherited
        self.set_weights(weights)

    def create_decoder(self) -> IterativeDecoder:
        """The decoder caches predictions, so create a new one after the weights change."""
        batch_tokens = scale_batch_size(CPU_BATCH_TOKENS, self.network.option_weight.device)
        return IterativeDecoder(
            self.featurizer, self.manifest.vocabulary, self._predict_batch, batch_tokens=batch_tokens
        )

    @torch.no_grad()
    def _predict_batch(self, batch: Batch) -> Prediction:
        network = self.network
        tensors = network.encode_images(network.move_to_device(batch))
        prediction = Prediction(*(field.cpu().numpy() for field in network.predict_edits(tensors)))
        if not (network.aligner and network.visual_edits):
            return prediction
        batch = batch._replace(images=tensors.images.cpu().numpy())
        first_action = self.manifest.vocabulary.first_visual_action
        return network.visual_edits.merge_visual_edits(
            prediction, batch, network.aligner.predict_arrays, first_action
        )

    def write_files(self, directory: Path) -> None:
        """Write the policy's files into an existing directory, with the weights in fp16."""
        self.manifest.write_to_directory(directory)
        aligner, vision = self.network.aligner, self.manifest.vision
        metadata = build_aligner_metadata(aligner, vision.config) if aligner and vision else None
        save_file(
            {name: weight.half() for name, weight in self.get_weights().items()},
            directory / WEIGHTS_FILE,
            metadata,
        )
        (directory / MODEL_CARD_FILE).write_text(render_model_card(self.manifest), "utf-8")

    def save_to_directory(self, directory: Path) -> None:
        with write_atomically(directory) as temporary_directory:
            temporary_directory.mkdir()
            self.write_files(temporary_directory)


def read_weights(directory: Path) -> Weights:
    try:
        return load_file(directory / WEIGHTS_FILE)
    except (OSError, SafetensorError) as error:
        raise AltransError(f"cannot read {directory / WEIGHTS_FILE}: {error}") from error


def _load_trainable_image_encoder(vision: VisionConfig) -> ImageEncoder:
    encoder = load_picture_encoder(vision.config)
    # DETR's last stack only predicts boxes.
    body = getattr(encoder.network, "base_model", encoder.network)
    unfreeze_last_layers(body, vision.unfrozen_layers, vision.config.encoder)
    return encoder


def _copy_masked_lm_head(model: Any, query: nn.Sequential) -> None:
    """Initialize `query` from the encoder's pretrained masked-LM head."""
    body = set(model.base_model.modules())
    head = [module for module in model.modules() if module not in body]
    for target in (query[0], query[2]):
        source = next(module for module in head if isinstance(module, type(target)))
        zeros = {name: torch.zeros_like(value) for name, value in target.state_dict().items()}
        target.load_state_dict(zeros | source.state_dict())  # ModernBERT's head has no biases.
    # Scale it down: the pretrained head favors the input word, which is the word to replace.
    for parameter in query[2].parameters():
        parameter.data *= 0.3
