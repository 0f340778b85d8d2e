import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from servers import skip_or_fail
from typer.testing import CliRunner

from altrans.classroom.store import FeedbackStore
from altrans.cli import app
from altrans.errors import AltransError

MAIN_WITHOUT_EXTRAS = (
    "import sys; sys.modules.update(torch=None, ray=None, zttp=None); import altrans.cli; altrans.cli.main()"
)


@contextmanager
def run_serve_command(launcher, policy, directory, *options):
    command = [
        sys.executable,
        *launcher,
        "serve",
        "--policy",
        policy,
        "--port",
        "0",
        "--classroom",
        directory,
    ]
    stderr_path = directory / "stderr.txt"
    with (
        stderr_path.open("w") as stderr,
        subprocess.Popen([*command, *options], stdout=subprocess.PIPE, stderr=stderr, text=True) as server,
    ):
        try:
            url = next((line.split()[-1] for line in server.stdout if line.startswith("Serving at")), None)
            assert url, stderr_path.read_text()
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield server, client
        finally:
            server.terminate()
            (directory / "stdout.txt").write_text(server.communicate(timeout=90)[0])


def create_feedback(index):
    return {
        "writer": "Ana",
        "verdict": "rewrite",
        "draft": f"Number {index} are odd.",
        "suggestion": "It is.",
    }


def assert_java_client_gets_matches(client):
    """The second request reuses the connection, and its body spans many TCP segments."""
    if not shutil.which("java"):
        skip_or_fail("java is not on PATH")
    markup_lengths = [0, 100_000]
    documents = [
        json.dumps({"annotation": [{"markup": "%" * n}, {"text": "He go home."}]}) for n in markup_lengths
    ]
    command = ["java", Path(__file__).with_name("CheckClient.java"), str(client.base_url), *documents]
    output = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
    responses = [json.loads(line.decode(errors="replace")) for line in output.splitlines()]
    assert [[match["offset"] for match in response["matches"]] for response in responses] == [[3], [100_003]]


@pytest.mark.slow
def test_plain_server_logs_no_text_and_keeps_acknowledged_feedback_when_killed(miniature_export, tmp_path):
    acknowledged_drafts = []
    with run_serve_command(["-c", MAIN_WITHOUT_EXTRAS], miniature_export, tmp_path) as (server, client):
        assert client.base_url.host == "127.0.0.1"
        assert client.get("/v2/check", params={"text": "He go home. Secret."}).json()["matches"]
        assert_java_client_gets_matches(client)
        with suppress(httpx.TransportError):
            for index in itertools.count():
                client.post("/api/feedback", json=create_feedback(index)).raise_for_status()
                acknowledged_drafts.append(create_feedback(index)["draft"])
                if index == 10:
                    threading.Timer(0.05, server.kill).start()
    stored_drafts = [row.draft for row in FeedbackStore(tmp_path).read_feedback()]
    assert len(acknowledged_drafts) > 10
    assert stored_drafts[: len(acknowledged_drafts)] == acknowledged_drafts
    assert "Secret" not in (tmp_path / "stdout.txt").read_text()
    assert (tmp_path / "stderr.txt").read_text() == ""


@pytest.mark.slow
def test_application_runs_on_ray_serve(miniature_export, tmp_path):
    with run_serve_command(["-m", "altrans"], miniature_export, tmp_path, "--replicas", "1") as (_, client):
        assert client.post("/api/correct", json={"text": "He go home."}).json()["text"] == "He goes home."
        assert client.get("/v2/check", params={"text": "He go home."}).json()["matches"][0]["offset"] == 3
        assert_java_client_gets_matches(client)
        assert client.post("/api/feedback", json=create_feedback(1)).status_code == 201
        assert "<textarea" in client.get("/").text
        assert client.get("/page/main.js").is_success
        assert client.get("/health", headers={"host": "rebound.example"}).status_code == 403
    assert len(FeedbackStore(tmp_path).read_feedback()) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--host", "0.0.0.0"], "requires a key"),
        (["--key", "short"], "at least 16 characters"),
        (["max_queu=3"], "did you mean 'max_queue'"),
    ],
)
def test_unsafe_or_misspelled_settings_are_rejected(arguments, message):
    with pytest.raises(AltransError, match=message):
        CliRunner().invoke(app, ["serve", *arguments], env={"ALTRANS_KEY": None}, catch_exceptions=False)


@pytest.mark.slow
@pytest.mark.parametrize("read_only_name", ["parent", "parent/classroom", "parent/classroom/feedback.sqlite"])
def test_read_only_classroom_is_rejected_at_startup(tmp_path, read_only_name):
    classroom, read_only_path = tmp_path / "parent" / "classroom", tmp_path / read_only_name
    (tmp_path / "parent").mkdir()
    if read_only_name != "parent":
        FeedbackStore(classroom).add_feedback([])
    read_only_path.chmod(0o500)
    # Root ignores file modes unless it drops these capabilities.
    launcher = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    command = [*launcher, sys.executable, "-m", "altrans", "serve", "--port", "0", "--classroom", classroom]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    [line] = result.stderr.splitlines()
    assert result.returncode == 2
    assert f"classroom directory {classroom}: {read_only_path} is read-only" in line


def test_classroom_that_is_a_file_is_rejected_at_startup(tmp_path):
    (path := tmp_path / "notes.txt").touch()
    with pytest.raises(OSError, match=r"notes\.txt is not a directory"):
        CliRunner().invoke(app, ["serve", "--port", "0", "--classroom", str(path)], catch_exceptions=False)
