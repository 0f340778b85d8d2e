"""A frozen BERT-family encoder with trainable adapter layers (the paper's figure 2) and optional LoRA updates."""

import re
from typing import Any

import torch
from torch import Tensor, nn

from altrans.errors import AltransError
from altrans.models.unfreezing import unfreeze_last_layers

_BLOCK_OUTPUT = re.compile(r"(output\.dense|out_lin|lin2|attn\.Wo|mlp\.Wo)$")
_LORA_ALPHA = 16


class Adapter(nn.Module):
    """A residual bottleneck, initialized to the identity."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.down = nn.Linear(width, size)
        self.up = nn.Linear(size, width)
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + self.up(nn.functional.gelu(self.down(hidden)))


class LowRankUpdate(nn.Module):
    """LoRA (Hu et al. 2021) for one linear layer, as a forward hook. It is initialized to zero."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.down = nn.Linear(layer.in_features, rank, bias=False)
        self.up = nn.Linear(rank, layer.out_features, bias=False)
        nn.init.zeros_(self.up.weight)
        self._scale = _LORA_ALPHA / rank
        self._hook = layer.register_forward_hook(lambda _module, inputs, output: self(inputs[0], output))

    def forward(self, hidden: Tensor, output: Tensor) -> Tensor:
        reduced = self.down(hidden).flatten(0, -2)
        return output.flatten(0, -2).addmm(reduced, self.up.weight.T, alpha=self._scale).view_as(output)

    @torch.no_grad()
    def merge_into(self, layer: nn.Linear) -> None:
        layer.weight.copy_(layer.weight.float().addmm(self.up.weight, self.down.weight, alpha=self._scale))
        self._hook.remove()


class AdapterEncoder(nn.Module):
    """One adapter follows each attention block and each feed-forward block."""

    def __init__(self, base: Any, size: int, lora_rank: int = 0) -> None:
        super().__init__()
        base.pooler = None
        self.base = base
        self.width: int = base.config.hidden_size
        outputs = [module for name, module in base.named_modules() if _BLOCK_OUTPUT.search(name)]
        if not outputs:
            raise AltransError(f"'{base.name_or_path}' is not a BERT-family encoder")
        layers = [module for module in base.modules() if lora_rank and isinstance(module, nn.Linear)]
        self._unmerged = [(LowRankUpdate(layer, lora_rank), layer) for layer in layers]
        self.lora = nn.ModuleList(update for update, _ in self._unmerged)
        self.adapters = nn.ModuleList()
        for output in outputs:
            adapter = Adapter(self.width, size)
            output.register_forward_hook(lambda _module, _inputs, hidden, adapter=adapter: adapter(hidden))
            self.adapters.append(adapter)

    def unfreeze_layers(self, layer_count: int, frozen_dtype: torch.dtype) -> None:
        """Train the last `layer_count` layers in fp32, and cast the frozen weights to `frozen_dtype`."""
        unfreeze_last_layers(self.base, layer_count, self.base.name_or_path)
        for weight in self.base.parameters():
            weight.data = weight.data.to(torch.float32 if weight.requires_grad else frozen_dtype)

    def merge_lora(self) -> None:
        """Add the LoRA updates to the frozen layers' weights, which makes them free to run and stops their training.

        Their parameters stay among the policy's weights, but later changes to them have no effect.
        """
        for update, layer in self._unmerged:
            if not layer.weight.requires_grad:
                update.merge_into(layer)
        self._unmerged = [(update, layer) for update, layer in self._unmerged if layer.weight.requires_grad]

    def embed_tokens(self, token_ids: Tensor) -> Tensor:
        return self.base.get_input_embeddings()(token_ids)

    def forward(self, token_ids: Tensor, attention_mask: Tensor) -> Tensor:  # [windows, tokens, width]
        # A precomputed additive mask avoids a data-dependent branch in transformers, which ONNX cannot export.
        dtype = self.base.dtype
        is_masked = 1 - attention_mask[:, None, None, :].to(dtype)
        mask: Any = is_masked * torch.finfo(dtype).min
        if self.base.config.model_type == "modernbert":  # Most of its layers attend only within a window.
            positions = torch.arange(token_ids.shape[1], device=token_ids.device)
            is_distant = ((positions[:, None] - positions).abs() > self.base.config.local_attention // 2).to(
                dtype
            )
            local_mask = torch.maximum(is_masked, is_distant) * torch.finfo(dtype).min
            mask = {"full_attention": mask, "sliding_attention": local_mask}
        return self.base(input_ids=token_ids, attention_mask=mask).last_hidden_state
