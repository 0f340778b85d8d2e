"""Helpers for the servers that tests start on loopback and stop by process id."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import pytest


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def skip_or_fail(reason):
    """A missing prerequisite skips the test locally, and fails it in CI."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def wait_until(condition, process=None, log=None, timeout_s=600):
    """Poll `condition`. On a timeout, or if `process` exits first, fail with the end of `log`."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        is_running = process is None or process.poll() is None
        if not (is_running and time.monotonic() < deadline) and not condition():
            pytest.fail(log.read_text()[-6000:] if log else f"condition not met within timeout_s={timeout_s}")
        time.sleep(0.2 if process else 0.02)


def kill_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def run_process(command, log, **options):
    with log.open("w") as output:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        kill_process_tree(process)


def get_socket_addresses(process):
    """The local and remote IP addresses of all the process's sockets."""
    endpoints = (
        end for connection in process.net_connections() for end in (connection.laddr, connection.raddr)
    )
    return {endpoint.ip.removeprefix("::ffff:") for endpoint in endpoints if endpoint}
