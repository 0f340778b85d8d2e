"""V from DETR's detections, which separate the objects that a grid would pool together."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_WHOLE_IMAGE_BOX = (0.5, 0.5, 1.0, 1.0, 1.0)
"""The box and confidence of row 0."""

_MIN_COUNTED_CONFIDENCE = 0.9


def build_region_features(detections: Any, region_count: int) -> Tensor:
    """[batch, 1 + region_count, width]: the whole image, then the most confident detections.

    A detection's row holds its features scaled by its confidence, its class probabilities, its box and its
    confidence. In place of the probabilities, row 0 holds the number of detections of each class.
    """
    classes = detections.logits.float().softmax(-1)[..., :-1]  # The last class is "no object".
    if region_count > classes.shape[1]:
        raise ValueError(
            f"it detects {classes.shape[1]} regions, fewer than the {region_count} that grid needs"
        )
    confidence = classes.amax(-1, keepdim=True)  # [batch, queries, 1]
    features = _normalize_rows(detections.last_hidden_state) * confidence
    regions = torch.cat([features, classes, detections.pred_boxes.float(), confidence], -1)
    order = confidence.topk(region_count, dim=1).indices
    summary = _normalize_rows(detections.encoder_last_hidden_state.mean(1))
    counts = (classes >= _MIN_COUNTED_CONFIDENCE).sum(1).float()
    first_row = torch.cat(
        [summary, counts, counts.new_tensor(_WHOLE_IMAGE_BOX).expand(counts.shape[0], -1)], -1
    )
    return torch.cat([first_row[:, None], regions.gather(1, order.expand(-1, -1, regions.shape[-1]))], 1)


def _normalize_rows(features: Tensor) -> Tensor:
    return functional.layer_norm(features.float(), features.shape[-1:])
