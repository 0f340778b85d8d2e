"""From the starter corpus to a corrected sentence, through the command line and an embedded Ray."""

import ipaddress
import itertools
import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest
import torch
import yaml
from media.pictures_for_tests import save_tiny_dinov2, write_image
from servers import get_socket_addresses, skip_or_fail

from altrans.agents.export.exporter import export_policy
from altrans.agents.policy import Policy
from altrans.checker.runtime import OnnxNetwork
from altrans.cluster.runs.checkpoints import read_latest_checkpoint, save_checkpoint
from altrans.cluster.runs.run_directory import RunDirectory
from altrans.models.picture_features import PictureFeatures
from altrans.rewards.languagetool.server import ensure_jar_directory
from altrans.text.decoding import IterativeDecoder

pytestmark = pytest.mark.slow

ALTRANS = [sys.executable, "-m", "altrans"]
JUDGE_SOURCE = """
from pathlib import Path
from altrans.rewards.languagetool.judge import LanguageToolJudge

class NeutralJudge:
    def __init__(self):
        self.server = Path(__file__).with_name("with_java").exists() and LanguageToolJudge()

    def __call__(self, batch):
        return [0.0 for r in batch]
"""
PERTURBED_WEIGHT = "detection.bias"


class MonitoredCommand:
    """Runs a command, and records its descendant processes and their socket addresses."""

    def __init__(self, arguments, directory, interrupt_when=lambda: False, signal_number=signal.SIGINT):
        environment = {
            **os.environ,
            "HOME": str(directory / "home"),
            "ALTRANS_CACHE": str(directory / "cache"),
        }
        environment = {name: value for name, value in environment.items() if not name.startswith("RAY_")}
        environment["RAY_TMPDIR"] = str(directory)  # Where it would look for a cluster to join.
        self.processes, self.addresses, self.names = set(), set(), set()
        with (directory / "output.txt").open("w+") as output:
            command = psutil.Popen(
                [*ALTRANS, *arguments], cwd=directory, env=environment, stdout=output, stderr=output
            )
            interrupted = False
            for poll_index in itertools.takewhile(lambda _: command.poll() is None, itertools.count()):
                if poll_index % 3 == 0:  # Listing sockets is slow.
                    self._record_processes(command)
                if not interrupted and (interrupted := interrupt_when()):
                    self._record_processes(command)
                    command.send_signal(signal_number)
                time.sleep(0.4)
            output.seek(0)
            self.output, self.exit_code = output.read(), command.returncode

    def _record_processes(self, command):
        with suppress(psutil.Error):
            for process in [command, *command.children(recursive=True)]:
                self.processes.add(process)
                self.names.add(process.name())
                self.addresses |= get_socket_addresses(process)

    def wait_for_exit(self, ignored_names=()):
        for _ in range(300):
            if not (alive := [process for process in self.processes if is_running(process, ignored_names)]):
                break
            time.sleep(0.2)
        return alive


def is_running(process, ignored_names):
    with suppress(psutil.NoSuchProcess):
        return (
            process.is_running()
            and process.status() != psutil.STATUS_ZOMBIE
            and process.name() not in ignored_names
        )
    return False


@pytest.fixture(scope="module")
def directory(tmp_path_factory, encoder):
    directory = tmp_path_factory.mktemp("end_to_end")
    (directory / "home").mkdir()
    (directory / "my_judges.py").write_text(JUDGE_SOURCE)
    config = {
        "network": {"encoder": encoder, "adapter_size": 16, "head_size": 32},
        "pictures": {"encoder": str(save_tiny_dinov2(directory / "image_encoder"))},
        # An aligner on a random image encoder makes no edits, so this run covers cross-attention fusion.
        "aligner": {"epochs": 0},
        "checkpoint_minutes": 0.01,
        "held_out": {"max_sentences": 60},
        "warm_start": {"epochs": 3, "learning_rate": 0.005},
        "convex": {"epochs": 0.1},
        # This module tests processes and restarts; test_learning.py tests that RL learns. The low
        # rate keeps the policy near its checkpoint, so that a failed restore is visible.
        "rl": {"epochs": 0.5, "workers": 1, "evaluations": 1, "estimator": "sampled", "learning_rate": 1e-7},
        "rewards": {
            "grammar": {"judges": {"masked_lm": {"options": {"model": encoder}}}},
            "coherence": {"judges": {"meaning": {"options": {"model": encoder}}}},
            "tone": {"judges": {"neutral": {"class": "my_judges.NeutralJudge", "preference": False}}},
        },
    }
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    return directory


def has_rl_checkpoint(directory, after_update):
    metrics = directory / "run" / "metrics.jsonl"
    if not (metrics.exists() and '"staleness"' in metrics.read_text()):
        return False
    state = read_latest_checkpoint(directory / "run" / "checkpoints")
    return "convex" in state.phases_done and state.position and state.position["updates"] > after_update


@pytest.fixture(scope="module")
def killed_run(directory):
    """A run killed during RL. Its checkpoint is then perturbed, so that only a real restore reproduces it."""
    if shutil.which("java"):
        jars = ensure_jar_directory()
        (directory / "cache" / "languagetool").mkdir(parents=True)
        (directory / "cache" / "languagetool" / jars.name).symlink_to(jars)
        (directory / "with_java").touch()
    arguments = ["train", "config.yaml", "--out", "run"]
    command = MonitoredCommand(
        arguments, directory, lambda: has_rl_checkpoint(directory, 0), signal_number=signal.SIGKILL
    )
    assert command.exit_code == -signal.SIGKILL, command.output
    # Ray's two idle agents first spend a minute trying to report that their node has died.
    survivors = command.wait_for_exit(ignored_names=("ray::DashboardAgent", "ray::RuntimeEnvAgent"))
    (directory / "with_java").unlink(missing_ok=True)
    state = read_latest_checkpoint(directory / "run" / "checkpoints")
    state.weights[PERTURBED_WEIGHT] += 0.01
    state.optimiser["state"][0]["step"] += 1000
    save_checkpoint(directory / "run" / "checkpoints", state)
    return SimpleNamespace(names=command.names, survivors=survivors, state=state)


@pytest.fixture(scope="module")
def interrupted_run(directory, killed_run):
    updates = killed_run.state.position["updates"]
    command = MonitoredCommand(
        ["train", "--out", "run", "--resume"], directory, lambda: has_rl_checkpoint(directory, updates)
    )
    return command, read_latest_checkpoint(directory / "run" / "checkpoints")


@pytest.fixture(scope="module")
def resumed_run(directory, interrupted_run):
    command = MonitoredCommand(["train", "checkpoint_minutes=5", "--out", "run", "--resume"], directory)
    assert command.exit_code == 0, command.output
    return command


def test_workers_and_java_exit_with_driver(killed_run):
    assert killed_run.survivors == []
    assert any(name.startswith("ray::") for name in killed_run.names)
    if not shutil.which("java"):
        skip_or_fail("Java is not installed")
    assert "java" in killed_run.names


def test_rl_restores_weights_optimizer_reference_and_position_after_sigkill(killed_run, interrupted_run):
    before, after = killed_run.state, interrupted_run[1]
    assert (after.weights[PERTURBED_WEIGHT] - before.weights[PERTURBED_WEIGHT]).abs().max() < 0.001
    assert any(not weight.equal(before.weights[name]) for name, weight in after.weights.items())
    # At each of the two checkpoints, one update may be applied but not yet counted.
    assert after.optimiser["state"][0]["step"].item() - after.position["updates"] in (1000, 1001, 1002)
    torch.testing.assert_close(after.reference, before.reference, rtol=0, atol=0)
    positions = [(state.position["pool"], state.position["batch"]) for state in (before, after)]
    assert positions[0] < positions[1]
    assert after.position["sentences"] > before.position["sentences"]
    assert after.sentences == before.sentences > 0


def test_sigint_saves_and_run_resumes(directory, interrupted_run, resumed_run):
    command, saved = interrupted_run
    assert command.exit_code == 130, command.output
    assert "Traceback" not in command.output
    assert saved.phases_done == ["warm_start", "convex"]
    final = read_latest_checkpoint(directory / "run" / "checkpoints")
    assert final.phases_done == ["warm_start", "convex", "rl"]
    assert all(weight.equal(final.reference[name]) for name, weight in saved.reference.items())
    assert "warm start:" not in resumed_run.output.replace("Held-out, warm start:", "")


def test_local_ray_uses_only_loopback_and_leaves_no_processes(directory, interrupted_run, resumed_run):
    for command in (interrupted_run[0], resumed_run):
        assert len(command.processes) > 4
        assert command.wait_for_exit() == []
        assert command.addresses
        assert [
            address for address in command.addresses if not ipaddress.ip_address(address).is_loopback
        ] == []
    assert [path.name for path in (directory / "home").iterdir() if "ray" in path.name] == []


def test_summary_shows_evaluations_samples_and_ineffective_judge(resumed_run):
    summary = resumed_run.output.partition("Before and after")[2]
    assert "warm start" in summary
    assert "{+" in summary.partition("Sample corrections")[2]
    assert "RL has learned nothing from the judge tone.neutral" in summary
    assert summary.endswith("altrans inspect run\n")


def test_every_reward_term_is_logged_and_charted(directory, resumed_run):
    rows = [row for row in RunDirectory(directory / "run").read_metrics() if "staleness" in row]
    for name in (
        "reward/grammar",
        "reward/coherence",
        "reward/visual",
        "judge_seconds/tone.neutral",
        "kl",
    ):
        assert any(row[name] for row in rows), name
    assert (directory / "run" / "report.html").read_text().count("<svg") == 10
    assert list((directory / "run" / "tensorboard").glob("events.*"))


def test_export_encodes_images_as_training_did(directory, resumed_run, monkeypatch):
    monkeypatch.setenv("ALTRANS_CACHE", str(directory / "cache"))
    export_policy(directory / "run" / "policy", directory / "policy")
    image = write_image(directory / "red.png", "red")
    policy = Policy.from_directory(directory / "run" / "policy", dtype=torch.float32)
    network = OnnxNetwork(directory / "policy", policy.manifest)
    [features] = PictureFeatures(policy.manifest.vision.config)([image])
    assert network.encode_image(image) == pytest.approx(features, abs=0.1)
    exported = IterativeDecoder(policy.featurizer, policy.manifest.vocabulary, network.predict_batch)
    (with_image, text_only), (trained, _) = (
        decoder.predict_texts(["A blue circle."] * 2, [features, None])
        for decoder in (exported, policy.create_decoder())
    )
    assert abs(with_image.error - trained.error).max() < abs(with_image.error - text_only.error).max() / 3
