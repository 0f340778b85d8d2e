"""Runs a command on the head of a Ray cluster whose nodes are network namespaces joined by `tc tbf` links.

    python benchmarks/namespace_cluster.py NODE_COUNT RATE COMMAND...

It needs Linux, iproute2 and util-linux. The namespaces have no route out, and end with this process.
"""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

INTERFACE = "eth0"
RAY_PORT = 6379
_OBJECT_STORE_BYTES = 2_000_000_000


def get_address(node_index: int) -> str:
    """Node 0 is the head."""
    return f"10.77.0.{node_index + 1}"


def run_shell(script: str, prefix: tuple[str, ...] = ()) -> None:
    subprocess.run([*prefix, "sh", "-ec", script], check=True)


def create_node(index: int, rate: str) -> tuple[str, ...]:
    """Returns the command prefix that enters the node's namespace."""
    holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
    while Path(f"/proc/{holder.pid}/ns/net").readlink() == Path("/proc/self/ns/net").readlink():
        time.sleep(0.01)
    prefix = "nsenter", f"--net=/proc/{holder.pid}/ns/net"
    # Without segmentation offload, the counters include the headers of every packet.
    shape = f"ip link set $dev gso_max_segs 1 up; tc qdisc add dev $dev root tbf rate {rate} burst 256kb latency 50ms"
    run_shell(f"ip link add port{index} master switch type veth peer name {INTERFACE} netns {holder.pid}")
    run_shell(f"dev=port{index}; {shape}")
    run_shell(
        f"dev={INTERFACE}; ip link set lo up; ip address add {get_address(index)}/24 dev $dev; {shape}",
        prefix,
    )
    return prefix


def run_on_cluster(node_count: int, rate: str, command: list[str], scratch: Path) -> int:
    run_shell("ip link add switch type bridge; ip link set switch up")
    # Without this file in its home directory, a Ray head queries the cloud providers' metadata addresses.
    (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    environment = os.environ | {
        "HOME": str(scratch),
        "XDG_CACHE_HOME": cache,
        "HF_HUB_OFFLINE": "1",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_worker_niceness": "0",
    }
    prefixes = [create_node(index, rate) for index in range(node_count + 1)]
    head = ["--head", f"--port={RAY_PORT}", "--include-dashboard=false", f"--temp-dir={scratch}"]
    for index, prefix in enumerate(prefixes):
        role = [f"--address={get_address(0)}:{RAY_PORT}"] if index else head
        resources = ["--num-cpus=8", "--num-gpus=0", f"--object-store-memory={_OBJECT_STORE_BYTES}"]
        start = [
            str(Path(sys.executable).with_name("ray")),
            "start",
            f"--node-ip-address={get_address(index)}",
        ]
        subprocess.run(
            [*prefix, *start, *role, *resources], env=environment, stdout=subprocess.DEVNULL, check=True
        )
    return subprocess.call([*prefixes[0], *command], env=environment)


def main() -> None:
    if (
        os.getpid() != 1
    ):  # As the first process of a PID namespace, it takes all of Ray's with it when it exits.
        flags = [
            "--net",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
            *["--map-root-user"] * bool(os.getuid()),
        ]
        with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # A short path, since it holds Unix sockets.
            sys.exit(subprocess.call(["unshare", *flags, sys.executable, __file__, scratch, *sys.argv[1:]]))
    scratch, node_count, rate, *command = sys.argv[1:]
    sys.exit(run_on_cluster(int(node_count), rate, command, Path(scratch)))


if __name__ == "__main__":
    main()
