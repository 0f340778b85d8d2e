import json

import numpy as np
import onnxruntime
import pytest
import torch
from media.pictures_for_tests import save_tiny_dinov2
from pydantic import ValidationError
from safetensors.torch import load_file, save_file
from torch.nn import functional

from altrans.errors import AltransError
from altrans.models.picture_config import PictureConfig
from altrans.models.picture_encoders import load_picture_encoder

PIXELS = torch.rand(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))
IMAGENET_PIXELS = (PIXELS - torch.tensor([[[0.485]], [[0.456]], [[0.406]]])) / torch.tensor(
    [[[0.229]], [[0.224]], [[0.225]]]
)


@pytest.fixture(scope="module")
def dinov2(tmp_path_factory):
    return save_tiny_dinov2(tmp_path_factory.mktemp("dinov2"))


def assert_is_normalized(row, features):
    torch.testing.assert_close(row, functional.layer_norm(features, features.shape[-1:]), atol=1e-4, rtol=0)


def test_rows_are_the_class_token_then_the_grid_in_row_major_order(dinov2):
    encoder = load_picture_encoder(PictureConfig(encoder=str(dinov2)))
    tokens = encoder.network((PIXELS - 0.5) / 0.25).last_hidden_state
    patches = tokens[:, 1:].view(1, 4, 4, 32)
    rows = encoder(PIXELS)
    assert rows.shape == (1, encoder.region_count, encoder.width) == (1, 5, 32)
    assert_is_normalized(rows[:, 0], tokens[:, 0])
    assert_is_normalized(rows[:, 2], patches[:, :2, 2:].mean((1, 2)))


def test_encoder_stays_frozen_inside_a_training_network(dinov2):
    policy = torch.nn.Sequential(load_picture_encoder(PictureConfig(encoder=str(dinov2)))).train()
    assert not any(module.training for module in policy[0].modules())
    assert not any(weight.requires_grad for weight in policy.parameters())


@pytest.mark.slow
def test_onnx_runtime_gives_the_same_features_at_any_batch_size(dinov2):
    encoder = load_picture_encoder(PictureConfig(encoder=str(dinov2), grid=3))
    pixels = torch.rand(3, 3, 224, 224)
    program = torch.onnx.export(encoder, (pixels[:2],), dynamo=True, dynamic_shapes=({0: "batch"},))
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    [rows] = session.run(None, {"pixels": pixels.numpy()})
    np.testing.assert_allclose(rows, encoder(pixels), atol=1e-4)


@pytest.mark.parametrize("source", ["directory", "name"])
@pytest.mark.slow
def test_vgg19_runs_with_torchvisions_weights(source, tmp_path, monkeypatch):
    from torchvision.models import vgg

    network = vgg.make_layers(vgg.cfgs["E"])
    state = {f"features.{key}": value for key, value in network.state_dict().items()}
    state["classifier.6.bias"] = torch.zeros(1000)
    weights = tmp_path / "hub/checkpoints/vgg19-dcbb9e9d.pth"
    weights.parent.mkdir(parents=True)
    torch.save(state, weights)
    # By name, torchvision must find the file in its cache.
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", lambda url, *_, **__: pytest.fail(url))
    config = PictureConfig(
        encoder="torchvision:vgg19", weights=weights.parent if source == "directory" else None
    )
    encoder = load_picture_encoder(config)
    assert encoder.width == 512
    torch.testing.assert_close(encoder.network.state_dict(), network.state_dict())


@pytest.mark.slow
def test_timm_matches_its_own_pooling(tmp_path):
    import timm

    network = timm.create_model("resnet10t").eval()
    save_file(network.state_dict(), tmp_path / "resnet.safetensors")
    encoder = load_picture_encoder(
        PictureConfig(encoder="timm:resnet10t", weights=tmp_path / "resnet.safetensors")
    )
    side = network.pretrained_cfg["input_size"][-1]
    with torch.no_grad():
        features = network.forward_features(functional.interpolate(IMAGENET_PIXELS, side, mode="bicubic"))
    assert_is_normalized(encoder(PIXELS)[:, 0], network.forward_head(features, pre_logits=True))


@pytest.mark.slow
def test_open_clip_returns_the_class_token_before_projection(tmp_path):
    import open_clip

    model = open_clip.create_model("ViT-S-32-alt").eval()
    save_file(model.state_dict(), tmp_path / "clip.safetensors")
    encoder = load_picture_encoder(
        PictureConfig(encoder=f"open_clip:ViT-S-32-alt/{tmp_path}/clip.safetensors")
    )
    mean, std = torch.tensor([open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD])[..., None, None]
    model.visual.proj = None
    assert_is_normalized(encoder(PIXELS)[:, 0], model.encode_image((PIXELS - mean) / std))


@pytest.mark.slow
def test_open_clip_loads_a_hub_model_by_name_or_from_its_directory(cached_hub_model):
    import open_clip

    sizes = {
        "embed_dim": 8,
        "vision_cfg": {"image_size": 64, "layers": 1, "width": 64, "patch_size": 32},
        "text_cfg": {"vocab_size": 9, "width": 8, "heads": 1, "layers": 1},
    }
    model = open_clip.CLIP(**sizes)
    snapshot = cached_hub_model("example/clip")
    (snapshot / "open_clip_config.json").write_text(json.dumps({"model_cfg": sizes}))
    by_name = PictureConfig(encoder="open_clip:hf-hub:example/clip")
    by_directory = PictureConfig(encoder=by_name.encoder, weights=snapshot)
    for config in (by_name, by_directory):
        with pytest.raises(AltransError, match="cannot load"):
            load_picture_encoder(config)
    save_file(model.state_dict(), snapshot / "open_clip_model.safetensors")
    for config in (by_name, by_directory):
        torch.testing.assert_close(
            load_picture_encoder(config).network.state_dict(), model.visual.state_dict()
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoder", "weights", "message"),
    [
        ("detr:facebook/detr-resnet-50", ".", "config"),
        ("torchvision:vgg19", "absent.pth", "absent.pth does not exist"),
        ("torchvision:vgg19", "other.safetensors", "Missing key"),
        ("timm:resnet10t", "other.safetensors", "Missing key"),
        ("timm:resnet10t.untrained", None, "Invalid pretrained tag"),
        ("open_clip:ViT-S-32-alt", None, "name its weights"),
        ("open_clip:ViT-S-32-alt/openai", None, "not a known tag"),
        ("open_clip:ViT-B32/openai", None, "did you mean 'ViT-B-32'"),
    ],
)
def test_missing_weights_are_an_error(encoder, weights, message, tmp_path):
    save_file({"other": torch.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(AltransError, match=rf"\Acannot load the model .*{message}.*\Z"):
        load_picture_encoder(PictureConfig(encoder=encoder, weights=weights and tmp_path / weights))


def test_transformers_checkpoint_with_a_missing_tensor_is_rejected(tmp_path):
    weights = save_tiny_dinov2(tmp_path) / "model.safetensors"
    save_file({key: value for key, value in load_file(weights).items() if "cls_token" not in key}, weights)
    with pytest.raises(AltransError, match=r"lack 1 tensors, such as embeddings\.cls_token"):
        load_picture_encoder(PictureConfig(weights=tmp_path))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": "openclip:RN50/openai"}, "did you mean 'open_clip'"),
        ({"encoder": "torchvision:resnet50"}, "try 'timm:resnet50'"),
        ({"encoder": "timm:"}, "names no model"),
        ({"grid": 0}, "greater than or equal to 1"),
    ],
)
def test_invalid_config_is_rejected(settings, message):
    with pytest.raises(ValidationError, match=message):
        PictureConfig(**settings)
