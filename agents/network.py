"""The policy network: maps the state [V, T] to an action distribution and a value for every slot.

π(keep) = 1 − p(error), and π(edit) = p(error) · p(edit | error). With an image, the aligner first assigns its
mismatch probability for each visual word to that word's replacements.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from altrans.media.pictures import IMAGE_SIZE
from altrans.models.aligner.network import Aligner
from altrans.models.aligner.visual_edits import VisualEditAdapter
from altrans.models.language.adapters import AdapterEncoder
from altrans.models.manifest import NetworkConfig, VisionConfig
from altrans.models.picture_encoders import ImageEncoder
from altrans.models.vision.pixels import PIXELS_SHAPE
from altrans.text.actions import DELETE, FIXED_ACTIONS, FLAG, KEEP
from altrans.text.features import NOT_ALLOWED, SHAPE_COUNT, Batch

VISION_WEIGHT_PREFIXES = ("aligner.", "eye.", "fusion.")
MIN_UNMASKED_LOG_PROB = -1e3
"""An action with a lower log-probability does not apply to its slot."""

_MASKED_LOGIT = -1e4
_ERROR_PRIOR_LOGIT = -2.5
_CANDIDATE_COUNT = 4


class EncoderOutput(NamedTuple):
    """The hidden states of each slot."""

    hidden: Tensor  # [slots, width]
    next_hidden: Tensor  # [slots, width]: the next word's, which insertions depend on
    options: Tensor  # [slots, fixed actions]

    def select_slots(self, slots: Tensor) -> "EncoderOutput":
        return EncoderOutput(*(field.index_select(0, slots) for field in self))


class PolicyOutput(NamedTuple):
    log_probs: Tensor  # [slots, actions]; includes the visual words only if the batch has an image
    values: Tensor  # [slots]


class ImageFusion(nn.Module):
    """Gated cross-attention from each word to the image regions. Its output is exactly 0 without an image."""

    def __init__(self, width: int, image_width: int, size: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, size)
        self.key_value = nn.Linear(image_width, 2 * size)
        self.gate = nn.Linear(width, 1)
        self.out = nn.Linear(2 * size, width, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, word_hidden: Tensor, images: Tensor, window_indices: Tensor) -> Tensor:
        query = self.query(word_hidden)  # [slots, size]
        keys, values = self.key_value(images)[window_indices].chunk(2, -1)  # [slots, regions, size]
        attention = ((keys * query[:, None]).sum(-1) / query.shape[-1] ** 0.5).softmax(-1)
        attended = (attention[..., None] * values).sum(1)
        has_image = (images.abs().amax((1, 2)) > 0)[window_indices, None]
        # The product term exposes word-image agreement to the heads, which a sum cannot.
        return (
            self.out(torch.cat([attended, attended * query], -1))
            * self.gate(word_hidden).sigmoid()
            * has_image
        )


class PhraseScorer(nn.Module):
    """Scores phrases against the encoder's input embeddings, so that rare phrases need few examples."""

    token_ids: Tensor

    def __init__(self, first_tokens: list[int], width: int, size: int) -> None:
        super().__init__()
        self.register_buffer("token_ids", torch.tensor(first_tokens, dtype=torch.long), persistent=False)
        self.query = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width))
        self.rows = nn.Parameter(torch.zeros(len(first_tokens), size))
        self.bias = nn.Parameter(torch.full((len(first_tokens),), -2.0))

    def forward(self, query: Tensor, summary: Tensor, encoder: AdapterEncoder) -> Tensor:
        return query @ encoder.embed_tokens(self.token_ids).T + summary @ self.rows.T + self.bias


class PolicyNetwork(nn.Module):
    def __init__(
        self,
        base: Any,
        config: NetworkConfig,
        substitutes: list[int],
        inserts: list[int],
        vision: VisionConfig | None,
        visual_edits: VisualEditAdapter | None,
        image_encoder: ImageEncoder | None,
    ) -> None:
        """`substitutes` and `inserts` hold the first token of each phrase in the action vocabulary.

        `image_encoder` is given only if it trains. Attribute names and order define the saved weight keys.
        """
        super().__init__()
        self.encoder = AdapterEncoder(base, config.adapter_size, config.lora_rank)
        width, size = self.encoder.width, config.head_size
        self.shape = nn.Embedding(SHAPE_COUNT, width)
        self.fusion = ImageFusion(width, vision.width, size) if vision and not vision.aligner else None
        self.summary = nn.Sequential(nn.Linear(2 * width, 2 * size), nn.GELU())
        self.detection = nn.Linear(2 * size, 1)
        self.value = nn.Linear(2 * size, 1)
        self.fixed = nn.Linear(2 * size, len(FIXED_ACTIONS) + 2)
        self.option_weight = nn.Parameter(torch.ones(len(FIXED_ACTIONS)))
        self.substitute = PhraseScorer(substitutes, width, size)
        self.insert = PhraseScorer(inserts, width, size)
        self.aligner = Aligner(vision.aligner, vision.width) if vision and vision.aligner else None
        self.visual_edits, self.eye = visual_edits, image_encoder
        for parameter in (self.shape.weight, self.value.weight, self.value.bias):
            nn.init.zeros_(parameter)
        nn.init.constant_(self.detection.bias, _ERROR_PRIOR_LOGIT)

    @property
    def image_encoder(self) -> ImageEncoder | None:
        """The trainable image encoder. Its module name `eye` is the prefix of saved weight keys."""
        return self.eye

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def move_to_device(self, batch: Batch) -> Batch:
        return Batch(*map(self.copy_to_device, batch))

    def copy_to_device(self, array: Any) -> Tensor:
        """Copy through pinned memory on a GPU, since a copy from pageable memory waits for all queued kernels."""
        tensor, device = torch.as_tensor(array), self.option_weight.device
        if device.type == "cuda" and tensor.is_cpu:
            tensor = tensor.pin_memory()
        return tensor.to(device, non_blocking=device.type == "cuda")

    def _use_autocast(self) -> torch.autocast:
        dtype = self.encoder.base.dtype
        return torch.autocast(self.option_weight.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)

    def encode_images(self, batch: Batch) -> Batch:
        """Replace pixels by image features V, if the image encoder is trainable."""
        if self.eye is None or batch.images.shape[1:] != PIXELS_SHAPE:
            return batch
        window_indices = batch.images.any((1, 2)).nonzero(as_tuple=True)
        with self._use_autocast():
            features = self.eye(
                (batch.images[window_indices].unflatten(2, (IMAGE_SIZE, IMAGE_SIZE)) + 1) / 2
            ).float()
        zeros = features.new_zeros(len(batch.images), *features.shape[1:])
        return batch._replace(images=zeros.index_put(window_indices, features))

    def encode_batch(self, batch: Batch) -> EncoderOutput:
        with self._use_autocast():
            hidden = self.encoder(batch.token_ids, batch.attention_mask).flatten(0, 1)
            first, last = (batch.window_indices[:, None] * batch.token_ids.shape[1] + batch.spans).unbind(1)
            word_hidden = (hidden.index_select(0, first) + hidden.index_select(0, last)) / 2 + self.shape(
                batch.shapes
            )
            if self.fusion is not None and batch.images.shape[1]:
                word_hidden = word_hidden + self.fusion(
                    word_hidden, self.encode_images(batch).images, batch.window_indices
                )
            return EncoderOutput(word_hidden, hidden.index_select(0, last + 1), batch.options)

    def _compute_summary(self, encoded: EncoderOutput) -> Tensor:
        with self._use_autocast():
            return self.summary(torch.cat([encoded.hidden, encoded.next_hidden], -1)).float()

    def compute_error_logits(self, encoded: EncoderOutput) -> Tensor:  # [slots]
        return self.detection(self._compute_summary(encoded))[:, 0]

    def compute_edit_log_probs(self, encoded: EncoderOutput) -> Tensor:  # [slots, actions]
        """Return log p(edit | error). KEEP and actions that do not apply to the word are masked."""
        summary = self._compute_summary(encoded)
        fixed, families = self.fixed(summary).split([len(FIXED_ACTIONS), 2], -1)
        substitute_summary, insert_summary = summary.chunk(2, -1)
        with self._use_autocast():
            query = self.substitute.query(encoded.hidden)
            substitutes = self.substitute(query, substitute_summary, self.encoder)
            inserts = self.insert(
                self.insert.query(encoded.hidden + encoded.next_hidden), insert_summary, self.encoder
            )
            option_embeddings = self.encoder.embed_tokens(encoded.options.clamp(min=0))
            option_scores = (option_embeddings @ query[..., None])[..., 0] * (encoded.options > 0)
        allowed = (encoded.options != NOT_ALLOWED) & (
            torch.arange(len(FIXED_ACTIONS), device=fixed.device) != KEEP
        )
        logits = [
            (fixed + option_scores * self.option_weight).masked_fill(~allowed, _MASKED_LOGIT),
            (substitutes + families[:, :1]).masked_fill(~allowed[:, DELETE, None], _MASKED_LOGIT),
            inserts + families[:, 1:],
        ]
        return torch.cat(logits, -1).log_softmax(-1)

    def forward(self, batch: Batch) -> PolicyOutput:
        encoded = self.encode_batch(batch)
        summary = self._compute_summary(encoded)
        error = self.detection(summary)
        edits = self.compute_edit_log_probs(encoded)[:, KEEP + 1 :] + nn.functional.logsigmoid(error)
        log_probs = torch.cat([nn.functional.logsigmoid(-error), edits], -1)
        if self.aligner and batch.images.shape[1]:
            log_probs = self._add_visual_actions(log_probs, self.encode_images(batch))
        return PolicyOutput(log_probs, self.value(summary.detach())[:, 0])

    def _add_visual_actions(self, log_probs: Tensor, batch: Batch) -> Tensor:
        assert self.aligner
        assert self.visual_edits
        padded = nn.functional.pad(log_probs, (0, len(self.aligner.visual_word_ids)), value=_MASKED_LOGIT)
        aligner_input = self.visual_edits.build_input(Batch(*(field.numpy(force=True) for field in batch)))
        if aligner_input is None:
            return padded
        words, window_indices, places = (
            torch.as_tensor(field, device=padded.device) for field in aligner_input[1:]
        )
        mismatch, replacements = self.aligner(batch.images, words, window_indices, places)
        log_correct, log_incorrect = (nn.functional.logsigmoid(sign * mismatch)[:, None] for sign in (-1, 1))
        return padded.index_put(
            (places,), torch.cat([log_probs[places] + log_correct, replacements + log_incorrect], 1)
        )

    def predict_edits(
        self, batch: Batch, min_error_probability: Tensor | float = 0.0
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the fields of `altrans.text.decoding.Prediction`, without visual edits.

        No edit is more probable than its error, so slots below `min_error_probability` skip the edit head.
        """
        encoded = self.encode_batch(batch)
        error = self.compute_error_logits(encoded).sigmoid()
        is_candidate = error >= min_error_probability
        [slots] = is_candidate.nonzero(as_tuple=True)
        log_probs, actions = self.compute_edit_log_probs(encoded.select_slots(slots))[:, FLAG + 1 :].topk(
            _CANDIDATE_COUNT
        )
        window_indices = is_candidate.cumsum(0) * is_candidate  # Other slots index row 0, which is zeros.
        actions, probabilities = (
            nn.functional.pad(best, (0, 0, 1, 0))[window_indices]
            for best in (actions + FLAG + 1, log_probs.exp())
        )
        return error, actions, probabilities * error[:, None]
