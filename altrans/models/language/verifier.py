"""The learned edit verifier: a classifier of whether an annotator would make an edit, given its context."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import torch
import transformers
from torch import Tensor, nn

from altrans.data.licenses import License
from altrans.errors import AltransError
from altrans.models.device import scale_batch_size, select_device, select_dtype
from altrans.models.language.adapters import AdapterEncoder
from altrans.models.language.edit_context import DraftEdit, EditContext, build_edit_context, pad_token_ids
from altrans.models.pretrained import load_frozen_model, load_tokenizer
from altrans.models.tensor_files import read_tensor_file, write_tensor_file
from altrans.settings import Settings
from altrans.text.features import bucket_by_length

_WORDS_BEFORE, _WORDS_AFTER = 10, 7
_HIDDEN_SIZE = 128
_BATCH_TOKENS = 512
_METADATA_KEY = "verifier"


class VerifierManifest(Settings):
    format: Literal[1] = 1
    encoder: str
    revision: str | None
    adapter_size: int
    license: License


class Verifier(nn.Module):
    def __init__(self, manifest: VerifierManifest) -> None:
        super().__init__()
        self.manifest = manifest
        self._device = device = select_device()
        self._tokenizer = load_tokenizer(manifest.encoder, manifest.revision)
        base = load_frozen_model(
            transformers.AutoModel, manifest.encoder, select_dtype(device), manifest.revision, device
        )
        self.encoder = AdapterEncoder(base, manifest.adapter_size)
        self.head = nn.Sequential(
            nn.Linear(4 * self.encoder.width, _HIDDEN_SIZE), nn.GELU(), nn.Linear(_HIDDEN_SIZE, 1)
        )
        self.to(device)

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def build_contexts(self, edits: Sequence[DraftEdit]) -> list[EditContext]:
        return [build_edit_context(self._tokenizer, edit, _WORDS_BEFORE, _WORDS_AFTER) for edit in edits]

    def group_contexts(
        self, contexts: Sequence[EditContext], max_tokens: int = _BATCH_TOKENS
    ) -> list[list[int]]:
        """Batches of indices. The default `max_tokens` is the training batch size, on every device."""
        return list(bucket_by_length([sum(map(len, context)) for context in contexts], max_tokens))

    def forward(self, contexts: Sequence[EditContext]) -> Tensor:  # [edits]
        """The log-odds that each edit is correct, under a uniform prior."""
        sides = [(c.before, middle, c.after) for c in contexts for middle in (c.old, c.new)]
        # Alternative edits of the same words share the row of the old text.
        rows = {side: row for row, side in enumerate(dict.fromkeys(sides))}
        cls_id, sep_id = self._tokenizer.cls_token_id, self._tokenizer.sep_token_id
        sequences = [(cls_id, *before, *middle, *after, sep_id) for before, middle, after in rows]
        token_ids = torch.from_numpy(pad_token_ids(sequences, -1)).to(self._device, non_blocking=True)
        with torch.autocast(self._device, torch.bfloat16, enabled=self.encoder.base.dtype == torch.bfloat16):
            hidden = self.encoder(token_ids.clamp(min=0), token_ids >= 0).float()
        # The edit's first and last token or, if it has none, the tokens on either side of the gap.
        boundaries = [(rows[side], len(side[0]) + 1, len(side[0]) + len(side[1])) for side in sides]
        indices = torch.tensor(boundaries).to(self._device, non_blocking=True)
        return self.head(hidden[indices[:, :1], indices[:, 1:]].view(len(contexts), -1))[:, 0]

    @torch.no_grad()
    def compute_log_odds(self, edits: Sequence[DraftEdit]) -> list[float]:
        contexts = self.build_contexts(edits)
        groups = self.group_contexts(contexts, scale_batch_size(_BATCH_TOKENS, self._device))
        log_odds = torch.empty(len(edits))
        if groups:
            outputs = torch.cat([self([contexts[index] for index in group]) for group in groups])
            log_odds[[index for group in groups for index in group]] = outputs.cpu()
        return log_odds.tolist()

    def save_to_file(self, path: Path) -> None:
        arrays = {name: weight.numpy(force=True) for name, weight in self.trainable().items()}
        write_tensor_file(path, _METADATA_KEY, self.manifest, arrays)

    @classmethod
    def from_file(cls, path: Path | str) -> "Verifier":
        manifest, arrays = read_tensor_file(path, _METADATA_KEY, VerifierManifest)
        verifier = cls(manifest)
        for name, weight in verifier.trainable().items():
            if name not in arrays or arrays[name].shape != weight.shape:
                raise AltransError(f"{path}: tensor {name} is missing, or does not fit '{manifest.encoder}'")
            weight.data.copy_(torch.from_numpy(arrays[name]))
        return verifier
