import re
import shutil
import socket
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from servers import skip_or_fail

from altrans.checker.checker import Checker, Correction, CorrectionResult
from altrans.checker.server.app import create_app
from altrans.checker.server.config import ServerConfig
from altrans.checker.server.policy_reloader import PolicyReloader
from altrans.classroom.report.routes import create_class_router
from altrans.classroom.store import FeedbackStore
from altrans.commands.serve import create_http_server
from altrans.media.pictures import read_picture
from altrans.text.edits import apply_edits

CHROMIUM_OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 740}, "has_touch": True, "is_mobile": True}


class RuleChecker:
    """A deterministic checker for tests of the server itself. Each rule replaces group 1 of its pattern."""

    RULES = (
        (r"\bS?[Hh]e (go)\b", "agreement", "goes", "went"),
        (r"\bShe (have)\b", "agreement", "has", "had"),
        (r"\b(?:We|They) (was)\b", "agreement", "were"),
        (r"\bThey (is)\b", "agreement", "are"),
        (r"\bha(?:s|ve|d)() cat\b", "article", " a", " the"),
        (r"\bto( to)\b", "extra_word", ""),
        (r"\b(recieve)\b", "spelling", "receive"),
        (r"\b(numpy)\b", "capitals", "Numpy"),
        (r"\bHowever() ", "punctuation", ","),
    )
    version = "rules"

    def __init__(self):
        self.manifest = SimpleNamespace(vision=None)

    def correct(self, texts, pictures=None, *, words=()):
        results = []
        for text in texts:
            edits = [
                Correction(
                    *match.span(1),
                    replacement,
                    1.0,
                    tuple(others),
                    kind=kind,
                    explanation=f"Use “{replacement}”.",
                )
                for pattern, kind, replacement, *others in self.RULES
                for match in re.finditer(pattern, text)
                if match[1] not in words
            ]
            edits.sort(key=lambda edit: edit.start)
            results.append(CorrectionResult(apply_edits(text, edits), edits))
        return results


class SpyChecker:
    """Records batches and image sizes. Blocks while `unblocked` is clear, and fails on the word "crash"."""

    def __init__(self, checker):
        self.checker, self.version, self.manifest = checker, checker.version, checker.manifest
        self.batches, self.image_sizes = [], []
        self.unblocked, self.called = threading.Event(), threading.Event()
        self.unblocked.set()

    def block(self):
        self.batches.clear()
        self.called.clear()
        self.unblocked.clear()

    def correct(self, texts, pictures=None, *, words=()):
        self.batches.append(list(texts))
        self.called.set()
        assert self.unblocked.wait(60)
        self.image_sizes += [read_picture(image).size for image in pictures or () if image is not None]
        if failing_texts := [text for text in texts if "crash" in text]:
            raise KeyError(failing_texts[0])
        return self.checker.correct(texts, words=words)


@pytest.fixture
def spy_checker():
    return SpyChecker(RuleChecker())


@pytest.fixture
def store(tmp_path):
    return FeedbackStore(tmp_path / "classroom")


@contextmanager
def run_app(app):
    listener, server = socket.create_server(("127.0.0.1", 0)), create_http_server(app, log_config=None)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    try:
        with httpx.Client(base_url=url, timeout=30, trust_env=False, verify=False) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture
def start_server(spy_checker, store):
    """Starts a server with the given `ServerConfig` fields, and returns an HTTP client for it."""
    with ExitStack() as servers:

        def start_server(policy=None, **settings):
            policy = policy or PolicyReloader(Path, lambda _: spy_checker)
            app = create_app(policy, store, ServerConfig(**settings), create_class_router)
            return servers.enter_context(run_app(app))

        yield start_server
        spy_checker.unblocked.set()


@pytest.fixture
def client(start_server):
    return start_server()


@pytest.fixture
def miniature_export():
    """An export that corrects `tiny_models.SENTENCE_PAIRS`."""
    return Path(__file__).parents[2] / "fixtures" / "released" / "export"


@pytest.fixture
def trained_client(start_server, miniature_export):
    """A client of a server with the real checker and a miniature policy."""
    return start_server(PolicyReloader(lambda: miniature_export, Checker))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        skip_or_fail("chromium is not on PATH")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_OFFLINE_FLAGS)


@pytest.fixture
def open_page(browser):
    """Opens a page in a new context. The test fails on a script error, a CSP violation or an external request."""
    violations = []
    with ExitStack() as contexts:

        def open_page(client, path="/", *, touch=False):
            local_prefixes = (str(client.base_url), "blob:", "data:")
            page = contexts.enter_context(browser.new_context(**(PHONE if touch else DESKTOP))).new_page()
            page.on("pageerror", lambda error: violations.append(error))
            page.on(
                "request",
                lambda request: request.url.startswith(local_prefixes) or violations.append(request.url),
            )
            page.on(
                "console",
                lambda message: "Security Policy" in message.text and violations.append(message.text),
            )
            page.goto(f"{client.base_url}{path}")
            return page

        yield open_page
    assert not violations
