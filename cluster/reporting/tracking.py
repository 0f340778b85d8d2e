"""Sending a run's metrics to MLflow and Weights & Biases.

They receive numbers and the run's name. Paths and judge options are withheld: they may name or quote students.
"""

import logging
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from altrans.cluster.config import TrackingConfig, TrainConfig, flatten_dict
from altrans.environment import set_default_environment
from altrans.errors import AltransError

logger = logging.getLogger(__name__)

_PRIVATE_SECTIONS = {"data", "valid", "options", "tracking"}
_WANDB_SETTINGS: dict[str, Any] = {
    "console": "off",  # A run prints sample corrections.
    "host": "altrans",
    "save_code": False,
    "disable_code": True,
    "disable_git": True,
    "program": "altrans",
    "label_disable": True,
    "x_disable_meta": True,  # The metadata includes the command line.
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "silent": True,
    "symlink": False,
}


class ExperimentTracker(Protocol):
    def log_metrics(self, metrics: Mapping[str, float], step: int) -> None: ...

    def close(self, failed: bool) -> None: ...


def check_tracking(config: TrackingConfig) -> None:
    """Reject an unusable config. The MLflow experiment is created here, so that trials do not race for it."""
    for name in ("mlflow", "wandb"):
        if getattr(config, name) and not find_spec(name):
            raise AltransError(
                f"tracking.{name} needs a package that is not installed: pip install 'altrans[{name}]'"
            )
    if config.mlflow:
        with _translate_errors("MLflow"):
            _open_mlflow_experiment(config)
    if config.wandb and config.wandb != "offline" and not os.environ.get("WANDB_API_KEY"):
        raise AltransError(f"tracking.wandb={config.wandb} needs WANDB_API_KEY")


def open_trackers(config: TrainConfig, directory: Path) -> list[ExperimentTracker]:
    """A resumed run continues under the run ids stored in `directory`."""
    # Strings are sent only from the `rl` section, where they are choices among fixed names.
    parameters = {
        key: value
        for key, value in flatten_dict(config.model_dump(mode="json")).items()
        if _PRIVATE_SECTIONS.isdisjoint(key.split("."))
        and (isinstance(value, int | float) or (key.startswith("rl.") and isinstance(value, str)))
    }
    trackers: list[ExperimentTracker] = []
    if config.tracking.mlflow:
        with _translate_errors("MLflow"):
            trackers.append(_MlflowTracker(config.tracking, directory, parameters))
    if config.tracking.wandb:
        with _translate_errors("W&B"):
            trackers.append(_WandbTracker(config.tracking, directory, parameters))
    return trackers


@contextmanager
def _translate_errors(tracker_name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each backend and transport has its own exception types.
        raise AltransError(f"cannot log to {tracker_name}: {error}") from error


def _open_mlflow_experiment(config: TrackingConfig) -> tuple[Any, str]:
    """A client, and the id of the experiment."""
    set_default_environment(
        MLFLOW_HTTP_REQUEST_MAX_RETRIES="2"
    )  # Otherwise a wrong address takes minutes to fail.
    from mlflow import MlflowClient

    client = MlflowClient(config.mlflow)
    experiment = client.get_experiment_by_name(config.project)
    return client, experiment.experiment_id if experiment else client.create_experiment(config.project)


class _MlflowTracker:
    """`mlflow.start_run` would tag the run with the user, the script and its git repository; the client does not."""

    def __init__(self, config: TrackingConfig, directory: Path, parameters: dict[str, Any]) -> None:
        from mlflow.entities import Param

        client, experiment_id = _open_mlflow_experiment(config)
        id_file = directory / "mlflow_run.txt"
        if id_file.exists() and client.search_runs(
            [experiment_id], f"attributes.run_id = '{id_file.read_text()}'"
        ):
            client.update_run(id_file.read_text(), status="RUNNING")
        else:
            tags = {"group": config.group} if config.group else {}
            run_id = client.create_run(
                experiment_id, run_name=directory.resolve().name, tags=tags
            ).info.run_id
            client.log_batch(run_id, params=[Param(key, str(value)) for key, value in parameters.items()])
            id_file.write_text(run_id)
        self._client, self._run_id = client, id_file.read_text()

    def log_metrics(self, metrics: Mapping[str, float], step: int) -> None:
        from mlflow.entities import Metric

        batch = [Metric(name, value, int(1000 * time.time()), step) for name, value in metrics.items()]
        self._client.log_batch(self._run_id, metrics=batch, synchronous=False)

    def close(self, failed: bool) -> None:
        from mlflow.exceptions import MlflowException

        try:
            self._client.set_terminated(
                self._run_id, "FAILED" if failed else "FINISHED"
            )  # Flushes the queue.
        except MlflowException as error:  # The run's report is still to be written.
            logger.warning("cannot mark the MLflow run as ended: %s", error)


class _WandbTracker:
    def __init__(self, config: TrackingConfig, directory: Path, parameters: dict[str, Any]) -> None:
        import wandb

        id_file, is_offline = directory / "wandb_run.txt", config.wandb == "offline"
        if not id_file.exists():
            id_file.write_text(secrets.token_hex(8))
        connection = {"mode": "offline"} if is_offline else {"mode": "online", "base_url": config.wandb}
        self._run = wandb.init(
            id=id_file.read_text(),
            name=directory.resolve().name,
            project=config.project,
            group=config.group,
            dir=directory,
            config=parameters,
            resume=None if is_offline else "allow",
            settings=_WANDB_SETTINGS | connection,
        )
        self._run.define_metric("*", step_metric="sentences")

    def log_metrics(self, metrics: Mapping[str, float], step: int) -> None:
        # W&B's own step must not decrease, but the sentence count does when a run resumes.
        self._run.log({**metrics, "sentences": step})

    def close(self, failed: bool) -> None:
        self._run.finish(exit_code=int(failed))
