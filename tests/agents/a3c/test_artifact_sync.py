from pathlib import Path

from altrans.agents.a3c.artifact_sync import ArtifactSync
from altrans.models.manifest import Manifest, NetworkConfig, VisionConfig
from altrans.models.picture_config import PictureConfig
from altrans.rewards.config import RewardConfig


def test_image_encoder_and_judge_files_are_copied_to_a_node_that_lacks_them(tmp_path, monkeypatch):
    driver_directory, hidden_directory = tmp_path / "driver", tmp_path / "hidden"
    (driver_directory / "siglip").mkdir(parents=True)
    (driver_directory / "siglip" / "config.json").write_text("{}")
    (driver_directory / "judge").write_text("weights")
    monkeypatch.chdir(driver_directory)
    monkeypatch.setenv("ALTRANS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("altrans.agents.a3c.artifact_sync.get_node_id", lambda: "head")
    vision = VisionConfig(
        config=PictureConfig(encoder="siglip:siglip"), region_count=5, width=8, unfrozen_layers=1
    )
    manifest = Manifest(network=NetworkConfig(), vision=vision)
    rewards = RewardConfig({"visual": {"judges": {"match": {"options": {"aligner": "judge"}}}}})
    artifacts = ArtifactSync.from_configs(manifest, rewards)

    def call_on_driver(_self, function, path, *arguments):
        return function(hidden_directory / path.relative_to(driver_directory), *arguments)

    driver_directory.rename(hidden_directory)
    monkeypatch.setattr("altrans.agents.a3c.artifact_sync.get_node_id", lambda: "worker")
    monkeypatch.setattr(ArtifactSync, "_call_on_driver", call_on_driver)
    encoder_copy = Path(artifacts.localize_manifest(manifest).vision.config.source)
    judge_copy = Path(
        artifacts.localize_rewards(rewards).get_active_judges()["visual", "match"].options["aligner"]
    )
    assert (encoder_copy / "config.json").read_text() == "{}"
    assert judge_copy.read_text() == "weights"
    assert judge_copy.is_relative_to(tmp_path / "cache")
