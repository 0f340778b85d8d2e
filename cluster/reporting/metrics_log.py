"""Writing a run's metrics to `metrics.jsonl`, TensorBoard and its trackers. No student text goes to any."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from statistics import fmean

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar

from altrans.cluster.config import TrainConfig
from altrans.cluster.reporting.tracking import open_trackers
from altrans.cluster.runs.run_directory import RunDirectory


class MetricsLog:
    """Each row holds the means of the metrics added since the previous row."""

    def __init__(self, run_directory: RunDirectory, byte_count: int, config: TrainConfig) -> None:
        """Rows beyond `byte_count` were written after the checkpoint being resumed, and are dropped."""
        self._trackers = open_trackers(config, run_directory.path)
        self._file = run_directory.metrics.open("a", encoding="utf-8")
        self.byte_count = self._file.truncate(min(byte_count, self._file.tell()))
        (run_directory.path / "tensorboard").mkdir(exist_ok=True)
        # Not a SummaryWriter: on a full disk its thread dies, and the run would block forever.
        self._events = EventsWriter(str(run_directory.path / "tensorboard" / "events"))
        self._pending: dict[str, list[float]] = defaultdict(list)

    def add_metrics(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            if math.isfinite(value):
                self._pending[name].append(value)

    def write_row(self, phase: str, sentence_count: int, seconds: float) -> dict[str, float]:
        means = {name: fmean(values) for name, values in self._pending.items()}
        self._pending.clear()
        if not means:
            return means
        row = {"phase": phase, "sentences": sentence_count, "seconds": round(seconds, 1), **means}
        line = json.dumps(row) + "\n"
        self._file.write(line)
        self._file.flush()
        self.byte_count += len(line)
        scalars = {name if name.startswith("held_out") else f"{phase}/{name}": means[name] for name in means}
        for name, value in scalars.items():
            self._events.write_event(
                Event(wall_time=time.time(), step=sentence_count, summary=scalar(name, value))
            )
        self._events.flush()
        for tracker in self._trackers:
            tracker.log_metrics(scalars, sentence_count)
        return means

    def close(self, failed: bool) -> None:
        with self._file, closing(self._events):
            for tracker in self._trackers:
                tracker.close(failed)
