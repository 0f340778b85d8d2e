"""Runs at S3 URIs, against a real S3-compatible server on loopback."""

import http.client
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from fault_injection import train_with_hook
from pyarrow.fs import S3FileSystem
from servers import find_free_port, get_socket_addresses, run_process, skip_or_fail, wait_until

from altrans.cluster.config import load_config
from altrans.cluster.runs.checkpoints import read_latest_checkpoint
from altrans.cluster.runs.remote_run import open_run_directory
from altrans.cluster.train.launch import run_training
from altrans.cluster.train.run_data import load_run_corpus
from altrans.errors import AltransError
from altrans.models.manifest import compute_policy_version, find_policy
from altrans.storage import RemoteDirectory, fetch_local_copy

pytestmark = pytest.mark.slow

OVERRIDES = ["warm_start.epochs=4", "warm_start.evaluations=4"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """SeaweedFS, and the environment with which to reach its bucket `runs`."""
    weed = shutil.which("weed", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if not weed:
        skip_or_fail("SeaweedFS is not installed: run .ci/seaweedfs")
    directory, secret = tmp_path_factory.mktemp("s3"), secrets.token_hex(16)
    keys = {
        "name": "tests",
        "credentials": [{"accessKey": "tests", "secretKey": secret}],
        "actions": ["Admin"],
    }
    (directory / "keys.json").write_text(json.dumps({"identities": [keys]}))
    ports = {
        f"{service}.port{suffix}": find_free_port()
        for service in ("master", "volume", "filer", "s3")
        for suffix in ("", ".grpc")
    }
    options = {
        **ports,
        **{"ip": "127.0.0.1", "dir": ".", "master.telemetry": "false", "master.peers": "none"},
        **{"master.volumeSizeLimitMB": 64, "volume.max": 20, "volume.minFreeSpace": 0},
        **{"s3": "true", "s3.config": "keys.json", "s3.port.iceberg": 0},
        **{"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"},
    }
    endpoint, log = f"http://127.0.0.1:{ports['s3.port']}", directory / "log.txt"
    command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
    with run_process(command, log, cwd=directory) as process, pytest.MonkeyPatch.context() as patch:
        wait_until(lambda: "Start Seaweed S3 API Server" in log.read_text(), process, log)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        patch.setenv("AWS_ACCESS_KEY_ID", "tests")
        patch.setenv("AWS_SECRET_ACCESS_KEY", secret)
        S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True).create_dir("runs")
        yield process


@pytest.fixture(autouse=True)
def switch_machine(server, tmp_path, monkeypatch):
    """A function that selects an empty cache, as on another machine."""

    def select_empty_cache():
        monkeypatch.setenv("ALTRANS_CACHE", str(tmp_path / secrets.token_hex(4)))

    select_empty_cache()
    return select_empty_cache


@pytest.fixture
def proxy(server, monkeypatch):
    """Forwards to the server, except that it answers 403 if `proxy.should_reject(method, path)`."""
    proxy = SimpleNamespace(should_reject=lambda method, path: False)
    upstream_address = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")

    class ProxyHandler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def forward_request(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while self.headers.get("Transfer-Encoding") == "chunked":  # Forwarded with its framing.
                size_line = self.rfile.readline()
                body += size_line + self.rfile.read(int(size_line, 16) + 2)
                if not int(size_line, 16):
                    break
            if proxy.should_reject(self.command, self.path):
                status, headers, content = 403, {}, b"<Error><Code>AccessDenied</Code></Error>"
            else:
                upstream = http.client.HTTPConnection(upstream_address)
                upstream.request(self.command, self.path, body, dict(self.headers))
                response = upstream.getresponse()
                status, headers, content = response.status, dict(response.headers), response.read()
                upstream.close()
            headers.pop("Transfer-Encoding", None)
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(content)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward_request  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), ProxyHandler) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{service.server_port}")
        yield proxy
        service.shutdown()


@pytest.fixture(scope="module")
def config(recipe):
    return load_config(recipe, OVERRIDES)


@pytest.fixture(scope="module")
def uninterrupted_run(config, tmp_path_factory):
    return run_training(config, f"file://{tmp_path_factory.mktemp('uninterrupted')}")


def list_remote_checkpoints(uri):
    return sorted(RemoteDirectory(f"{uri}/checkpoints").list_files())


def assert_same_weights(*runs):
    weights = (read_latest_checkpoint(run / "checkpoints").weights for run in runs)
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_run_resumes_and_is_read_on_other_machines(
    server, switch_machine, run_cli, config, uninterrupted_run, capsys
):
    uri = "s3://runs/my run"

    def stop_after_second_evaluation(trainer, _step_index):
        if len(trainer.results.evaluations) == 2:
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt):
        train_with_hook(config, uri, stop_after_second_evaluation)
    assert "altrans train --out 's3://runs/my run' --resume" in capsys.readouterr().out
    switch_machine()
    early_version = compute_policy_version(find_policy(uri))
    with pytest.raises(AltransError, match="s3://runs/my run already exists"):
        run_training(config, uri)
    with pytest.MonkeyPatch.context() as other_machine:
        other_machine.setenv("ALTRANS_CACHE", os.environ["ALTRANS_CACHE"] + "-other")
        assert "Resuming from checkpoint 2" in run_cli("train", "--out", uri, "--resume")

    copy = fetch_local_copy(uri)
    assert sorted(path.name for path in (copy / "checkpoints").iterdir()) == ["000003.pt", "000004.pt"]
    assert_same_weights(copy, uninterrupted_run)
    assert compute_policy_version(find_policy(uri)) == compute_policy_version(uninterrupted_run / "policy")
    assert compute_policy_version(find_policy(uri)) != early_version
    assert (copy / "results.json").read_text() == (uninterrupted_run / "results.json").read_text()
    assert fetch_local_copy(f"{uri}/report.html").read_text() == (copy / "report.html").read_text()
    assert get_socket_addresses(server) == {"127.0.0.1"}


@pytest.mark.parametrize(("machine", "resumed_checkpoint"), [("same", 3), ("other", 2)])
def test_rejected_upload_part_stops_run_and_prunes_nothing(
    proxy, switch_machine, run_cli, config, uninterrupted_run, machine, resumed_checkpoint
):
    uri = f"s3://runs/rejected-{machine}"
    proxy.should_reject = lambda method, path: "partNumber" in path and "000003.pt" in path
    with pytest.raises(
        AltransError, match=r"cannot upload checkpoints/000003\.pt.*checkpoint 3 in .*not uploaded"
    ):
        run_training(config, uri)
    assert list_remote_checkpoints(uri) == ["000001.pt", "000002.pt"]

    proxy.should_reject = lambda method, path: False
    if machine == "other":
        switch_machine()
    assert f"Resuming from checkpoint {resumed_checkpoint}" in run_cli("train", "--out", uri, "--resume")
    assert list_remote_checkpoints(uri) == ["000003.pt", "000004.pt"]
    assert_same_weights(fetch_local_copy(uri), uninterrupted_run)


@pytest.mark.parametrize("rejected_request", ["partNumber=1", "partNumber=2", "uploadId"])
def test_failed_multipart_upload_keeps_previous_version(proxy, tmp_path, rejected_request):
    remote, path = RemoteDirectory(f"s3://runs/{secrets.token_hex(4)}"), tmp_path / "weights.gz"
    path.write_bytes(b"previous")
    remote.upload_file(path, path.name)
    path.write_bytes(bytes(40 << 20))
    proxy.should_reject = lambda method, request_path: rejected_request in request_path
    for name in (path.name, "new"):
        with pytest.raises(AltransError, match=f"cannot upload {name}"):
            remote.upload_file(path, name)
    assert list(remote.list_files()) == [path.name]
    assert remote.read_bytes(path.name) == b"previous"


def test_interrupted_upload_commits_no_truncated_file(tmp_path, monkeypatch):
    remote, path = RemoteDirectory("s3://runs/interrupted"), tmp_path / "file"
    path.write_bytes(b"previous")
    remote.upload_file(path, "existing")

    def write_and_interrupt(_source, output, _chunk_size):
        output.write(b"trunc")
        raise KeyboardInterrupt

    monkeypatch.setattr(shutil, "copyfileobj", write_and_interrupt)
    for name in ("existing", "new"):
        with pytest.raises(KeyboardInterrupt):
            remote.upload_file(path, name)
    assert list(remote.list_files()) == ["existing"]
    assert remote.read_bytes("existing") == b"previous"


def test_failed_download_deletes_nothing_from_local_copy(proxy, tmp_path):
    remote, path = RemoteDirectory("s3://runs/download"), tmp_path / "file"
    path.write_bytes(b"content")
    remote.upload_file(path, "old")
    copy = fetch_local_copy(remote.uri)
    remote.upload_file(path, "new")
    remote.delete_file("old")
    proxy.should_reject = lambda method, request_path: method == "GET" and request_path.endswith("/new")
    with pytest.raises(AltransError, match="cannot download new"):
        fetch_local_copy(remote.uri)
    assert [path.name for path in copy.iterdir()] == ["old"]


def test_data_at_uri_gives_same_corpus_as_local_file(recipe, pairs_file):
    RemoteDirectory("s3://runs/essays").upload_file(pairs_file, "pairs.tsv")
    expected = load_run_corpus(load_config(recipe))
    for source in ("s3://runs/essays,weight=2", "s3://runs/essays/pairs.tsv,weight=2"):
        corpus = load_run_corpus(load_config(recipe, options={"data": [source]}))
        assert corpus.fingerprint == expected.fingerprint
        assert corpus.sources[0].weight == 2


def test_run_stops_uploading_after_another_takes_over(switch_machine):
    first = open_run_directory("s3://runs/contested")
    switch_machine()
    second = open_run_directory("s3://runs/contested")
    with first.acquire_lock(), second.acquire_lock():
        for name, run in (("first", first), ("second", second)):
            run.claim_ownership()
            run.config.write_text(name)
        second.publish_files()
        with pytest.raises(AltransError, match="another run has taken over"):
            first.publish_files()
    assert RemoteDirectory("s3://runs/contested").read_bytes("config.yaml") == b"second"


def test_unusable_uri_is_named(run_cli, config, monkeypatch):
    with pytest.raises(AltransError, match="s3://runs/absent: no such file"):
        fetch_local_copy("s3://runs/absent")
    with pytest.raises(AltransError, match="s3://runs/absent is not a run"):
        run_cli("train", "--out", "s3://runs/absent", "--resume")
    with pytest.raises(AltransError, match="must not contain credentials"):
        fetch_local_copy("s3://key:secret@runs/absent")
    with pytest.raises(AltransError, match=r"s4://runs/new: .*Unrecognized"):
        run_training(config, "s4://runs/new")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(AltransError, match=r"s3://runs/new: .*(ACCESS_DENIED|SIGNATURE)"):
        run_training(config, "s3://runs/new")


@pytest.mark.parametrize(
    ("variables", "expects_request"), [({}, False), ({"AWS_EC2_METADATA_DISABLED": "false"}, True)]
)
def test_metadata_service_is_queried_only_if_user_enables_it(server, variables, expects_request):
    """The SDK is told that the service is a mock on loopback."""
    requests = []

    class MockHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_PUT = do_GET  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), MockHandler) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        environment = {
            name: value
            for name, value in os.environ.items()
            if "METADATA" not in name and "REGION" not in name
        }
        environment["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = f"http://127.0.0.1:{service.server_port}"
        program = (
            "from altrans.storage import RemoteDirectory as R; assert not R('s3://runs/absent').list_files()"
        )
        subprocess.run([sys.executable, "-c", program], env=environment | variables, check=True)
        service.shutdown()
    assert bool(requests) == expects_request
