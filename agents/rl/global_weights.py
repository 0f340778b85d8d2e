"""The global network's weights and optimizer."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from altrans.agents.network import VISION_WEIGHT_PREFIXES, PolicyNetwork
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.frozen_layers import group_encoder_layers
from altrans.agents.rl.objective import Gradient

_UPDATES_PER_ROUND = 4
_BETA_1, _BETA_2 = 0.9, 0.999
_FROZEN_PREFIXES = ("encoder.lora.",)


def select_rl_parameters(
    network: PolicyNetwork, has_images: bool, trained_layers: int | None = None
) -> dict[str, nn.Parameter]:
    """The parameters that RL trains. The policy's other weights are frozen, and sent to each node only once."""
    frozen_prefixes = _FROZEN_PREFIXES if has_images else _FROZEN_PREFIXES + VISION_WEIGHT_PREFIXES
    lower_layers = group_encoder_layers(network)[:-trained_layers] if trained_layers else []
    frozen = {parameter for _, adapters in lower_layers for parameter in adapters.parameters()}
    return {
        name: parameter
        for name, parameter in network.trainable().items()
        if not name.startswith(frozen_prefixes) and parameter not in frozen
    }


def get_batches_per_update(worker_count: int) -> int:
    """Sized so that about four updates pass during one rollout, whatever `worker_count` is."""
    return max(math.ceil(worker_count / _UPDATES_PER_ROUND), 1)


def flatten_parameters(parameters: Sequence[nn.Parameter]) -> Tensor:
    """Make `parameters` views of one new tensor, and return it. Writing to it sets them all."""
    flat = torch.cat([parameter.detach().flatten() for parameter in parameters])
    for parameter, view in zip(parameters, _split_views(flat, parameters), strict=True):
        parameter.data = view
    return flat


def _split_views(flat: Tensor, parameters: Sequence[nn.Parameter]) -> list[Tensor]:
    chunks = flat.split([parameter.numel() for parameter in parameters])
    return [chunk.view_as(parameter) for chunk, parameter in zip(chunks, parameters, strict=True)]


def sum_gradients(gradients: Iterable[Gradient], buffer: Tensor) -> Gradient:
    """Sum into `buffer`, holding one gradient in memory at a time."""
    totals = [0.0] * (len(Gradient._fields) - 1)
    buffer.zero_()
    for flat, *statistics in gradients:
        buffer += torch.from_dlpack(flat).to(buffer.device)
        totals = [total + value for total, value in zip(totals, statistics, strict=True)]
    return Gradient._make([buffer, *totals])


class GlobalWeights:
    def __init__(self, weights: Sequence[nn.Parameter], config: RLConfig) -> None:
        """Frozen `weights` keep their index in the optimizer's state, but are not part of `flat`."""
        trainable = [weight for weight in weights if weight.requires_grad]
        self.flat, self._config = flatten_parameters(trainable), config
        self._gradient = torch.zeros_like(self.flat)
        for weight, view in zip(trainable, _split_views(self._gradient, trainable), strict=True):
            weight.grad = view
        self.optimizer = torch.optim.Adam(weights, fused=True)

    def update(self, gradients: Iterable[Gradient], learning_rate: float) -> dict[str, float]:
        """Take one Adam step on the mean gradient per episode. Returns its metrics, or {} if it is not finite."""
        total = sum_gradients(gradients, self._gradient)
        norm = total.flat.dot(total.flat).sqrt().item() / total.episodes if total.episodes else math.nan
        if not math.isfinite(norm):
            return {}
        clip = self._config.gradient_clip
        self._gradient *= clip / max(norm, clip) / total.episodes
        # Momentum adds to staleness, so it decays by batch: it spans about ten, however many an update holds.
        batch_count = max(round(total.episodes / self._config.episodes_per_update), 1)
        self.optimizer.param_groups[0].update(lr=learning_rate, betas=(_BETA_1**batch_count, _BETA_2))
        self.optimizer.step()
        per_slot = {name: getattr(total, name) / total.slots for name in ("kl", "entropy", "value_loss")}
        return {"gradient_norm": norm, **per_slot}
