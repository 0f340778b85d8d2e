"""Files of format 1, written by release 0.1.0. They name their encoders by relative path."""

from pathlib import Path

import pytest
import torch
from media.pictures_for_tests import save_tiny_dinov2, write_image
from safetensors.torch import load_file

from altrans.models.aligner.serialization import load_aligner
from altrans.models.language.verifier import Verifier
from altrans.models.word_probe import WordProbe

FIXTURES = Path(__file__).parents[1] / "fixtures" / "released" / "models"


def test_aligner_gives_the_support_that_it_gave_in_that_release():
    aligner, image_config = load_aligner(FIXTURES / "aligner.safetensors")
    assert image_config.encoder == "image_encoder"
    assert aligner.spec.license == "commercial"
    images = torch.linspace(-2, 2, 160).view(1, 5, 32).sin()
    words = torch.tensor(aligner.spec.lexicon.encode_words(["a", "red", "dog", "runs"]))
    support = aligner.compute_support(images, words, torch.zeros_like(words))
    assert support.tolist() == pytest.approx([0.4607, 6.1073, 2.8091, -0.3452], abs=1e-3)


def test_verifier_loads_every_stored_tensor(encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("encoder").symlink_to(encoder)
    verifier = Verifier.from_file(FIXTURES / "verifier.safetensors")
    assert verifier.manifest.license == "non-commercial"
    loaded = {name: weight.half().cpu() for name, weight in verifier.trainable().items()}
    torch.testing.assert_close(loaded, load_file(FIXTURES / "verifier.safetensors"), atol=0, rtol=0)


def test_word_probe_gives_the_log_odds_that_it_gave_in_that_release(module_directory, monkeypatch):
    monkeypatch.chdir(module_directory)
    save_tiny_dinov2(Path("image_encoder"))
    probe = WordProbe.load(FIXTURES / "word_probe.safetensors")
    assert probe.terms == "commercial"
    [row] = probe.compute_log_odds([write_image(Path("red.png"), "red", seed=99)])
    log_odds = dict(zip(probe.words, row, strict=True))
    assert log_odds["dog"] == pytest.approx(5.11, abs=0.2)
    assert log_odds["cat"] == pytest.approx(-3.97, abs=0.2)
