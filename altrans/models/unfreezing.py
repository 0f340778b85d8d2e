"""Unfreezing the last layers of a pretrained network."""

from collections.abc import Iterator

from torch import nn

from altrans.errors import AltransError


def unfreeze_last_layers(network: nn.Module, count: int, name: str) -> None:
    layers = list(iter_layers(network))
    if count > len(layers):
        raise AltransError(f"cannot unfreeze {count} layers: '{name}' has {len(layers)}")
    for layer in layers[len(layers) - count :]:
        layer.requires_grad_(True)


def iter_layers(module: nn.Module) -> Iterator[nn.Module]:
    """Yield the parameterized members of the outermost containers: transformer blocks, or VGG's convolutions."""
    if isinstance(module, nn.ModuleList | nn.Sequential):
        yield from (layer for layer in module if list(layer.parameters()))
    else:
        for child in module.children():
            yield from iter_layers(child)
