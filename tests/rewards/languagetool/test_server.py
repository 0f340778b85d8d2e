import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
import pytest

from altrans.data.records import Record
from altrans.errors import AltransError
from altrans.evaluation.baselines import create_languagetool_system
from altrans.rewards.judge import Revision
from altrans.rewards.languagetool import judge as languagetool
from altrans.rewards.languagetool import server as languagetool_server
from altrans.rewards.languagetool.client import LanguageToolClient
from altrans.rewards.languagetool.judge import LanguageToolJudge
from altrans.rewards.languagetool.server import SharedServer, ensure_jar_directory, require_java

pytestmark = pytest.mark.slow

CLIENT_SCRIPT = """
from altrans.rewards.languagetool.server import SharedServer
server = SharedServer()
print(server.get_url(), flush=True)
input()
"""


@pytest.fixture(scope="module")
def jars():
    try:
        require_java()
    except AltransError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    return ensure_jar_directory()


def isolate_server(cache, jars, monkeypatch):
    """Use a cache directory that no other run on this machine shares."""
    (cache / "languagetool").mkdir()
    (cache / "languagetool" / jars.name).symlink_to(jars)
    monkeypatch.setenv("ALTRANS_CACHE", str(cache))


@pytest.fixture(scope="module")
def url(jars, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate_server(tmp_path_factory.mktemp("cache"), jars, monkeypatch)
        server = SharedServer()
        yield server.get_url()
        server.close()


@pytest.fixture(scope="module")
def client(url):
    return LanguageToolClient(f"{url}/v2/")


@pytest.fixture
def start_client():
    """Starts a client process and returns it with the server URL."""
    processes = []

    def start_process():
        pipe = subprocess.PIPE
        processes.append(
            subprocess.Popen([sys.executable, "-c", CLIENT_SCRIPT], stdin=pipe, stdout=pipe, text=True)
        )
        return processes[-1], processes[-1].stdout.readline().strip()

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


def find_listener(url, parent):
    """Return the descendant of `parent` that serves `url`, and its listening addresses."""
    for process in psutil.Process(parent).children(recursive=True):
        addresses = [c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
        if any(address.port == urlsplit(url).port for address in addresses):
            return process, addresses
    raise AssertionError(f"nothing serves {url}")


def get_flagged_words(client, texts, **options):
    results = client.check_texts(texts, **options)
    return [[text[m.start : m.end] for m in matches] for text, matches in zip(texts, results, strict=True)]


def create_revision(draft, text):
    return Revision(Record(draft), text)


def test_offsets_are_correct_after_emoji_and_across_threads(client):
    batches = [["😀" * n + " He go home.", "", "Fine.", "I saw teh 😀 and an dog."] for n in range(1, 9)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda texts: get_flagged_words(client, texts), batches))
    assert results == [[["go"], [], [], ["teh", "an"]]] * 8


def test_matches_are_independent_of_batch(client):
    texts = ["Then we left (at last.", "Then we ate.", "Then we slept.", "then he go home."]
    assert client.check_texts(texts) == [client.check_texts([text])[0] for text in texts]
    assert get_flagged_words(client, texts[3:], separately=True) == [["then", "go"]]


def test_long_batches_are_split(client):
    assert get_flagged_words(client, ["Fine." + " " * 9000, "", "He go home." + " " * 9000])[2][0] == "go"


def test_both_spellings_are_accepted(client):
    texts = ["In my judgement, the lorry has a nice colour.", "My neighbor likes that color.", "A colur."]
    assert get_flagged_words(client, texts) == [[], [], ["colur"]]


def test_judge_counts_matches_within_bounds(url):
    erroneous, corrected = "He go home.", "He goes home."
    revisions = [
        create_revision(erroneous, corrected),
        create_revision(corrected, erroneous),
        create_revision(corrected, "He walks home."),
        create_revision("It is teh wrnog wrod in evry plase.", "It is the wrong word in every place."),
        create_revision("We met Zorblat there.", "We met Robert there."),
    ]
    assert LanguageToolJudge(url)(revisions) == [1, -1, 0, 3, 0]


def test_judge_cache_evicts_old_texts(url, monkeypatch):
    monkeypatch.setattr(languagetool, "_CACHE_SIZE", 2)
    judge, requested, check = LanguageToolJudge(url), [], LanguageToolClient.check_texts
    monkeypatch.setattr(
        LanguageToolClient, "check_texts", lambda self, texts: requested.extend(texts) or check(self, texts)
    )
    for text in ("He goes home.", "He went home.", "He goes home."):
        assert judge([create_revision("He go home.", text)]) == [1]
    assert requested == ["He goes home.", "He go home.", "He went home.", "He goes home."]


def test_baseline_applies_first_suggestion(url):
    system = create_languagetool_system(url)
    assert system.correct(["he go to teh centre.", "Fine."], [None] * 2) == [
        "He goes to the centre.",
        "Fine.",
    ]


def test_server_listens_only_on_loopback(url):
    _, addresses = find_listener(url, os.getpid())
    assert {address.ip.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}


def test_loopback_bypasses_proxy(client, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        assert get_flagged_words(client, ["He go home."]) == [["go"]]


def wait_for_exit(process):
    for _ in range(200):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


def test_server_is_shared_and_exits_with_last_client(jars, tmp_path, monkeypatch, start_client):
    isolate_server(tmp_path, jars, monkeypatch)
    first, url = start_client()
    java, _ = find_listener(url, first.pid)
    supervisor = java.parent()
    second, second_url = start_client()
    first.kill()
    first.wait()
    third, third_url = start_client()
    assert url == second_url == third_url
    second.kill()
    third.kill()
    assert wait_for_exit(java)
    assert wait_for_exit(supervisor)


def test_shared_server_restarts_and_external_server_is_retried(url, monkeypatch):
    """Kills the module's server, so it must be the last test that uses it."""
    monkeypatch.setattr("altrans.rewards.languagetool.client._RESTART_TIMEOUT_S", 2)
    shared, external = LanguageToolJudge(), LanguageToolJudge(url)
    java, _ = find_listener(url, os.getpid())
    java.parent().send_signal(signal.SIGKILL if sys.platform == "linux" else signal.SIGTERM)
    assert wait_for_exit(java)
    revisions = [create_revision("He go home.", "He goes home.")]
    with pytest.raises(AltransError, match=r"LanguageTool at http://127\.0\.0\.1:\d+/ failed"):
        external(revisions)
    assert shared(revisions) == [1]
    # The restarted server has a new port, so the sleep between retries redirects the client to it.
    fake_time = SimpleNamespace(sleep=lambda _: setattr(external._client, "_url", shared._client._url))
    monkeypatch.setattr("altrans.rewards.languagetool.client.time", fake_time)
    assert external(revisions) == [1]
    shared.close()


def test_url_requires_scheme():
    with pytest.raises(AltransError, match="must have the form http://"):
        LanguageToolJudge("127.0.0.1:8081")


@pytest.fixture
def fake_java(tmp_path, monkeypatch):
    monkeypatch.setenv("ALTRANS_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)

    def install_java(version):
        (tmp_path / "java").write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
        (tmp_path / "java").chmod(0o755)

    return install_java


def test_missing_or_old_java_raises(fake_java):
    with pytest.raises(AltransError, match="needs Java 17 or later, and none was found"):
        LanguageToolJudge()
    fake_java("1.8.0_292")
    with pytest.raises(AltransError, match="is version 8"):
        require_java()


def test_startup_failure_names_log_file(fake_java, tmp_path, monkeypatch):
    fake_java("21.0.1")
    monkeypatch.setattr(languagetool_server, "ensure_jar_directory", lambda: tmp_path)
    with pytest.raises(AltransError, match=r"exited during startup; see .*server\.log"):
        LanguageToolJudge()
