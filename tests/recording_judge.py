"""Judges from outside the package, for tests of jobs and failures."""

import json
import os
import re
import time
from pathlib import Path

import torch

import altrans
from altrans.text.edits import TextEdit

_UNBLOCKED_CALLS = 6


class RecordingJudge:
    """Records where it runs, and blocks until the test releases it.

    Each node's environment gives the node's name, and the one directory that it shares with the test.
    """

    def __init__(self):
        self.directory = Path(os.environ["RECORDING_DIRECTORY"])
        self.node = "driver" if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else os.environ["RECORDING_NODE"]
        self.call_count = 0

    def __call__(self, revisions):
        self.call_count += 1
        call = {
            "node": self.node,
            "package_path": altrans.__file__,
            "thread_count": torch.get_num_threads(),
            "images_exist": [item.record.picture.exists() for item in revisions if item.record.picture],
        }
        with (self.directory / "calls.jsonl").open("a") as calls:
            calls.write(json.dumps(call) + "\n")
        release_file = self.directory / f"{self.node}.released"
        while self.call_count > _UNBLOCKED_CALLS and self.node != "driver" and not release_file.exists():
            (self.directory / f"{self.node}.blocked").touch()
            time.sleep(0.2)
        return [0.25] * len(revisions)


class ExpiringJudge:
    """Fails once `lifetime_s` has passed since its third call. The driver makes two calls before RL."""

    def __init__(self, lifetime_s):
        self.lifetime_s, self.call_times = lifetime_s, []

    def __call__(self, revisions):
        self.call_times.append(time.monotonic())
        if len(self.call_times) > 3 and self.call_times[-1] - self.call_times[2] > self.lifetime_s:
            raise ConnectionError("service unavailable")
        time.sleep(0.02)  # Keeps the run from finishing first.
        return [0.0] * len(revisions)


class DeviceJudge:
    """Records the GPUs that are visible to each process that creates it."""

    def __init__(self, directory):
        with Path(directory, "visible_devices.txt").open("a") as file:
            file.write(os.environ.get("CUDA_VISIBLE_DEVICES", "all") + "\n")

    def __call__(self, revisions):
        return [0.0] * len(revisions)


class ReplacementJudge:
    """Rewards each replacement of `source` by `replacement`."""

    def __init__(self, source, replacement):
        self.source, self.replacement = source, replacement

    def __call__(self, revisions):
        return [
            4.0
            * min(
                item.draft.count(self.source) - item.text.count(self.source),
                item.text.count(self.replacement) - item.draft.count(self.replacement),
            )
            for item in revisions
        ]


class ProposingJudge(ReplacementJudge):
    def propose_edits(self, text):
        return [TextEdit(*match.span(), self.replacement) for match in re.finditer(self.source, text)]


class SlowJudge:
    """Slow enough to be cached. It appends each revision that it scores to `calls.txt`."""

    def __init__(self, directory):
        self.path = Path(directory, "calls.txt")

    def __call__(self, revisions):
        time.sleep(0.001 * len(revisions))
        with self.path.open("a") as file:
            file.write("".join(f"{item.record.origin} {item.text}\n" for item in revisions))
        return [0.1] * len(revisions)


def measure_lengths(revisions):
    return [len(revision.text) for revision in revisions]
