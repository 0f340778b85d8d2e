"""Client-side latency and throughput of `altrans serve`, for `correction.py`. Clients share the server's cores."""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import httpx

ESSAY_WORDS = 300
SENTENCES_PER_REQUEST = 3


@contextmanager
def run_server(policy: str) -> Iterator[httpx.Client]:
    """Yield a client of a new server with an empty classroom directory."""
    with tempfile.TemporaryDirectory() as classroom:
        command = [
            sys.executable,
            "-m",
            "altrans",
            "serve",
            "--policy",
            policy,
            "--port",
            "0",
            "--classroom",
            classroom,
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                if not (line := server.stdout.readline()):
                    raise RuntimeError(f"the server exited at startup with status {server.wait()}")
                limits = httpx.Limits(
                    max_connections=None, max_keepalive_connections=None, keepalive_expiry=2
                )
                with httpx.Client(
                    base_url=line.split()[-1], timeout=120, limits=limits, trust_env=False
                ) as client:
                    _time_request(client, "The first request open the connection.")
                    yield client
            finally:
                server.terminate()


def measure_incremental_latency(
    client: httpx.Client, essays: list[list[str]], sentences: Iterator[str]
) -> dict[str, float]:
    """The mean latency of an uncached essay, and of the same essay with its middle sentence replaced."""
    full_s = incremental_s = 0.0
    for essay in essays:
        middle = len(essay) // 2
        full_s += _time_request(client, " ".join(essay))
        incremental_s += _time_request(
            client, " ".join([*essay[:middle], next(sentences), *essay[middle + 1 :]])
        )
    return {
        "essay_ms": 1000 * full_s / len(essays),
        "changed_essay_ms": 1000 * incremental_s / len(essays),
        "change_speedup": full_s / incremental_s,
    }


def measure_throughput(
    client: httpx.Client, sentences: Iterator[str], client_count: int, duration_s: float
) -> tuple[float, int]:
    """Sentences per second and the number of failed requests, with closed-loop clients."""
    lock, start_time = threading.Lock(), time.perf_counter()
    outcomes: list[bool] = []

    def send_requests() -> None:
        while time.perf_counter() < start_time + duration_s:
            with lock:
                text = " ".join(islice(sentences, SENTENCES_PER_REQUEST))
            try:
                _time_request(client, text)
                outcomes.append(True)
            except httpx.HTTPError:
                outcomes.append(False)

    with ThreadPoolExecutor(client_count) as pool:
        for future in [pool.submit(send_requests) for _ in range(client_count)]:
            future.result()
    return SENTENCES_PER_REQUEST * sum(outcomes) / (time.perf_counter() - start_time), outcomes.count(False)


def _time_request(client: httpx.Client, text: str) -> float:
    start_time = time.perf_counter()
    client.post("/api/correct", json={"text": text}).raise_for_status()
    return time.perf_counter() - start_time
