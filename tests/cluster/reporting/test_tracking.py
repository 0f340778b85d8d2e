"""Real MLflow on a local store, and real W&B offline."""

import os
import shutil
import sys
from unittest.mock import patch

import pytest

from altrans.cluster.config import load_config
from altrans.cluster.reporting.metrics_log import MetricsLog
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.train import launch
from altrans.errors import AltransError

pytestmark = pytest.mark.slow

STUDENT_NAME = "Zuleika"


@pytest.fixture(scope="module")
def tracked_run(recipe, pairs_file, tmp_path_factory):
    """A student's name is in the data's path, in a judge's options and on the command line."""
    home = tmp_path_factory.mktemp("tracked_run")
    data = shutil.copy(pairs_file, home / f"{STUDENT_NAME}.tsv")
    tracking = {"mlflow": f"sqlite:///{home}/mlflow.db", "wandb": "offline", "group": "term1"}
    judge = f"rewards.grammar.judges.masked_lm.options.model={STUDENT_NAME}"
    config = load_config(recipe, [judge], {"data": [str(data)], "tracking": tracking})
    with patch.dict(os.environ, HOME=str(home)), patch("sys.argv", ["altrans", "train", STUDENT_NAME]):
        launch.run_training(config, home / "first")
        MetricsLog(
            RunDirectory(home / "first"), (home / "first" / "metrics.jsonl").stat().st_size, config
        ).close(failed=False)
        sys.modules["wandb"].teardown()
    return home, config


def test_resumed_run_logs_metrics_to_the_same_mlflow_run(tracked_run):
    home, config = tracked_run
    client = sys.modules["mlflow"].MlflowClient(config.tracking.mlflow)
    [run] = client.search_runs([client.get_experiment_by_name("altrans").experiment_id])
    assert (
        run.data.metrics["held_out/f_half"]
        == RunDirectory(home / "first").read_metrics()[-1]["held_out/f_half"]
    )
    assert run.data.params["warm_start.learning_rate"] == "0.005"
    assert run.data.tags == {"mlflow.runName": "first", "group": "term1"}
    assert run.info.status == "FINISHED"


def test_trackers_receive_no_text_paths_or_code(tracked_run):
    home, _ = tracked_run
    wandb = b"".join(path.read_bytes() for path in home.glob("first/wandb/*/*.wandb"))
    assert b"held_out/f_half" in wandb
    assert b"warm_start.learning_rate" in wandb
    for payload in wandb, (home / "mlflow.db").read_bytes():
        assert [
            word for word in (STUDENT_NAME, "very", "pairs", "pytest", ".git") if word.encode() in payload
        ] == []
    assert list(home.glob("first/wandb/*/files/*")) == []


@pytest.mark.parametrize(
    ("tracking", "cause"),
    [
        ({"mlflow": "sqlite:///unused.db"}, r"pip install 'altrans\[mlflow\]'"),
        ({"wandb": "http://127.0.0.1:9"}, "needs WANDB_API_KEY"),
    ],
)
def test_unusable_tracking_is_rejected_before_training(recipe, tmp_path, monkeypatch, tracking, cause):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    with pytest.raises(AltransError, match=cause):
        launch.run_training(load_config(recipe, [], {"tracking": tracking}), tmp_path / "run")
    assert not (tmp_path / "run").exists()
