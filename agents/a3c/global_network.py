"""The global network of the paper's figure 4. Several learners each hold a copy, and all-reduce their gradients."""

import pickle
import socket
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import psutil
import ray
import torch
from ray.exceptions import ObjectLostError
from torch import distributed, nn

from altrans.agents.a3c.placement import get_node_id, select_actor_device
from altrans.agents.a3c.weight_sync import DeltaEncoder
from altrans.agents.a3c.worker_spec import InitialWeights, WorkerSpec
from altrans.agents.rl.compression import QuantizedVector, Quantizer
from altrans.agents.rl.global_weights import GlobalWeights, sum_gradients
from altrans.agents.rl.objective import Gradient, Objective
from altrans.agents.rl.trajectories import replay
from altrans.environment import set_default_environment


class GlobalNetwork:
    """One learner. Call `initialize` first and then, if there are several, `join_process_group`."""

    def __init__(self, spec: WorkerSpec, rank: int, gpus: float) -> None:
        self._spec, self._config, self._rank, self._gpus = spec, spec.rl, rank, gpus

    def initialize(self, initial: InitialWeights, weights: np.ndarray) -> tuple[str, str]:
        """`weights` are the current trainable weights. Returns this learner's node ID and device."""
        device = select_actor_device(self._gpus)
        if self._config.feed == "trajectories":
            policy, reference, parameters = self._spec.load_policy(initial, device)
            self._objective = Objective(policy.network, reference, self._config)
        else:  # Applying gradients needs no encoder.
            parameters = [
                nn.Parameter(torch.tensor(array, device=device), name in self._spec.trainable_names)
                for name, array in initial.policy.items()
            ]
        self._weights = GlobalWeights(parameters, self._config)
        self._weights.flat.copy_(torch.from_dlpack(weights))
        self._quantizer = Quantizer([p for p in parameters if p.requires_grad], self._config.transfer_bits)
        self._encoder = DeltaEncoder(self._weights.flat, self._quantizer)
        self._buffer = torch.empty_like(self._weights.flat)
        return get_node_id(), device

    def open_rendezvous(self) -> tuple[str, int]:
        """Start the process group's store on this node's Ray address. By default it would bind every interface."""
        host = ray.util.get_node_ip_address()
        listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        port = listener.getsockname()[1]
        self._store = distributed.TCPStore(
            host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
        return host, port

    def join_process_group(self, backend: str, host: str, port: int) -> None:
        node_address = ray.util.get_node_ip_address()
        for interface, addresses in psutil.net_if_addrs().items():
            if any(address.address == node_address for address in addresses):
                set_default_environment(GLOO_SOCKET_IFNAME=interface, NCCL_SOCKET_IFNAME=interface)
        distributed.init_process_group(
            backend,
            store=distributed.TCPStore(host, port) if self._rank else self._store,
            rank=self._rank,
            world_size=self._config.learners,
            timeout=timedelta(minutes=2 * self._config.task_minutes),  # The driver's timeout comes first.
        )

    def prefetch_outputs(self, outputs: list[ray.ObjectRef]) -> None:
        """Pull `outputs` to this node. It runs in its own thread, during updates."""
        ray.wait(outputs, num_returns=len(outputs), timeout=60 * self._config.task_minutes)

    def update_weights(
        self, outputs: list[ray.ObjectRef], learning_rate: float
    ) -> tuple[dict[str, float], np.ndarray | None]:
        """Returns the update's metrics, which are empty if its gradient is not finite, and rank 0's weights."""
        if self._config.feed == "gradients":
            gradients = self._unpack_outputs(outputs)
        else:
            trajectories = list(self._unpack_outputs(outputs))
            gradients = replay(self._objective, trajectories, self._rank, self._config.learners)
        if self._config.learners > 1:
            gradients = iter([_all_reduce_gradient(sum_gradients(gradients, self._buffer))])
        metrics = self._weights.update(gradients, learning_rate)
        return metrics, None if self._rank else self._weights.flat.cpu().numpy()

    def publish_weights(self, restart_chain: bool) -> tuple[None, QuantizedVector | None, np.ndarray]:
        """Returns a completion signal, the delta since the last call unless `restart_chain`, and a snapshot."""
        if restart_chain:
            self._encoder = DeltaEncoder(self._weights.flat, self._quantizer)
        delta = None if restart_chain else self._encoder.encode_delta(self._weights.flat)
        return None, delta, self._encoder.get_snapshot()

    def get_optimizer_state(self) -> dict[str, Any]:
        """On the CPU, since the driver's node may have no GPU."""
        state_dict = self._weights.optimizer.state_dict()
        state = {
            index: {name: tensor.cpu() for name, tensor in moments.items()}
            for index, moments in state_dict["state"].items()
        }
        return {**state_dict, "state": state}

    def load_optimizer_state(self, state_dict: dict[str, Any]) -> None:
        if state_dict:
            self._weights.optimizer.load_state_dict(state_dict)

    def _unpack_outputs(self, outputs: Sequence[ray.ObjectRef]) -> Iterator[Any]:
        for reference in outputs:
            with suppress(ObjectLostError):  # Its node was lost before the transfer.
                match output := ray.get(reference):
                    case bytes():
                        yield from pickle.loads(zlib.decompress(output))
                    case Gradient(flat=QuantizedVector()):
                        yield output._replace(
                            flat=self._quantizer.add_vector(self._buffer.zero_(), output.flat)
                        )
                    case _:
                        yield output


def _all_reduce_gradient(gradient: Gradient) -> Gradient:
    flat, *statistics = gradient
    totals = flat.new_tensor(statistics, dtype=torch.float64)
    try:
        distributed.all_reduce(flat)
        distributed.all_reduce(totals)
        return Gradient._make([flat, *totals.tolist()])
    except RuntimeError as error:  # Gloo raises nothing narrower when a peer is lost.
        raise ConnectionError(f"all-reduce failed: {error}") from error
