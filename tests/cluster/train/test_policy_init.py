import pytest
from media.pictures_for_tests import save_tiny_dinov2
from rich.console import Console

from altrans.cluster.config import load_config
from altrans.cluster.train.policy_init import build_initial_policy, resolve_vision_config
from altrans.cluster.train.run_data import load_run_corpus
from altrans.errors import AltransError
from altrans.models.picture_config import PictureConfig
from altrans.models.picture_encoders import load_picture_encoder


def test_relative_image_encoder_path_works_from_another_directory(tmp_path, monkeypatch):
    save_tiny_dinov2(tmp_path / "dinov2")
    monkeypatch.chdir(tmp_path)
    vision = resolve_vision_config(PictureConfig(encoder="dinov2"), None)
    assert resolve_vision_config(PictureConfig(encoder="dinov2"), vision) is vision
    monkeypatch.chdir(tmp_path.parent)
    assert load_picture_encoder(vision.config).width == vision.width


def test_initial_policy_gains_declared_and_proposed_actions(recipe):
    judge = {
        "class": "recording_judge.ProposingJudge",
        "options": {"source": "happy", "replacement": "quite glad"},
    }
    options = {
        "rl": {"epochs": 1},
        "actions": {"max_new": 0, "substitutes": ["in order to->to", "very →"], "inserts": ["of course"]},
        # Loading this judge would fail, and proposals do not need it.
        "rewards": {
            "style": {"judges": {"glad": judge}},
            "grammar": {"judges": {"masked_lm": {"options": {"x": 1}}}},
        },
    }
    config = load_config(recipe, options=options)
    corpus = load_run_corpus(config)
    policy = build_initial_policy(config, corpus, corpus.create_error_maker(), Console(quiet=True))
    assert policy.manifest.substitutes[:2] == ("in order to → to", "very → ")
    assert [text.rpartition(" → ")[2] for text in policy.manifest.substitutes[2:]] == ["quite glad"]
    assert policy.manifest.inserts == ("of course",)


@pytest.mark.parametrize(
    "actions", [{"substitutes": [" "]}, {"substitutes": ["a -> b -> c"]}, {"inserts": ["a -> b"]}]
)
def test_malformed_declared_action_is_rejected(actions):
    with pytest.raises(AltransError, match="actions: expected a phrase"):
        load_config(options={"actions": actions})
