import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from media.pictures_for_tests import save_tiny_dinov2, write_image

from altrans.errors import AltransError
from altrans.media.pictures import read_picture, to_pixels
from altrans.models.hub import PINNED_REVISIONS
from altrans.models.picture_config import PictureConfig
from altrans.models.picture_encoders import ImageEncoder, load_picture_encoder
from altrans.models.picture_features import PictureFeatures


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("ALTRANS_CACHE", str(tmp_path / "cache"))
    return PictureConfig(encoder=str(save_tiny_dinov2(tmp_path / "encoder")))


@pytest.fixture
def images(tmp_path):
    return [write_image(tmp_path / f"{color}.png", color) for color in ("red", "green", "blue")]


def test_features_match_the_encoder_in_request_order(config, tmp_path):
    paths = [write_image(tmp_path / f"{seed}.png", "grey", seed) for seed in [*range(20), 3, 0]]
    pixels = torch.from_numpy(np.stack([to_pixels(read_picture(path)) for path in paths]))
    features = PictureFeatures(config)(paths)
    assert features.dtype == np.float32
    np.testing.assert_allclose(features, load_picture_encoder(config)(pixels), atol=0.05)  # bf16's rounding


def test_no_paths_give_an_empty_batch(config):
    assert PictureFeatures(config)([]).shape == (0, 5, 32)


@pytest.mark.slow
def test_another_process_reads_the_cache_without_torch(config, images):
    expected = PictureFeatures(config)(images)
    script = """
import sys
from altrans.models.picture_features import PictureConfig, PictureFeatures
features = PictureFeatures(PictureConfig(encoder=sys.argv[1]))
print(features.shape, features(sys.argv[2:]).max(), "torch" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script, config.encoder, *images], text=True)
    assert output == f"(5, 32) {expected.max()!s} False\n"


def test_cache_is_keyed_by_content_not_path(config, images, tmp_path, monkeypatch):
    features = PictureFeatures(config)
    red, green, blue = features(images)
    monkeypatch.delattr(ImageEncoder, "forward")
    renamed = shutil.copy(images[1], tmp_path / "renamed.png")
    images[2].replace(images[0])
    np.testing.assert_array_equal(features([renamed, images[0]]), [green, blue])
    assert not np.allclose(red, blue)


def test_other_weights_or_another_grid_do_not_share_entries(config, images, tmp_path):
    before = PictureFeatures(config)(images)
    assert PictureFeatures(PictureConfig(encoder=config.encoder, grid=1))(images).shape == (3, 2, 32)
    save_tiny_dinov2(tmp_path / "encoder", seed=1)
    assert not np.allclose(PictureFeatures(config)(images), before, atol=0.1)


def test_memory_cache_evicts_the_oldest_image(config, images, tmp_path, monkeypatch):
    monkeypatch.setattr("altrans.models.picture_features._MEMORY_CACHE_BYTES", 2.5 * 5 * 32 * 4)
    features = PictureFeatures(config)
    expected = features(images)
    shutil.rmtree(tmp_path / "cache")
    monkeypatch.delattr(ImageEncoder, "forward")
    np.testing.assert_array_equal(features(images[1:]), expected[1:])
    with pytest.raises(NotImplementedError):
        features(images[:1])


def test_corrupt_entry_is_recomputed(config, images, tmp_path):
    expected = PictureFeatures(config)(images)
    for entry in (tmp_path / "cache").rglob("*.npy"):
        entry.write_bytes(entry.read_bytes()[:140])
    features = PictureFeatures(config)
    assert features.shape == (5, 32)
    np.testing.assert_array_equal(features(images), expected)


def test_missing_or_corrupt_image_is_named_in_the_error(config, tmp_path):
    (tmp_path / "essay.jpg").write_text("An essay.")
    with pytest.raises(AltransError, match=r"absent\.jpg does not exist"):
        PictureFeatures(config)([tmp_path / "absent.jpg"])
    with pytest.raises(AltransError, match=r"essay\.jpg is corrupt"):
        PictureFeatures(config)([tmp_path / "essay.jpg"])


def test_each_hub_revision_has_its_own_entries(images, cached_hub_model, monkeypatch, tmp_path):
    monkeypatch.setenv("ALTRANS_CACHE", str(tmp_path / "cache"))
    old_commit, new_commit = "a" * 40, "b" * 40
    for seed, commit in enumerate([old_commit, new_commit]):
        save_tiny_dinov2(cached_hub_model("example/dinov2", commit), seed)
    config = PictureConfig(encoder="example/dinov2")
    monkeypatch.setitem(PINNED_REVISIONS, config.encoder, old_commit)
    old_features = PictureFeatures(config)(images)
    monkeypatch.setitem(PINNED_REVISIONS, config.encoder, new_commit)
    assert not np.allclose(PictureFeatures(config)(images), old_features, atol=0.1)
    explicit_config = PictureConfig(encoder=config.encoder, revision=old_commit)
    np.testing.assert_array_equal(PictureFeatures(explicit_config)(images), old_features)
