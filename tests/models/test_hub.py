import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import altrans
from altrans.errors import AltransError
from altrans.models.hub import CONFIG, PINNED_REVISIONS, WEIGHTS, fetch_model, resolve_revision
from altrans.models.pretrained import load_tokenizer

PINNED_NAME = "FacebookAI/roberta-base"
LATEST_COMMIT = "f" * 40

FETCH = """
import sys
from altrans.errors import AltransError
from altrans.models.hub import CONFIG, WEIGHTS, fetch_model
try:
    print(fetch_model(sys.argv[1], CONFIG, WEIGHTS))
except AltransError as error:
    print(error)
"""


class HubHandler(BaseHTTPRequestHandler):
    """Serves `server.files` for any model name and revision. `main` is `LATEST_COMMIT`."""

    def do_GET(self):
        files, path = self.server.files, self.path.partition("?")[0]
        self.server.requests.append(path)
        if "/tree/" in path:
            entries = [
                {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                for name, content in files.items()
            ]
            self.send_content(json.dumps(entries).encode())
        elif path.startswith("/api/"):
            self.send_content(json.dumps({"id": "example/model", "sha": LATEST_COMMIT}).encode())
        else:
            commit, name = path.partition("/resolve/")[2].split("/", 1)
            self.send_content(files[name], commit, self.server.is_interrupted and name == "model.safetensors")

    do_HEAD = do_GET  # noqa: N815

    def send_content(self, content, commit="", is_truncated=False):
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.send_header("X-Repo-Commit", commit)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[:100] if is_truncated else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(encoder):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.files = {path.name: path.read_bytes() for path in Path(encoder).iterdir()}
        server.requests, server.is_interrupted = [], False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run_python(hub, tmp_path):
    """The hub client reads its endpoint on import, so each call is a new process."""
    environment = os.environ | {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": "0",
        "NO_PROXY": "127.0.0.1",
    }
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )


def test_every_hub_model_named_in_the_source_is_pinned():
    root = Path(altrans.__file__).parent
    quoted_name = r'(?:model|encoder|MODEL\w*|\])(?:: str)? = "(?:\w+:)?([\w-]+/[\w.-]+)"'
    patterns = {"*.py": quoted_name, "*.yaml": r"(?:encoder|model): (?:\w+:)?([\w-]+/[\w.-]+)"}
    names = {
        name
        for directory, _, _ in root.walk(follow_symlinks=True)
        for glob, pattern in patterns.items()
        for path in directory.glob(glob)
        for name in re.findall(pattern, path.read_text())
    }
    assert {"openai/whisper-small", "openai-community/gpt2", "google-bert/bert-base-cased"} <= names
    assert names <= PINNED_REVISIONS.keys()


@pytest.mark.slow
def test_pinned_model_is_fetched_by_commit_and_then_loads_with_no_request(hub, run_python):
    program = (
        "from altrans.models.language.language_model import MaskedModel\n"
        f"print(MaskedModel('{PINNED_NAME}').tokenizer.tokenize('He go home.'))"
    )
    first = run_python("-c", program)
    assert first.returncode == 0, first.stderr
    assert hub.requests
    assert all(PINNED_REVISIONS[PINNED_NAME] in path for path in hub.requests)
    hub.requests.clear()
    assert run_python("-c", program).stdout == first.stdout
    assert hub.requests == []


@pytest.mark.slow
def test_interrupted_download_gives_one_line_and_a_retry_completes_it(hub, run_python):
    hub.is_interrupted = True
    [message] = run_python("-c", FETCH, PINNED_NAME).stdout.splitlines()
    assert message.startswith(f"cannot load the model '{PINNED_NAME}': its download failed")
    hub.is_interrupted = False
    snapshot = Path(run_python("-c", FETCH, PINNED_NAME).stdout.strip())
    assert (snapshot / "model.safetensors").read_bytes() == hub.files["model.safetensors"]


@pytest.mark.slow
def test_unpinned_model_uses_the_latest_commit_and_falls_back_to_pytorch_weights(hub, run_python):
    hub.files["pytorch_model.bin"] = hub.files.pop("model.safetensors")
    snapshot = Path(run_python("-c", FETCH, "example/model").stdout.strip())
    assert snapshot.name == LATEST_COMMIT
    assert sorted(path.name for path in snapshot.iterdir()) == ["config.json", "pytorch_model.bin"]


@pytest.mark.parametrize(
    ("name", "commit"), [(PINNED_NAME, PINNED_REVISIONS[PINNED_NAME]), ("example/by-commit", "a" * 40)]
)
def test_model_cached_by_commit_loads_offline_by_name_and_by_commit(cached_hub_model, encoder, name, commit):
    shutil.copytree(encoder, cached_hub_model(name, commit), dirs_exist_ok=True)
    expected = load_tokenizer(encoder).get_vocab()
    assert resolve_revision(name) == commit
    assert load_tokenizer(name).get_vocab() == expected
    assert load_tokenizer(name, commit).get_vocab() == expected


def test_offline_name_with_several_cached_commits_is_an_error(cached_hub_model):
    cached_hub_model("example/ambiguous", "a" * 40)
    cached_hub_model("example/ambiguous", "b" * 40)
    with pytest.raises(AltransError, match="Cannot resolve revision 'main'"):
        resolve_revision("example/ambiguous")


def test_partly_cached_model_is_an_error_and_not_an_empty_tokenizer(cached_hub_model, encoder):
    shutil.copy(Path(encoder, "config.json"), cached_hub_model(PINNED_NAME, PINNED_REVISIONS[PINNED_NAME]))
    with pytest.raises(AltransError, match="download is incomplete"):
        load_tokenizer(PINNED_NAME)
    with pytest.raises(AltransError, match="download is incomplete"):
        fetch_model(PINNED_NAME, CONFIG, WEIGHTS)


def test_missing_directory_is_named_in_the_error(tmp_path):
    with pytest.raises(AltransError, match=r"absent': it is neither a directory nor"):
        fetch_model(str(tmp_path / "absent"), CONFIG)
