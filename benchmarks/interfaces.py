"""Workloads for `commands.py`: the Python API, the environment and the server, on a CSV file's `draft` column.

python benchmarks/interfaces.py NAME FILE
"""

import sys
from collections.abc import Callable

from csv_tables import read_table

import altrans

_BATCH_SIZE = 32


def _read_column(path: str, name: str) -> list[str]:
    return [row[name] for row in read_table(path)]


def correct_batch(path: str) -> None:
    altrans.load().correct(_read_column(path, "draft"))


def correct_each_text(path: str) -> None:
    checker = altrans.load()
    for draft in _read_column(path, "draft"):
        checker.correct([draft])


def score_revisions(path: str) -> None:
    altrans.score(_read_column(path, "draft"), _read_column(path, "correction"))


def step_environment(path: str) -> None:
    """Take the first step of an episode for each sentence, with an action that deletes one word."""
    import gymnasium
    import numpy as np

    from altrans.text.actions import DELETE

    step_count = len(_read_column(path, "draft"))
    envs = gymnasium.make_vec("altrans.envs:altrans/WritingEdit-v0", min(step_count, _BATCH_SIZE), data=path)
    actions = np.zeros_like(envs.action_space.sample())
    actions[:, 2] = DELETE
    for seed in range(step_count // envs.num_envs):
        envs.reset(seed=seed)
        envs.step(actions)


def query_server(path: str) -> None:
    from server_speed import run_server

    with run_server("shipped") as client:
        for draft in _read_column(path, "draft"):
            client.post("/api/correct", json={"text": draft}).raise_for_status()


WORKLOADS: dict[str, Callable[[str], None]] = {
    workload.__name__: workload
    for workload in (correct_batch, correct_each_text, score_revisions, step_environment, query_server)
}

if __name__ == "__main__":
    WORKLOADS[sys.argv[1]](sys.argv[2])
