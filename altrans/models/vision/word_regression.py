"""Multi-label logistic regression from image features to words, as log-odds against each word's prior."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_MAX_COMPONENTS = 256
_PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)
_HELD_OUT_STRIDE = 5
_MAX_ITERATIONS = 60


def fit_log_odds(features: np.ndarray, occurrences: np.ndarray) -> dict[str, np.ndarray]:
    """Fit features [images, width] to booleans [images, words].

    The log-odds are `(features - centre) @ components @ weight + bias`.
    """
    inputs, labels = torch.from_numpy(features), torch.from_numpy(occurrences).float()
    center = inputs.mean(0)
    components = _compute_principal_components(inputs - center)
    inputs = (inputs - center) @ components
    # Smoothing by half a count keeps the odds finite for a word that all images have, or none.
    targets = (labels * len(labels) + 0.5) / (len(labels) + 1)
    weight, bias = _fit_regression(inputs, targets, _select_penalty(inputs, targets))
    bias = bias - targets.mean(0).logit()
    tensors = {"centre": center, "components": components, "weight": weight, "bias": bias}
    return {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}


def _compute_principal_components(centered: Tensor) -> Tensor:
    """[width, components], scaled so that the RMS norm of a projected image is 1 for any encoder."""
    _, singular_values, directions = torch.linalg.svd(centered, full_matrices=False)
    rms_norm = singular_values[:_MAX_COMPONENTS].norm() / math.sqrt(len(centered))
    return directions[:_MAX_COMPONENTS].T / rms_norm.clamp(min=1e-3)


def _select_penalty(inputs: Tensor, targets: Tensor) -> float:
    """Decrease the L2 penalty until the loss on a held-out slice of the images stops improving."""
    held_out = torch.arange(len(inputs)) % _HELD_OUT_STRIDE == 0
    best_penalty, lowest_loss = _PENALTIES[0], math.inf
    for penalty in _PENALTIES:
        weight, bias = _fit_regression(inputs[~held_out], targets[~held_out], penalty)
        loss = functional.binary_cross_entropy_with_logits(
            inputs[held_out] @ weight + bias, targets[held_out]
        )
        if loss >= lowest_loss:
            break
        best_penalty, lowest_loss = penalty, loss.item()
    return best_penalty


@torch.enable_grad()
def _fit_regression(inputs: Tensor, targets: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    weight = torch.zeros(inputs.shape[1], targets.shape[1], requires_grad=True)
    bias = targets.mean(0).logit().requires_grad_()
    optimizer = torch.optim.LBFGS(
        [weight, bias], max_iter=_MAX_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        loss = functional.binary_cross_entropy_with_logits(inputs @ weight + bias, targets, reduction="sum")
        loss = loss + penalty / 2 * weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return weight.detach(), bias.detach()
