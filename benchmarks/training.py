"""RL throughput: against stock RLlib, against a loop without Ray, and with more workers. See docs/scaling.md.

Run it on an idle machine. It uses two cores, takes about six minutes, and ends with one line of JSON.
"""

# ruff: noqa: E402  Ray and torch read their settings when they are imported.
import argparse
import json
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple
from unittest.mock import patch

import psutil

from altrans.cluster.ray_runtime import connect_to_ray, prepare_environment
from altrans.environment import set_environment

set_environment(RAY_ADDRESS="local", OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
prepare_environment()

import ray
import torch
from rl_workload import (
    ALL_TEXT_JUDGES,
    MODEL_FREE_JUDGES,
    TOY_SETTINGS,
    Workload,
    compute_toy_reward,
    create_tiny_manifest,
    create_toy_workload,
    load_essays,
)
from simulated_workers import simulate_workers
from stock_appo import StockModule, build_stock_appo

from altrans.agents.policy import Policy
from altrans.agents.rl.config import RLConfig
from altrans.agents.rl.global_weights import GlobalWeights, get_batches_per_update
from altrans.models.manifest import Manifest, NetworkConfig, find_policy

CORE_COUNT = 2
REAL_ENCODER = "distilbert/distilroberta-base"
SIMULATED_WORKERS = 256
PARTS = ("miniature", "real", "reward", "scale")
STOCK_TOY_LEARNING_RATE = 2e-3

# Both sides sample from the same policy, and learn too slowly to change it, so their episodes are comparable.
MATCHED_SETTINGS = {"estimator": "sampled", "learning_rate": 1e-9, "epochs": 1e6, "trained_layers": None}

Metrics = dict[str, Any]


class Throughput(NamedTuple):
    """In episodes that contributed to an update."""

    per_second: float
    per_cpu_second: float
    steps_per_episode: float


def list_processes() -> list[psutil.Process]:
    """This process, its workers, and all of Ray's own."""
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def read_cpu_seconds() -> dict[int, float]:
    seconds_by_pid = {}
    for process in list_processes():
        with suppress(psutil.NoSuchProcess):
            seconds_by_pid[process.pid] = sum(process.cpu_times()[:2])
    return seconds_by_pid


class Timer:
    def __init__(self) -> None:
        self._start_cpu, self._start_time = read_cpu_seconds(), time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start_time

    @property
    def cpu_seconds(self) -> float:
        return sum(seconds - self._start_cpu.get(pid, 0.0) for pid, seconds in read_cpu_seconds().items())


def run_for_duration(steps: Iterator[Metrics], seconds: float) -> list[Metrics]:
    """Returns the rows that report rollouts, of which there is at least one."""
    deadline, rows = time.monotonic() + seconds, []
    while time.monotonic() < deadline or not rows:
        rows += [row for row in islice(steps, 1) if "workers" in row]
    return rows


def run_warm_up(steps: Iterator[Metrics], worker_count: int, seconds: float) -> None:
    """Until every worker is ready, and then for `seconds` to fill their caches."""
    next(row for row in steps if row.get("workers") == worker_count)
    run_for_duration(steps, seconds)


def measure_altrans(workload: Workload, worker_count: int, seconds: float) -> Throughput:
    with workload.open_phase(workload.create_policy(), workers=worker_count, **MATCHED_SETTINGS) as phase:
        steps = phase.iter_steps()
        run_warm_up(steps, worker_count, seconds / 4)
        timer, start_episodes = Timer(), phase.position.sentences
        rows = run_for_duration(steps, seconds)
        episodes = (phase.position.sentences - start_episodes) * (1 - fmean(row["dropped"] for row in rows))
        return Throughput(
            episodes / timer.seconds, episodes / timer.cpu_seconds, fmean(r["steps"] for r in rows)
        )


def run_bare_loop(workload: Workload, seconds: float) -> float:
    """Episodes per CPU-second of the same actor and optimizer, without Ray."""
    policy, config = workload.create_policy(), RLConfig(**MATCHED_SETTINGS)
    batches = enumerate(workload.iter_batches(config))

    def measure_rate(duration: float) -> float:
        episodes, start_time, start_cpu = 0, time.monotonic(), time.process_time()
        while time.monotonic() - start_time < duration:
            seed, records = next(batches)
            weights.update([actor.rollout(records, seed).lesson], config.learning_rate)
            episodes += len(records)
        return episodes / (time.process_time() - start_cpu)

    with workload.open_actor(policy, config) as actor:
        weights = GlobalWeights(list(policy.network.trainable().values()), config)
        measure_rate(1e-3)  # The first batch loads the dictionary.
        measure_rate(seconds / 4)
        return measure_rate(seconds)


def measure_bare_loop(workload: Workload, seconds: float) -> float:
    """One loop on each core, so that they share CPU caches and memory bandwidth as two workers do."""
    with ProcessPoolExecutor(CORE_COUNT, multiprocessing.get_context("spawn")) as pool:
        return fmean(pool.map(run_bare_loop, [workload] * CORE_COUNT, [seconds] * CORE_COUNT))


@contextmanager
def open_stock_appo(workload: Workload, learning_rate: float) -> Iterator[tuple[Any, StockModule]]:
    with (
        tempfile.TemporaryDirectory() as log_directory,
        patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", log_directory),
    ):
        algorithm, module = build_stock_appo(workload.create_policy(), workload.create_task, learning_rate)
        try:
            yield algorithm, module
        finally:
            algorithm.stop()
            torch.set_num_threads(1)


def measure_stock_appo(workload: Workload, seconds: float) -> Throughput:
    """The faster of a learner with one thread and one with a thread for each core."""
    with open_stock_appo(workload, MATCHED_SETTINGS["learning_rate"]) as (algorithm, module):
        episode_lengths = []

        def train_until(predicate: Callable[[], bool]) -> None:
            while not predicate():
                if length := algorithm.train().get("env_runners", {}).get("episode_len_mean"):
                    episode_lengths.append(length)

        def measure_rates(thread_count: int) -> tuple[float, float]:
            module.thread_count, start, timer = thread_count, len(module.updates), Timer()
            train_until(lambda: timer.seconds > seconds and len(module.updates) > start + 2)
            times, step_counts = zip(*module.updates[start:], strict=True)
            rate = sum(step_counts[:-1]) / (times[-1] - times[0])
            return rate, rate * timer.seconds / timer.cpu_seconds

        train_until(lambda: len(module.updates) > 1)
        rates = [measure_rates(thread_count) for thread_count in (1, CORE_COUNT)]
    per_second, per_cpu_second = (max(column) / episode_lengths[-1] for column in zip(*rates, strict=True))
    return Throughput(per_second, per_cpu_second, episode_lengths[-1])


def compare_throughput(workload: Workload, seconds: float, suffix: str, include_one_worker: bool) -> Metrics:
    bare = measure_bare_loop(workload, 0.7 * seconds)
    a3c, stock = measure_altrans(workload, CORE_COUNT, seconds), measure_stock_appo(workload, 0.8 * seconds)
    metrics = {
        "vs_stock": a3c.per_second / stock.per_second,
        "vs_stock_per_cpu_second": a3c.per_cpu_second / stock.per_cpu_second,
        "vs_bare": a3c.per_cpu_second / bare,
        **{f"altrans_{name}": value for name, value in a3c._asdict().items()},
        **{f"stock_{name}": value for name, value in stock._asdict().items()},
        "bare_per_cpu_second": bare,
    }
    if include_one_worker:
        metrics["two_workers_vs_one"] = a3c.per_second / measure_altrans(workload, 1, seconds).per_second
    return {name + suffix: value for name, value in metrics.items()}


def measure_time_to_reward(
    policy: Policy, iterations: Iterator[Any], target: float, timeout_s: float
) -> Metrics:
    """From the first batch, so start-up is excluded. `seconds` is None on a timeout."""
    timer, best = Timer(), compute_toy_reward(policy)
    for _ in iterations:
        best = max(best, compute_toy_reward(policy))
        if best >= target or timer.seconds > timeout_s:
            break
    return {"seconds": timer.seconds if best >= target else None, "best_reward": best}


def compare_time_to_reward(workload: Workload, timeout_s: float) -> Metrics:
    target, policy = 0.9 * compute_toy_reward(None), workload.create_policy()
    with workload.open_phase(policy, workers=CORE_COUNT, epochs=150, **TOY_SETTINGS) as phase:
        steps = phase.iter_steps()
        next(None for _ in steps if phase.algorithm.worker_pool.ready_count)
        a3c = measure_time_to_reward(policy, steps, target, timeout_s)
    with open_stock_appo(workload, STOCK_TOY_LEARNING_RATE) as (algorithm, module):
        stock = measure_time_to_reward(module.policy, iter(algorithm.train, None), target, timeout_s)
    return {"reward_target": target, "reward_limit_seconds": timeout_s} | {
        f"{side}_{name}": value
        for side, metrics in (("altrans", a3c), ("stock", stock))
        for name, value in metrics.items()
    }


def measure_driver_capacity(seconds: float) -> Metrics:
    """The driver's CPU cost on one node, with the shipped policy and the default settings and judges."""
    policy, config = Policy.from_directory(find_policy("shipped")), RLConfig()
    workload = Workload(policy.manifest, ALL_TEXT_JUDGES, load_essays())
    first, *batches = islice(workload.iter_batches(config), 6)
    with workload.open_actor(policy, config) as actor:
        gradient, start_cpu = actor.rollout(first, 0).lesson, time.process_time()
        for records in batches:
            actor.rollout(records, 0)
    batch_seconds = (time.process_time() - start_cpu) / len(batches)

    with (
        simulate_workers(policy, config, [gradient], batch_seconds, [ray.util.get_node_ip_address()]),
        workload.open_phase(policy, workers=SIMULATED_WORKERS, epochs=1e6, learning_rate=1e-9) as phase,
    ):
        steps = phase.iter_steps()
        run_warm_up(steps, SIMULATED_WORKERS, seconds / 4)
        timer, start_cpu, start_episodes = Timer(), time.process_time(), phase.position.sentences
        rows = run_for_duration(steps, seconds)
        batch_count = (phase.position.sentences - start_episodes) / config.episodes_per_update
        cost, elapsed = (time.process_time() - start_cpu) / batch_count, timer.seconds
    return {
        "gradient_megabytes": gradient.flat.nbytes / 1e6,
        "worker_seconds_per_batch": batch_seconds,
        "update_milliseconds": 1e3 * cost * get_batches_per_update(SIMULATED_WORKERS),
        "update_milliseconds_per_batch": 1e3 * cost,
        "workers_fed": int(batch_seconds / cost),
        "simulated_workers": SIMULATED_WORKERS,
        "simulated_share_busy": batch_count * batch_seconds / elapsed / SIMULATED_WORKERS,
        "simulated_share_dropped": fmean(row["dropped"] for row in rows),
    }


def measure_memory(workload: Workload, seconds: float) -> Metrics:
    """Of all processes, after each sixth of the time. Batches are small, so that a leak per batch shows early."""
    settings = {"workers": CORE_COUNT, "episodes_per_update": 2, **MATCHED_SETTINGS}
    with workload.open_phase(workload.create_policy(), **settings) as phase:
        steps, megabytes = phase.iter_steps(), []
        for _ in range(6):
            run_warm_up(steps, CORE_COUNT, seconds / 6)
            megabytes.append(round(sum(process.memory_full_info().pss for process in list_processes()) / 1e6))
        return {"memory_megabytes": megabytes, "memory_updates": phase.position.updates}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=[*PARTS, "memory"], default=PARTS, help="memory takes 30 min"
    )
    parser.add_argument("--time", type=float, default=1.0, help="multiplies the duration of each measurement")
    parser.add_argument("--all-judges", action="store_true", help="add the judges that run language models")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORE_COUNT])
    torch.set_num_threads(1)

    results: Metrics = {}
    with tempfile.TemporaryDirectory() as directory, connect_to_ray(CORE_COUNT):
        manifest = create_tiny_manifest(directory, Manifest.from_directory(find_policy("shipped")).vocabulary)
        rewards = ALL_TEXT_JUDGES if options.all_judges else MODEL_FREE_JUDGES
        tiny = Workload(manifest, rewards, load_essays())
        real = Workload(
            manifest.replace_fields(network=NetworkConfig(encoder=REAL_ENCODER)), rewards, load_essays()
        )
        parts: dict[str, Callable[[], Metrics]] = {
            "miniature": lambda: compare_throughput(tiny, 14 * options.time, "", include_one_worker=True),
            "real": lambda: compare_throughput(real, 25 * options.time, "_real", include_one_worker=False),
            "reward": lambda: compare_time_to_reward(
                create_toy_workload(f"{directory}/toy"), 45 * options.time
            ),
            "scale": lambda: measure_driver_capacity(20 * options.time),
            "memory": lambda: measure_memory(tiny, 1800 * options.time),
        }
        for name in options.only:
            metrics = {key: round(v, 3) if isinstance(v, float) else v for key, v in parts[name]().items()}
            print(
                f"{name}:", *(f"  {key:36} {value}" for key, value in metrics.items()), sep="\n", flush=True
            )
            results |= metrics
    print(json.dumps(results))


if __name__ == "__main__":
    main()
