"""`ray job submit` from a checkout, as docs/clusters.md gives it, on two nodes with token authentication.

The second node is in a mount namespace that hides the driver's files. It joins mid-run, and is then lost.
"""

import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import httpx
import joblib
import pytest
import yaml
from media.pictures_for_tests import save_tiny_dinov2
from servers import find_free_port, kill_process_tree, run_process, skip_or_fail, wait_until

from altrans.cluster.config import load_config
from altrans.cluster.runs.checkpoints import read_latest_checkpoint
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.cluster.train.launch import run_training
from altrans.errors import AltransError

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
UNSHARE = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
SOURCES = ("altrans", "agents", "cluster", "configs", "envs", "rewards")
BATCH_SIZE, EPOCHS = 8, 0.15
# `ray start --address` joins only by the machine's network address. This is how `ray.cluster_utils` adds a node.
SECOND_NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

settings = RayParams(
    gcs_address=f"127.0.0.1:{sys.argv[1]}", node_ip_address="127.0.0.1", dashboard_agent_listen_port=int(sys.argv[2]),
    num_cpus=1, object_store_memory=200_000_000, min_worker_port=0, max_worker_port=0,
)
node = Node(settings, head=False, spawn_reaper=False)
while True:
    signal.pause()
"""


def read_documented_command():
    """The manual's command, up to the arguments of `altrans train`."""
    manual = (ROOT / "docs" / "clusters.md").read_text().replace("\\\n", "")
    return shlex.split(re.search(r"^ray job submit .*? altrans train", manual, re.MULTILINE)[0])


def create_checkout(directory):
    """It has a custom judge, and files in `.venv`, `data` and `runs` that exceed Ray's upload limit."""
    for name in SOURCES:
        shutil.copytree(ROOT / name, directory / name, symlinks=True)
    shutil.copy(ROOT / "tests" / "recording_judge.py", directory / "custom_judges.py")
    for name in (".venv", "data", "runs"):
        (directory / name).mkdir()
        with (directory / name / "large").open("wb") as file:
            file.truncate(101 << 20)


def create_config(head_directory, encoder):
    encoder = str(shutil.copytree(encoder, head_directory / "encoder"))
    return {
        "network": {"encoder": encoder, "adapter_size": 16, "head_size": 32},
        "pictures": {"encoder": str(save_tiny_dinov2(head_directory / "image_encoder"))},
        "held_out": {"max_sentences": 10},
        "unfrozen_picture_layers": 1,
        "aligner": {"epochs": 0.5},
        "warm_start": {"epochs": 0.05},
        "rl": {
            **{"epochs": EPOCHS, "episodes_per_update": BATCH_SIZE, "workers": 2, "evaluations": 1},
            **{"estimator": "sampled", "learning_rate": 1e-7},
        },
        "rewards": {
            "grammar": {"judges": {"masked_lm": {"options": {"model": encoder}}}},
            "coherence": {"weight": 0},
            "style": {
                "judges": {"recording": {"class": "custom_judges.RecordingJudge", "preference": False}}
            },
        },
    }


def start_node(name, directory, environment, command, hidden_paths=()):
    home = directory / name
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text(
        "provider: {type: local}\n"
    )  # Otherwise Ray queries cloud metadata addresses.
    if hidden_paths:
        mounts = "".join(f"mount -t tmpfs hidden {shlex.quote(str(path))} && " for path in hidden_paths)
        command = [*UNSHARE, "sh", "-c", f'{mounts}exec "$@"', "sh", *command]
    node_variables = {"HOME": str(home), "ALTRANS_CACHE": str(home / "cache"), "RECORDING_NODE": name}
    return run_process(command, directory / f"{name}.log", env=environment | node_variables, cwd=home)


@pytest.fixture(scope="module")
def job(tmp_path_factory, encoder):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        skip_or_fail("there is no mount namespace in which to hide the driver's files")
    directory = tmp_path_factory.mktemp("job")
    head_directory, checkout = directory / "head", directory / "head" / "checkout"
    log = checkout / "job.log"  # It grows while Ray packs the directory.
    create_checkout(checkout)
    (checkout / "mine.yaml").write_text(yaml.safe_dump(create_config(head_directory, encoder)))
    environment = {
        name: value for name, value in os.environ.items() if name not in ("RAY_ADDRESS", "PYTHONPATH")
    }
    environment |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
        "RECORDING_DIRECTORY": str(directory),
    }
    port, dashboard, run = (
        find_free_port(),
        f"http://127.0.0.1:{find_free_port()}",
        RunDirectory(head_directory / "run"),
    )
    submit = [word.replace("http://127.0.0.1:8265", dashboard) for word in read_documented_command()]
    start_head = [
        *("ray", "start", "--head", "--block", "--disable-usage-stats", "--node-ip-address=127.0.0.1"),
        *(
            f"--port={port}",
            f"--ray-client-server-port={find_free_port()}",
            "--min-worker-port=0",
            "--max-worker-port=0",
        ),
        *("--dashboard-host=127.0.0.1", f"--dashboard-port={httpx.URL(dashboard).port}"),
        *(
            f"--dashboard-agent-listen-port={find_free_port()}",
            "--num-cpus=1",
            "--object-store-memory=200000000",
        ),
    ]
    start_second = [sys.executable, "-c", SECOND_NODE, port, find_free_port()]
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as ray_directory,  # Short, because it holds Unix sockets.
        start_node("head", directory, environment, [*start_head, f"--temp-dir={ray_directory}"]) as head,
    ):
        wait_until(lambda: "--block" in (directory / "head.log").read_text(), head, directory / "head.log")
        unauthenticated_status = httpx.get(f"{dashboard}/api/jobs/", timeout=60, trust_env=False).status_code
        with run_process(
            [*submit, "mine.yaml", "--out", run.path], log, cwd=checkout, env=environment
        ) as client:
            wait_until((directory / "head.blocked").exists, client, log)
            with start_node(
                "second", directory, environment, start_second, hidden_paths=[head_directory, ray_directory]
            ) as second:
                wait_until(
                    lambda: (directory / "second.blocked").exists() or second.poll() is not None, client, log
                )
                assert second.poll() is None, (directory / "second.log").read_text()
                kill_process_tree(second)
            (directory / "head.released").touch()
            assert client.wait(600) == 0, log.read_text()
        [uploaded] = Path(ray_directory).glob("session_latest/runtime_resources/working_dir_files/*/")
        return SimpleNamespace(
            run=run,
            output=log.read_text(),
            calls=[json.loads(line) for line in (directory / "calls.jsonl").read_text().splitlines()],
            uploaded={path.name for path in uploaded.iterdir()} - {"__pycache__"},
            synced_artifacts={path.name for path in directory.glob("second/cache/artifacts/*/*")},
            unauthenticated_status=unauthenticated_status,
        )


def test_job_runs_uploaded_checkout_without_excluded_directories(job):
    assert job.unauthenticated_status == 401
    assert job.uploaded == {"altrans", "custom_judges.py", "mine.yaml"}
    assert all("working_dir_files" in call["package_path"] for call in job.calls)
    assert any(row.get("reward/style", 0) > 0 for row in job.run.read_metrics())


def test_driver_uses_all_cores_and_workers_use_one(job):
    threads = {(call["node"], call["thread_count"]) for call in job.calls}
    assert threads == {("driver", joblib.cpu_count(only_physical_cores=True)), ("head", 1), ("second", 1)}


def test_joining_node_works_without_driver_files(job):
    nodes = [call["node"] for call in job.calls]
    assert nodes.index("head") < nodes.index("second")
    assert {exists for call in job.calls if call["node"] == "second" for exists in call["images_exist"]} == {
        False
    }
    assert job.synced_artifacts == {"encoder", "image_encoder", job.run.aligner.name}


def test_only_in_flight_work_of_lost_node_is_repeated(job):
    sentences = sum(
        int(count.replace(",", "")) for count in re.findall(r"Training on .*: ([\d,]+) sent", job.output)
    )
    rows = job.run.read_metrics()
    rl_sentences = (
        rows[-1]["sentences"] - [row for row in rows if row["phase"] == "warm_start"][-1]["sentences"]
    )
    assert rl_sentences == round(EPOCHS * sentences)
    assert read_latest_checkpoint(job.run.checkpoints).phases_done == ["warm_start", "rl"]


def test_paths_in_job_working_directory_are_rejected(job, recipe, encoder, tmp_path, monkeypatch):
    """In a directory and an environment like those that the real job had."""
    working_directory = tmp_path.joinpath(*Path(job.calls[0]["package_path"]).parts[-6:-2])
    shutil.copytree(encoder, working_directory / "encoder")
    monkeypatch.chdir(working_directory)
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    for out in (None, "run", f"file://{working_directory}/run"):
        with pytest.raises(AltransError, match=r"run.* would be deleted with this job's working directory"):
            run_training(load_config(recipe), out)
    with pytest.raises(AltransError, match="the encoder encoder would be deleted"):
        run_training(load_config(recipe, ["network.encoder=encoder"]), tmp_path / "run")
