"""The Ray resources that a sweep's trials reserve. Ray must be initialized."""

import math
from collections.abc import Sequence

import ray

from altrans.cluster.config import TrainConfig
from altrans.cluster.ray_runtime import count_local_cpus, pack_gpu_requests
from altrans.errors import AltransError


def get_worker_bundles(config: TrainConfig) -> list[dict[str, float]]:
    return config.rl.bundles if config.rl.epochs else []


def check_cluster_capacity(configs: Sequence[TrainConfig]) -> None:
    """Tune would wait forever for a trial that it cannot place."""
    cpu_count, gpu_count = (int(ray.cluster_resources().get(name, 0)) for name in ("CPU", "GPU"))
    for bundles in map(get_worker_bundles, configs):
        cpus, gpus = (sum(bundle[name] for bundle in bundles) for name in ("CPU", "GPU"))
        if cpus > cpu_count or pack_gpu_requests(bundles, gpu_count) is None:
            raise AltransError(
                f"a trial needs {cpus:g} CPUs and {gpus:g} GPUs, but the cluster has {cpu_count} and {gpu_count}: "
                "lower rl.workers or, if the cluster autoscales, give sweep.wait_for_nodes=true"
            )


def count_concurrent_trials(configs: Sequence[TrainConfig]) -> int:
    """An upper bound, from the cluster's CPUs and this node's."""
    min_cpus = min(sum(bundle["CPU"] for bundle in get_worker_bundles(config)) for config in configs)
    capacity = int(ray.cluster_resources().get("CPU", 0) // min_cpus) if min_cpus else 0
    return min(len(configs), count_local_cpus(), capacity or len(configs))


def build_trial_bundles(
    config: TrainConfig, concurrent_trials: int, gpus_per_trial: float | None
) -> list[dict[str, float]]:
    """The bundle of the trial's driver, followed by those of its workers and learners.

    The driver is pinned to this node, which may be the only one that sees the sweep directory. It reserves no
    CPU, because it mostly waits for its workers and a head node may offer none.
    """
    node_id = ray.get_runtime_context().get_node_id()
    node_gpus = next(node for node in ray.nodes() if node["NodeID"] == node_id)["Resources"].get("GPU", 0)
    worker_bundles = get_worker_bundles(config)
    free_fractions = pack_gpu_requests(worker_bundles, int(ray.cluster_resources().get("GPU", 0)))
    # If the workers do not fit yet, the cluster must grow to place them, which leaves this node's GPUs free.
    available = max(free_fractions or [1.0]) if node_gpus else 0.0
    if gpus_per_trial is None:
        trials_per_gpu = math.ceil(concurrent_trials / max(node_gpus, 1))
        gpus_per_trial = min(10_000 // trials_per_gpu / 10_000, available)  # Ray's resolution is 0.0001.
    elif gpus_per_trial > available:
        raise AltransError(
            f"sweep.gpus_per_trial is {gpus_per_trial:g}, but this node has {available:g} of a GPU for a trial"
        )
    return [{f"node:{ray.util.get_node_ip_address()}": 0.001, "GPU": gpus_per_trial}, *worker_bundles]
