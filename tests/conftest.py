import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from tiny_models import RECORDS, create_policy, save_encoder, train_policy

from altrans.cluster.ray_runtime import prepare_environment

# Tests start a Ray of their own, whatever else runs on the machine, and it must be set up before any imports it.
os.environ["RAY_ADDRESS"] = "local"
prepare_environment()
# Tiny models gain nothing from threads, and subprocesses must find the tests' judges.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["PYTHONPATH"] = os.pathsep.join(map(str, Path(__file__).parents[:2]))
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        # The corpora are not redistributable, so only a checkout that has ../shared can require them.
        report = pytest.fail if os.environ.get("CI") and directory.parent.is_dir() else pytest.skip
        report(f"the public corpora are not in {directory}")
    return directory


@pytest.fixture
def exact_language_models(monkeypatch):
    monkeypatch.setattr("altrans.models.language.language_model.select_dtype", lambda _: torch.float32)


@pytest.fixture(scope="module")
def module_directory(tmp_path_factory):
    """A directory for one test module's files, which also holds its `ALTRANS_CACHE`."""
    directory = tmp_path_factory.mktemp("module")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ALTRANS_CACHE", str(directory / "cache"))
        yield directory


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def trained_policy(encoder, tmp_path_factory):
    """The directory of a tiny policy that is overfitted to `tiny_models.SENTENCE_PAIRS`."""
    policy = create_policy(encoder)
    train_policy(policy, RECORDS)
    directory = tmp_path_factory.mktemp("trained") / "policy"
    policy.save_to_directory(directory)
    return directory


@pytest.fixture(scope="session")
def trained_export(trained_policy):
    from altrans.agents.export.exporter import export_policy

    directory = trained_policy.with_name("export")
    export_policy(trained_policy, directory)
    return directory
