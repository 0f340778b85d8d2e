"""Connecting to this machine's Ray cluster, or starting a private Ray that makes no outside connection."""

import json
import logging
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from altrans.agents.rl.config import RLConfig
from altrans.environment import (
    TELEMETRY_OPT_OUTS,
    override_environment,
    set_default_environment,
    set_environment,
)
from altrans.errors import AltransError


def get_cluster_address() -> str | None:
    """`RAY_ADDRESS`, which is set in jobs, or else the address of a `ray start` running on this machine."""
    if address := os.environ.get("RAY_ADDRESS"):
        return None if address == "local" else address
    address_file = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()) / "ray" / "ray_current_cluster"
    try:
        address = address_file.read_text().strip()
        host, _, port = address.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
    except (OSError, ValueError):  # No cluster, or a stale address file.
        return None
    return address


def count_local_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def pack_gpu_requests(bundles: Iterable[Mapping[str, float]], gpu_count: int) -> list[float] | None:
    """The free fraction of each GPU after placing the bundles, or None if they do not fit.

    Ray never splits a fractional request across GPUs, so three requests of 0.6 need three GPUs.
    """
    free = [1.0] * gpu_count
    for request in sorted(filter(None, (bundle.get("GPU", 0) for bundle in bundles)), reverse=True):
        index = next((index for index, fraction in enumerate(free) if fraction >= request), None)
        if index is None:
            return None
        free[index] = round(free[index] - request, 4)
    return free


def check_resources(config: RLConfig) -> None:
    """Reject what this machine can never schedule. On a cluster, which may autoscale, RL waits instead."""
    if get_cluster_address() is not None:
        return
    for key, count in (("workers", config.workers), ("learners", config.learners)):
        if count > count_local_cpus():
            raise AltransError(
                f"rl.{key} is {count}, but this machine can schedule {count_local_cpus()}: each takes a CPU"
            )
    if gpu_total := sum(bundle["GPU"] for bundle in config.bundles):
        import torch

        if pack_gpu_requests(config.bundles, torch.cuda.device_count()) is None:
            raise AltransError(
                f"rl.gpus_per_worker and rl.gpus_per_learner ask for {gpu_total:g} GPUs in all, but this machine "
                f"has {torch.cuda.device_count()}, and each request must fit on a single GPU"
            )


def prepare_environment() -> None:
    """Set the variables that Ray reads on import."""
    set_environment(RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
    if get_cluster_address() is None:
        set_environment(
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Listen on loopback only.
            RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
            RAY_worker_niceness="0",  # Otherwise any other busy process starves the workers.
            RAY_AUTH_MODE="token",  # Other users of the machine can reach loopback too.
        )
        set_default_environment(RAY_AUTH_TOKEN=secrets.token_hex(32))


@contextmanager
def connect_to_ray(cpu_count: int) -> Iterator[None]:
    """Keep Ray initialized for the duration of the block. An existing connection is reused and left open."""
    prepare_environment()
    import ray

    if ray.is_initialized():
        yield
        return
    # Ray puts Unix sockets there, and paths under TMPDIR may exceed their length limit.
    with tempfile.TemporaryDirectory(prefix="altrans-", dir="/tmp") as temporary_directory:
        try:
            if address := get_cluster_address():
                _join_cluster(address)
            else:
                _start_local_ray(cpu_count, Path(temporary_directory))
            yield
        finally:
            ray.shutdown(wait_for_processes=True)


def _join_cluster(address: str) -> None:
    import ray

    # Ray rejects a variable that both the job's runtime environment and the driver's set.
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}"))
    job_variables = job.get("runtime_env", {}).get("env_vars", {})
    variables = {name: value for name, value in TELEMETRY_OPT_OUTS.items() if name not in job_variables}
    ray.init(address, logging_level=logging.ERROR, runtime_env={"env_vars": variables})


def _start_local_ray(cpu_count: int, temporary_directory: Path) -> None:
    import ray
    from ray._private.ray_constants import ENABLE_RAY_CLUSTER

    if ENABLE_RAY_CLUSTER:
        raise AltransError(
            "Ray was imported set to listen on the network: call ray.init() yourself, or import it later"
        )
    # A head node queries the cloud providers' metadata addresses unless this file is in its HOME.
    (temporary_directory / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    python_path = os.pathsep.join(map(os.path.abspath, sys.path))
    worker_variables = {"HOME": str(Path.home()), "PYTHONPATH": python_path, **TELEMETRY_OPT_OUTS}
    with override_environment(HOME=str(temporary_directory)):
        try:
            ray.init(
                "local",
                num_cpus=cpu_count,
                include_dashboard=False,
                logging_level=logging.ERROR,
                runtime_env={"env_vars": worker_variables},
                _temp_dir=str(temporary_directory),
            )
        except Exception as error:  # Ray raises a plain Exception when its 30 s startup timeout expires.
            raise AltransError(f"Ray did not start, perhaps because the machine is busy: {error}") from error
