"""Measures a command's duration and the peak_bytes total memory of its processes.

python benchmarks/starter_run.py make train
"""

import json
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

_POLL_INTERVAL_S = 0.25


class CommandCost(NamedTuple):
    status: int
    seconds: float
    gigabytes: float


def get_resident_bytes(command: psutil.Process) -> int:
    """Shared pages count once for each process, so this is an upper bound."""
    total = 0
    for process in [command, *command.children(recursive=True)]:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def measure_command(arguments: Sequence[str], **popen_options: Any) -> CommandCost:
    start_time, peak_bytes = time.monotonic(), 0
    command = psutil.Popen(arguments, **popen_options)
    while True:
        peak_bytes = max(peak_bytes, get_resident_bytes(command))
        with suppress(psutil.TimeoutExpired):
            return CommandCost(
                command.wait(_POLL_INTERVAL_S), time.monotonic() - start_time, peak_bytes / 1e9
            )


def main() -> None:
    cost = measure_command(sys.argv[1:])
    print(json.dumps({"seconds": round(cost.seconds), "peak_gigabytes": round(cost.gigabytes, 1)}))
    sys.exit(cost.status)


if __name__ == "__main__":
    main()
