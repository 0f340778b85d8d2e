"""The directories of a sweep's trials, and their statuses."""

from pathlib import Path

from altrans.cluster.config import TrainConfig, load_config
from altrans.cluster.runs.results import Results
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.train.selection import get_selection_score
from altrans.errors import AltransError
from altrans.files import write_atomically

FINISHED = "finished"


class TrialDirectory(RunDirectory):
    @property
    def status_file(self) -> Path:
        return self.path / "ending.txt"

    @property
    def status(self) -> str | None:
        """`FINISHED` or a `StopReason`, or None if the trial has not ended."""
        return self.status_file.read_text("utf-8") if self.status_file.exists() else None

    def write_status(self, status: str) -> None:
        with write_atomically(self.status_file) as temporary_path:
            temporary_path.write_text(status, "utf-8")

    def read_intermediate_scores(self) -> list[float]:
        if not self.results.exists():
            return []
        return get_intermediate_scores(Results.read_json(self.results), load_config(self.config))


def get_intermediate_scores(results: Results, config: TrainConfig) -> list[float]:
    """The selection metric at each evaluation at which early stopping could have stopped the trial."""
    return [get_selection_score(config, item) for item in results.evaluations if item.is_intermediate]


def get_trial_directory(sweep_path: Path, trial_name: str) -> TrialDirectory:
    return TrialDirectory(sweep_path.resolve() / "trials" / trial_name)


def open_single_run(path: Path) -> RunDirectory:
    """A run or one trial of a sweep, but not a sweep itself."""
    run = RunDirectory(path)
    run.require_config()
    if trials := sorted(path.glob("trials/*/")):
        raise AltransError(f"{path} is a sweep: name one of its trials, such as {trials[0]}")
    return run
