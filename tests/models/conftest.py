import pytest


@pytest.fixture
def cached_hub_model(tmp_path, monkeypatch):
    """Switch to an empty, offline hub cache. Returns a function that creates a model's snapshot directory in it."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def create_snapshot(name, commit="c" * 40):
        snapshot = tmp_path / "hub" / f"models--{name.replace('/', '--')}" / "snapshots" / commit
        snapshot.mkdir(parents=True)
        return snapshot

    return create_snapshot
