import numpy as np
import pytest
from media.pictures_for_tests import create_captioned_images, save_tiny_dinov2, write_image
from safetensors.numpy import save_file

from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.models.picture_config import PictureConfig
from altrans.models.vision.caption_words import get_content_lemma
from altrans.models.word_probe import WordProbe, main


@pytest.fixture(scope="module")
def config(module_directory):
    return PictureConfig(encoder=str(save_tiny_dinov2(module_directory / "encoder")))


@pytest.fixture(scope="module")
def probe(module_directory, config):
    return WordProbe.fit(
        [*create_captioned_images(module_directory), Record("No image here.")], config, "commercial"
    )


@pytest.mark.parametrize(
    "forms", ["dog Dogs", "run runs running ran", "child children", "building buildings"]
)
def test_inflections_share_one_lemma(forms):
    [lemma] = {get_content_lemma(word) for word in forms.split()}
    assert lemma


def test_the_vocabulary_is_the_content_lemmas(probe):
    assert " ".join(probe.words) == "beach cat dog grass horse photograph run sleep snow stand"


def test_unseen_image_supports_its_own_words_relative_to_their_prior(probe, module_directory):
    [row] = probe.compute_log_odds([write_image(module_directory / "new.png", "red", seed=99)])
    support = dict(zip(probe.words, row, strict=True))
    assert support["dog"] > 1 > -1 > support["cat"]
    assert support["photograph"] == pytest.approx(0, abs=0.05)


def test_fit_uses_corrections_instead_of_drafts(module_directory, config):
    records = [
        Record("A cat.", ("A dog.",), picture=record.picture)
        for record in create_captioned_images(module_directory, 1)
    ]
    assert WordProbe.fit(records, config).words == ("dog",)


def test_save_and_load_round_trip(probe, module_directory, config):
    probe.save(module_directory / "probe.safetensors")
    loaded = WordProbe.load(module_directory / "probe.safetensors")
    assert loaded.config == config
    assert loaded.terms == "commercial"
    assert loaded.words == probe.words
    np.testing.assert_array_equal(
        loaded.compute_log_odds([module_directory / "red0.png"]),
        probe.compute_log_odds([module_directory / "red0.png"]),
    )


def test_too_few_captions_are_rejected(config):
    with pytest.raises(AltransError, match="at least 3 images"):
        WordProbe.fit([Record("No image here.")], config)


def test_invalid_files_are_rejected(tmp_path):
    (tmp_path / "essay").write_text("An essay.")
    save_file({"bias": np.zeros(1)}, tmp_path / "newer", {"word_probe": '{"format_version": 2}'})
    for name, message in [("absent", "cannot read"), ("essay", "cannot read"), ("newer", "has format 2")]:
        with pytest.raises(AltransError, match=message):
            WordProbe.load(tmp_path / name)


def test_the_command_fits_on_the_training_split_alone(tmp_path, config, capsys):
    (tmp_path / "images").mkdir()
    names = [record.picture.name for record in create_captioned_images(tmp_path / "images", 6)]
    captions = [f"{name}#0\tA {'cat' if name.startswith('blue') else 'dog'} runs ." for name in names]
    (tmp_path / "Flickr8k.token.txt").write_text("\n".join(captions))
    (tmp_path / "Flickr_8k.trainImages.txt").write_text("\n".join(names[:12]))
    (tmp_path / "Flickr_8k.devImages.txt").write_text("\n".join(names[12:]))
    output_path = tmp_path / "probe.safetensors"
    main([str(tmp_path), "--out", str(output_path), "--encoder", config.encoder, "--max-pictures", "8"])
    assert "from 8 images" in capsys.readouterr().out
    assert WordProbe.load(output_path).words == ("dog", "run")
