"""The files that describe clusters, as far as they can be checked without one."""

import json
import re
import shlex
import tomllib
from importlib.resources import files
from pathlib import Path

import jsonschema
import ray
import typer
import yaml

from altrans.cli import app
from altrans.cluster.config import load_config
from altrans.commands.train import resolve_config_arguments
from altrans.storage import get_local_path

ROOT = Path(__file__).parents[2]
JOB, VMS = (yaml.safe_load((ROOT / "cluster" / name).read_text()) for name in ("rayjob.yaml", "vms.yaml"))
DOCKERFILE = (ROOT / "cluster" / "Dockerfile").read_text()


def load_job_config():
    words = shlex.split(JOB["spec"]["entrypoint"])
    assert words[:4] == ["python", "-m", "altrans", "train"]
    parameters = typer.main.get_command(app).commands["train"].make_context("train", words[4:]).params
    assert get_local_path(parameters["output"]) is None
    return load_config(*resolve_config_arguments(**parameters))


def test_rayjob_can_scale_to_fit_its_run():
    config, cluster = load_job_config(), JOB["spec"]["rayClusterSpec"]
    capacity = {
        (group["groupName"], resource): group["maxReplicas"] * int(amount)
        for group in cluster["workerGroupSpecs"]
        for resource, amount in group["template"]["spec"]["containers"][0]["resources"]["limits"].items()
        if resource != "memory"
    }
    assert capacity["workers", "cpu"] >= config.rl.workers
    assert capacity["learners", "nvidia.com/gpu"] >= config.rl.learners * config.rl.gpus_per_learner > 0
    [head] = cluster["headGroupSpec"]["template"]["spec"]["containers"]
    assert head["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert get_local_path(config.data[0].path) is None
    assert cluster["rayVersion"].split(".")[:2] == ray.__version__.split(".")[:2]


def test_vm_cluster_matches_ray_schema_and_fits_the_same_run():
    jsonschema.validate(VMS, json.loads(files("ray").joinpath("autoscaler", "ray-schema.json").read_text()))
    rl, types = load_job_config().rl, VMS["available_node_types"]
    workers, learners = types["workers"], types["learners"]
    assert types[VMS["head_node_type"]]["resources"]["GPU"] == 1
    assert all("ubuntu-24.04" in node_type["node_config"]["ImageId"] for node_type in types.values())
    assert workers["max_workers"] * workers["resources"]["CPU"] >= rl.workers
    assert learners["max_workers"] * learners["resources"]["GPU"] >= rl.learners * rl.gpus_per_learner
    assert VMS["max_workers"] >= workers["max_workers"] + learners["max_workers"]


def test_dockerfile_copies_all_package_sources():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    expected = {
        "pyproject.toml",
        "constraints.txt",
        project["project"]["readme"],
        *project["tool"]["setuptools"]["package-dir"].values(),
    }
    copies = re.findall(r"^COPY (.+) \S+$", DOCKERFILE, re.MULTILINE)
    assert set(" ".join(copies).split()) == expected


def test_image_has_the_project_python_and_declares_the_home_of_its_user():
    assert f"FROM python:{(ROOT / '.python-version').read_text().strip()}-slim" in DOCKERFILE
    user = re.search(r"^USER (\w+)$", DOCKERFILE, re.MULTILINE)[1]
    assert f"ENV HOME=/home/{user}\n" in DOCKERFILE
