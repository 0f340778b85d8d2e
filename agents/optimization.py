"""The AdamW step that the supervised, aligner and verifier trainers share."""

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT


def create_adamw(parameters: ParamsT, weight_decay: float = 0.01) -> torch.optim.AdamW:
    return torch.optim.AdamW(parameters, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True)


def apply_gradient_step(
    optimizer: torch.optim.AdamW, loss: Tensor, learning_rate: float, max_norm: float = 1.0
) -> Tensor:
    """Backpropagate `loss`, clip and step. Returns the gradient norm; if it is not finite, no weight changes."""
    optimizer.zero_grad()
    loss.backward()
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    norm = torch.nn.utils.clip_grad_norm_(parameters, max_norm)
    # A fused optimizer skips the step on the device if `found_inf` is set, which avoids a host synchronization.
    vars(optimizer)["found_inf"] = (~norm.isfinite()).float()
    for group in optimizer.param_groups:
        group["lr"] = learning_rate
    optimizer.step()
    return norm
