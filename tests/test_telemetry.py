"""Commands run under strace, which also sees native code and child processes, in a namespace with only loopback."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from huggingface_hub.constants import HF_HUB_CACHE
from servers import skip_or_fail
from tiny_models import SENTENCE_PAIRS

import altrans
from altrans.classroom.report.embeddings import load_encoder
from altrans.rewards.languagetool.server import ensure_jar_directory

pytestmark = pytest.mark.slow

UNSHARE = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
STRACE = [
    "strace",
    "-f",
    "--seccomp-bpf",
    "-qq",
    "--signal=none",
    "-e",
    "trace=connect,sendto,sendmsg,sendmmsg",
    "-s",
    "0",
]
SOCKET_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\)[^"}]*"([^"]+)"')
DNS_PORT = "53"
ESSAY = "He go home every day. She has cat. They was happy."

SERVE_AND_REQUEST = """
import subprocess, sys, urllib.request
server = subprocess.Popen([sys.executable, "-m", "altrans", "serve", *sys.argv[1:]], stdout=subprocess.PIPE, text=True)
try:
    url = server.stdout.readline().split()[-1]
    print(urllib.request.urlopen(url + "/v2/check", b"language=en&text=They was happy.").read().decode())
finally:
    server.terminate()
    server.wait()
"""


class Sandbox:
    """Runs Python with an empty home directory and no inherited opt-out. ONNX Runtime treats `CI` as one."""

    def __init__(self, directory):
        self.directory, self.home, self.trace = directory, directory / "home", directory / "trace"
        self.home.mkdir()
        self.environment = {
            "HOME": str(self.home),
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(Path(altrans.__file__).parents[1]),
            "ALTRANS_CACHE": str(directory / "cache"),
            "HF_HUB_CACHE": HF_HUB_CACHE,
            "RAY_ADDRESS": "local",
            "OMP_NUM_THREADS": "1",
        }

    def run_python(self, *arguments):
        start_loopback = ["sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]
        command = [*UNSHARE, *start_loopback, *STRACE, "-A", "-o", self.trace, sys.executable, *arguments]
        result = subprocess.run(
            command, cwd=self.directory, env=self.environment, capture_output=True, text=True, timeout=1200
        )
        assert result.returncode == 0, result.stderr
        return result

    def find_outside_addresses(self):
        """A DNS query counts even if the resolver is on loopback."""
        return {
            (host, port)
            for port, host in SOCKET_ADDRESS.findall(self.trace.read_text())
            if port == DNS_PORT or not is_local_address(ipaddress.ip_address(host.removeprefix("::ffff:")))
        }

    def list_home_files(self):
        """All files except Matplotlib's font list and W&B's local log."""
        files = (path.relative_to(self.home) for path in self.home.rglob("*") if path.is_file())
        return [path for path in files if not path.match("matplotlib/*") and not path.match("wandb/logs/*")]


def is_local_address(address):
    return address.is_loopback or address.is_unspecified


@pytest.fixture
def sandbox(tmp_path):
    if (
        not all(map(shutil.which, ("unshare", "strace", "ip")))
        or subprocess.run([*UNSHARE, "true"]).returncode
    ):
        skip_or_fail("this test needs strace, iproute2 and permission to create a network namespace")
    return Sandbox(tmp_path)


def test_sandbox_detects_the_telemetry_of_onnxruntime_without_altrans(sandbox):
    wait_for_upload = (
        "import onnxruntime, pathlib, time; end = time.monotonic() + 120\n"
        "while 'htons(' not in pathlib.Path('trace').read_text() and time.monotonic() < end: time.sleep(0.2)"
    )
    sandbox.run_python("-c", wait_for_upload)
    assert sandbox.find_outside_addresses()
    assert "deviceid" in [path.name for path in sandbox.list_home_files()]


def test_commands_attempt_no_outside_connection_and_store_no_device_id(sandbox, encoder):
    # Download the default judges' models, the report's encoder and LanguageTool outside the namespace.
    altrans.score(["He go to the shop."], ["He goes to the bank."])
    load_encoder()
    jars = ensure_jar_directory()
    (sandbox.directory / "cache/languagetool").mkdir(parents=True)
    (sandbox.directory / "cache/languagetool" / jars.name).symlink_to(jars)

    rows = "".join(f"{draft}\t{correction}\n" for draft, correction in SENTENCE_PAIRS)
    (sandbox.directory / "pairs.tsv").write_text(f"draft\tcorrection\n{rows}")
    (sandbox.directory / "essays").mkdir()
    (sandbox.directory / "essays/ann.txt").write_text(ESSAY)
    recipe = {
        "network": {"encoder": encoder, "adapter_size": 16, "head_size": 32},
        "data": ["pairs.tsv"],
        "warm_start": {"epochs": 5},
        "rl": {"epochs": 1, "workers": 1, "evaluations": 1},
        "rewards": {"grammar": {"judges": {"languagetool": {}}}},
        "tracking": {"mlflow": "sqlite:///mlflow.db", "wandb": "offline"},
    }
    (sandbox.directory / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    commands = [
        ["-m", "altrans", "train", "recipe.yaml", "--out", "run"],
        ["-m", "altrans", "export", "run", "--out", "export"],
        ["-m", "altrans", "correct", "essays/ann.txt", "--policy", "run"],
        ["-c", SERVE_AND_REQUEST, "--policy", "export", "--port", "0", "--classroom", "classroom"],
        ["-m", "altrans", "report", "essays", "--policy", "export", "--out", "report"],
    ]
    for command in commands:
        sandbox.run_python(*command)
        assert sandbox.find_outside_addresses() == set(), command
        assert sandbox.list_home_files() == [], command
    assert '"127.0.0.1"' in sandbox.trace.read_text()


@pytest.mark.parametrize(
    ("imports", "expects_events"), [("onnxruntime", True), ("onnxruntime, altrans", False)]
)
def test_sessions_are_not_recorded_if_onnxruntime_was_imported_first(sandbox, imports, expects_events):
    # ONNX Runtime records about one session in 100.
    program = (
        f"import {imports}, onnxruntime.datasets\n"
        "for _ in range(2000): onnxruntime.InferenceSession(onnxruntime.datasets.get_example('sigmoid.onnx'))"
    )
    stderr = sandbox.run_python("-c", program).stderr
    queued_events = b"".join((sandbox.home / path).read_bytes() for path in sandbox.list_home_files())
    assert (b"SessionCreation" in queued_events) == expects_events
    assert ("import altrans first" in stderr) != expects_events
