from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from tiny_models import create_policy

from altrans.agents.export.onnx_graphs import build_image_encoder_graph
from altrans.errors import AltransError
from altrans.models.manifest import VisionConfig
from altrans.models.picture_config import PictureConfig
from altrans.models.picture_encoders import load_picture_encoder
from altrans.models.picture_features import PictureFeatures
from altrans.models.vision.layout import BOX_COLUMNS, CONFIDENCE_COLUMN, build_attention_grid
from altrans.models.vision.regions import build_region_features


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    torch.manual_seed(0)
    backbone = ResNetConfig(embedding_size=4, hidden_sizes=[8, 8], depths=[1, 1], out_features=["stage2"])
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 16}
    config = DetrConfig(
        backbone_config=backbone,
        d_model=16,
        num_queries=6,
        num_labels=3,
        init_std=0.5,
        **{f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()},
    )
    directory = tmp_path_factory.mktemp("detr")
    DetrForObjectDetection(config).save_pretrained(directory)
    return f"detr:{directory}"


def test_detections_are_sorted_by_confidence_and_counted():
    classes = torch.tensor([[[0.1, 0.1, 0.8], [0.92, 0.04, 0.04], [0.1, 0.6, 0.3], [0.96, 0.02, 0.02]]])
    detections = SimpleNamespace(
        logits=classes.log(),
        pred_boxes=torch.arange(4.0).view(1, 4, 1).expand(1, 4, 4),
        last_hidden_state=torch.tensor([1.0, -1.0]).expand(1, 4, 2),
        encoder_last_hidden_state=torch.tensor([[[-3.0, 3.0]]]),
    )
    expected = [
        [-1, 1, 2, 0, 0.5, 0.5, 1, 1, 1],
        [0.96, -0.96, 0.96, 0.02, 3, 3, 3, 3, 0.96],
        [0.92, -0.92, 0.92, 0.04, 1, 1, 1, 1, 0.92],
        [0.6, -0.6, 0.1, 0.6, 2, 2, 2, 2, 0.6],
    ]
    np.testing.assert_allclose(build_region_features(detections, 3)[0], expected, atol=1e-4)


@pytest.mark.slow
def test_onnx_export_matches_torch(detr):
    config, pixels = PictureConfig(encoder=detr, grid=2), torch.rand(1, 3, 224, 224)
    session = onnxruntime.InferenceSession(
        build_image_encoder_graph(load_picture_encoder(config)).SerializeToString()
    )
    [rows] = session.run(None, {"pixels": pixels.numpy()})
    assert rows.shape == (1, 5, 16 + 3 + 4 + 1)
    np.testing.assert_allclose(rows, load_picture_encoder(config)(pixels), atol=1e-3)


def test_grid_larger_than_the_query_count_is_rejected(detr):
    with pytest.raises(AltransError, match="6 regions, fewer than the 16"):
        load_picture_encoder(PictureConfig(encoder=detr))


@pytest.mark.slow
def test_pretrained_detector_counts_two_copies_of_an_object(public_data, tmp_path, monkeypatch):
    from PIL import Image

    monkeypatch.setenv("ALTRANS_CACHE", str(tmp_path))
    zebra = Image.open(public_data / "coco/images/000000000034.jpg")
    pair = Image.fromarray(np.hstack([zebra, zebra]))
    pair.save(tmp_path / "pair.png")
    features = PictureFeatures(PictureConfig(encoder="detr:facebook/detr-resnet-50"))
    [rows] = features([tmp_path / "pair.png"])
    assert (
        rows[0, 256 + 24] == (rows[1:, CONFIDENCE_COLUMN] > 0.9).sum() == 2
    )  # COCO's class 24 is the zebra.
    left, right = sorted(rows[1:3, BOX_COLUMNS][:, 0])
    assert left < 0.5 < right


def test_attention_weights_map_to_boxes_or_cells():
    features = np.zeros((3, 7))
    features[1:, BOX_COLUMNS] = [[0.75, 0.25, 0.5, 0.5], [0.1, 0.9, 0, 0]]
    attention = build_attention_grid(np.array([0.8, 0.2]), features, PictureConfig(encoder="detr:any"))
    assert attention[:16, 16:].sum() == pytest.approx(0.8)
    assert attention[28, 3] == pytest.approx(0.2)
    assert attention.sum() == pytest.approx(1)
    assert build_attention_grid(np.arange(4), features, PictureConfig(grid=2)).tolist() == [[0, 1], [2, 3]]


def test_last_layer_is_in_the_decoder_and_not_the_box_head(detr, encoder):
    vision = VisionConfig(
        config=PictureConfig(encoder=detr, grid=2), region_count=5, width=24, unfrozen_layers=1
    )
    image_encoder = create_policy(encoder, vision=vision).network.image_encoder
    trainable = [name for name, weight in image_encoder.named_parameters() if weight.requires_grad]
    assert trainable
    assert all(".decoder.layers.0." in name for name in trainable)
