"""Running the frozen lower encoder layers once for both the policy and its KL reference."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from torch import nn

from altrans.agents.network import PolicyNetwork
from altrans.models.unfreezing import iter_layers


def group_encoder_layers(network: PolicyNetwork) -> list[tuple[nn.Module, nn.Module]]:
    """Return each transformer layer with its adapters, from the input on."""
    layers, adapters = list(iter_layers(network.encoder.base)), network.encoder.adapters
    count = len(adapters) // len(layers)
    return [(layer, adapters[index * count : (index + 1) * count]) for index, layer in enumerate(layers)]


def find_shared_layers(network: PolicyNetwork, reference_names: Collection[str]) -> list[nn.Module]:
    """Return the leading layers in which nothing trains and the reference has no weights of its own."""
    differing = {p for name, p in network.named_parameters() if p.requires_grad or name in reference_names}
    groups = takewhile(
        lambda group: differing.isdisjoint(nn.ModuleList(group).parameters()), group_encoder_layers(network)
    )
    return [layer for layer, _ in groups]


@contextmanager
def reuse_first_outputs(layers: Sequence[nn.Module]) -> Iterator[None]:
    """Within the block, each layer runs once and then repeats its output, so all calls must be on one batch."""

    def memoize_forward(forward: Callable[..., Any]) -> Callable[..., Any]:
        outputs: list[Any] = []

        def run_once(*args: Any, **kwargs: Any) -> Any:
            if not outputs:
                outputs.append(forward(*args, **kwargs))
            return outputs[0]

        return run_once

    for layer in layers:
        vars(layer)["forward"] = memoize_forward(layer.forward)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]
