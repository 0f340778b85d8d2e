"""How many RL workers one 10 Gb/s link to the head can carry, and whether RL still learns across such links.

A head and `--nodes` nodes run in network namespaces joined by shaped links, and bytes are counted on the head's
interface. `workers_per_10_gbit` is 1.25 GB/s × 1.3 s, divided by the bytes for each batch of 16 episodes in the
busier direction. It uses the shipped policy on nodes of 8 simulated workers, which send real payloads.
The last line of output is JSON.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import namespace_cluster
import numpy as np
import psutil
import ray
import torch
from rl_workload import (
    MODEL_FREE_JUDGES,
    TESTS_DIRECTORY,
    TOY_SETTINGS,
    Workload,
    compute_toy_reward,
    create_toy_workload,
    load_essays,
    select_trainable_parameters,
)
from simulated_workers import simulate_workers

from altrans.agents.a3c.worker import Worker
from altrans.agents.a3c.worker_pool import WorkerPool
from altrans.agents.policy import Policy
from altrans.agents.rl.config import RLConfig
from altrans.models.manifest import find_policy

LINK_BYTES_PER_SECOND = 1.25e9
BATCH_SECONDS = 1.3
WORKERS_PER_NODE = 8
PARTS = ("gradients", "trajectories", "learning")


def load_policy(adapter_size: int | None) -> Policy:
    policy = Policy.from_directory(find_policy("shipped"))
    if adapter_size:
        network = policy.manifest.network.model_copy(update={"adapter_size": adapter_size})
        policy = Policy(policy.manifest.replace_fields(network=network))
        # New adapters are zero, and the zero gradients that follow from that would not be sent.
        flat = policy.get_flat_weights()
        policy.set_flat_weights(flat + 1e-3 * np.random.default_rng(0).standard_normal(len(flat), np.float32))
    return policy


def read_byte_counters() -> np.ndarray:
    counters = psutil.net_io_counters(pernic=True)[namespace_cluster.INTERFACE]
    return np.array([counters.bytes_sent, counters.bytes_recv])


def measure_traffic(
    policy: Policy, addresses: Sequence[str], feed: str, bits: int, rounds: int
) -> dict[str, Any]:
    """In steady state. It counts everything on the interface, including Ray's own traffic."""
    workers = WORKERS_PER_NODE * len(addresses)
    settings = {"workers": workers, "feed": feed, "transfer_bits": bits, "epochs": 1e6, "gpus_per_learner": 0}
    config, workload = RLConfig(**settings), Workload(policy.manifest, MODEL_FREE_JUDGES, load_essays())
    batches = list(islice(workload.iter_batches(config), WORKERS_PER_NODE))
    with workload.open_actor(policy, RLConfig()) as actor:
        outputs = [gradient := actor.rollout(batches[0], 0).lesson]
    if feed == "trajectories":
        with workload.open_actor(policy, config) as actor:
            outputs = [actor.rollout(records, 0).lesson for records in batches]
    with (
        simulate_workers(policy, config, outputs, BATCH_SECONDS, addresses),
        # Replaying this many workers' trajectories takes a GPU, and does not affect the traffic.
        patch("altrans.agents.a3c.global_network.replay", lambda *_: [gradient]),
        workload.open_phase(policy, **settings) as phase,
    ):
        steps, position = phase.iter_steps(), phase.position
        round_episodes = workers * config.episodes_per_update
        next(None for _ in steps if position.sentences >= 2 * round_episodes)
        start_bytes, start_episodes, rows = read_byte_counters(), position.sentences, []
        start_time, start_cpu = time.monotonic(), time.process_time()
        while position.sentences < start_episodes + rounds * round_episodes:
            rows.append(next(steps))
        batch_count = (position.sentences - start_episodes) / config.episodes_per_update
        sent, received = (read_byte_counters() - start_bytes) / batch_count
        seconds, cpu_seconds = time.monotonic() - start_time, time.process_time() - start_cpu
    return {
        "workers_per_10_gbit": int(LINK_BYTES_PER_SECOND * BATCH_SECONDS / max(sent, received)),
        "sent_bytes_per_batch": int(sent),
        "received_bytes_per_batch": int(received),
        "driver_cpu_seconds_per_batch": round(cpu_seconds / batch_count, 4),
        "busy_fraction": round(batch_count * BATCH_SECONDS / seconds / workers, 2),
        "dropped_fraction": round(fmean(row["dropped"] for row in rows if "dropped" in row), 3),
    }


def measure_learning(workload: Workload, addresses: Sequence[str], bits: int) -> dict[str, float]:
    """The toy task, with one real worker for each of `addresses`."""

    def create_worker(pool: WorkerPool, index: int) -> Any:
        actor_class = ray.remote(num_cpus=1, resources={f"node:{addresses[index - 1]}": 0.01})(Worker)
        return actor_class.remote(config=pool._config_ref, worker_index=index)

    policy, settings = (
        workload.create_policy(),
        {"workers": len(addresses), "transfer_bits": bits, "epochs": 100},
    )
    with (
        patch.object(WorkerPool, "_create_worker", create_worker),
        workload.open_phase(policy, **TOY_SETTINGS | settings | {"max_steps": 1, "exploration": 0}) as phase,
    ):
        rewards, episodes = [], [0]
        for row in phase.iter_steps():
            rewards.append(row.get("reward", 0))
            episodes.append(phase.position.sentences)
    mean_reward = float(np.average(rewards, weights=np.diff(episodes)))
    return {
        "held_out_reward": round(compute_toy_reward(policy), 3),
        "mean_training_reward": round(mean_reward, 3),
    }


def run_on_head(options: argparse.Namespace) -> None:
    head, *nodes = map(namespace_cluster.get_address, range(options.nodes + 1))
    python_path = os.pathsep.join([str(Path(__file__).resolve().parent), str(TESTS_DIRECTORY), *sys.path])
    ray.init(
        f"{head}:{namespace_cluster.RAY_PORT}",
        _node_ip_address=head,
        logging_level=logging.ERROR,
        runtime_env={"env_vars": {"PYTHONPATH": python_path}},
    )
    torch.set_num_threads(1)
    policy = load_policy(options.adapter_size)
    parameter_count = sum(map(torch.numel, select_trainable_parameters(policy).values()))
    results = {
        "nodes": options.nodes,
        "rate": options.rate,
        "bits": options.bits,
        "parameters": parameter_count,
    }
    for part in options.only:
        if part == "gradients":
            results |= measure_traffic(policy, nodes, part, options.bits, options.rounds)
        elif part == "trajectories":
            results[part] = measure_traffic(policy, nodes, part, options.bits, options.rounds)
            del results[part]["driver_cpu_seconds_per_batch"]  # Its replay is simulated.
        else:
            with tempfile.TemporaryDirectory() as directory:
                workload = create_toy_workload(directory)
                results[part] = {
                    "optimal_reward": round(compute_toy_reward(None), 3),
                    "shaped_links": measure_learning(workload, nodes * 2, options.bits),
                    "one_node": measure_learning(workload, [head] * len(nodes) * 2, options.bits),
                }
        print(f"After {part}: {results}", file=sys.stderr)
    ray.shutdown()
    print(json.dumps(results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--nodes", type=int, default=2, help="worker nodes, beside the head")
    parser.add_argument("--rate", default="1gbit", help="the rate of each link, as tc writes it")
    parser.add_argument("--bits", type=int, default=RLConfig().transfer_bits, help="rl.transfer_bits")
    parser.add_argument("--rounds", type=int, default=16, help="batches to measure for each worker")
    parser.add_argument(
        "--adapter-size", type=int, help="resize the shipped policy's adapters, to vary its size"
    )
    parser.add_argument("--on-head", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.on_head:
        run_on_head(options)
        return
    load_policy(None)  # Downloads the encoder, which the namespaces cannot.
    cluster = [sys.executable, namespace_cluster.__file__, str(options.nodes), options.rate]
    sys.exit(subprocess.call([*cluster, sys.executable, __file__, *sys.argv[1:], "--on-head"]))


if __name__ == "__main__":
    main()
