"""Interrupting training runs: by a signal, by SIGKILL during a write, and by a full disk.

    python fault_injection.py RECIPE DIRECTORY OVERRIDE...

As a script, it resumes a run repeatedly, each time in a forked process with a fault injected, and prints the
outcomes as JSON. Forking avoids importing torch for each attempt.
"""

import itertools
import json
import os
import resource
import signal
import sys
from contextlib import closing
from pathlib import Path

from transformers import RobertaForMaskedLM, RobertaTokenizer  # noqa: F401

import altrans.cluster.train.trainer  # noqa: F401
from altrans import cli
from altrans.cluster.runs.checkpoints import read_latest_checkpoint
from altrans.cluster.runs.remote_run import open_run_directory
from altrans.cluster.train.launch import open_trainer
from altrans.console import create_console

_WRITE_EVENTS = ("os.rename", "os.remove", "os.rmdir", "tempfile.mkdtemp")


def train_with_hook(config, location, hook, resume=False):
    """Train, calling `hook(trainer, step_index)` after each step."""
    with (
        open_trainer(config, open_run_directory(location), resume, create_console()) as trainer,
        closing(trainer.iter_steps()) as steps,
    ):
        for step_index, _ in enumerate(steps):
            hook(trainer, step_index)


def kill_before_write(write_index, run):
    """Send SIGKILL just before the `write_index`th creation, rename or deletion in `run`."""
    counter = itertools.count()

    def audit_event(event, arguments):
        if event in _WRITE_EVENTS and str(arguments[0]).startswith(str(run)) and next(counter) == write_index:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(audit_event)


def limit_file_size_after_checkpoint(max_bytes, run):
    def audit_event(event, arguments):
        if event == "os.rename" and Path(arguments[1]).parent == run / "checkpoints":
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))

    sys.addaudithook(audit_event)


def run_attempt(recipe, run, overrides, inject_fault, fault_argument):
    read_end, write_end = os.pipe()
    if not (child := os.fork()):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(write_end, 2)
        inject_fault(fault_argument, run)
        resume = ["--resume"] * (run / "config.yaml").exists()
        sys.argv[1:] = ["train", recipe, *overrides, "--out", str(run), *resume]
        try:
            cli.main()
        except SystemExit as exit_request:
            os._exit(exit_request.code)
    os.close(write_end)
    with os.fdopen(read_end) as pipe:
        stderr = pipe.read()
    exit_code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    state = read_latest_checkpoint(run / "checkpoints")
    return {"exit_code": exit_code, "stderr": stderr, "checkpoint": state.number if state else 0}


def main(recipe, directory, *overrides):
    killed = []
    while not killed or killed[-1]["exit_code"] == -signal.SIGKILL:
        write_index = 1 + 2 * len(killed)
        killed.append(
            run_attempt(recipe, Path(directory, "killed"), overrides, kill_before_write, write_index)
        )
    disk_full = [
        run_attempt(
            recipe, Path(directory, "disk_full"), overrides, limit_file_size_after_checkpoint, max_bytes
        )
        for max_bytes in (100, 100_000, resource.RLIM_INFINITY)
    ]
    print(json.dumps({"killed": killed, "disk_full": disk_full}))


if __name__ == "__main__":
    main(*sys.argv[1:])
