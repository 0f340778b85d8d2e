"""One LanguageTool server per node, shared by its processes."""

import fcntl
import logging
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import psutil
from filelock import FileLock

from altrans.console import NOTICE
from altrans.errors import AltransError
from altrans.files import get_cache_directory, write_atomically
from altrans.rewards.languagetool import supervisor

VERSION = "6.8"
_JAVA_VERSION = 17
_LOOPBACK = "127.0.0.1"
_START_TIMEOUT_S = 180

logger = logging.getLogger(__name__)


def require_java() -> str:
    """Return the path of a supported Java executable, from `JAVA_HOME` or else `PATH`."""
    home = os.environ.get("JAVA_HOME")
    java = (home and shutil.which("java", path=Path(home, "bin"))) or shutil.which("java")
    requirement = f"LanguageTool needs Java {_JAVA_VERSION} or later"
    remedy = "install it (on Debian: apt install default-jre-headless), or set the url of a running server"
    if not java:
        raise AltransError(f"{requirement}, and none was found; {remedy}")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', banner)
    if not version or int(version[1]) < _JAVA_VERSION:
        status = f"is version {version[1]}" if version else "does not run"
        raise AltransError(f"{requirement}, but {java} {status}; {remedy}")
    return java


def ensure_jar_directory() -> Path:
    """Return the directory of the server's jars, downloading them from Maven Central on first use."""
    jars = get_cache_directory("languagetool") / f"jars-{VERSION}"
    with FileLock(f"{jars}.lock"):
        if not jars.is_dir():
            logger.log(NOTICE, "Downloading LanguageTool %s (260 MB, once)", VERSION)
            try:
                with write_atomically(jars) as temporary_path:
                    _download_jars(temporary_path)
            except (OSError, RuntimeError) as error:
                raise AltransError(f"cannot download LanguageTool from Maven Central: {error}") from error
    return jars


def _download_jars(jars: Path) -> None:
    # `jgo.build` would also download a JDK, and it reuses files truncated by an interruption.
    from jgo.maven import MavenContext

    jars.mkdir()
    with tempfile.TemporaryDirectory(dir=jars.parent) as repository:
        maven = MavenContext(repo_cache=Path(repository), timeout=120)
        server = maven.create_dependency(f"org.languagetool:languagetool-server:{VERSION}")
        roots, transitive = maven.resolver.resolve([server])
        for dependency in [*roots, *(d for d in transitive if d.scope in ("compile", "runtime"))]:
            artifact = dependency.artifact
            if artifact.packaging == "jar":
                shutil.copyfile(artifact.resolve(), jars / f"{artifact.groupId}.{artifact.filename}")


class SharedServer:
    """A reference to this node's server, which stops when all references are closed or their processes exit."""

    def __init__(self) -> None:
        # Nodes may share the cache directory.
        self._directory = get_cache_directory(f"languagetool/{socket.gethostname()}")
        self._lock_file = (self._directory / "users.lock").open("a+")
        fcntl.flock(self._lock_file, fcntl.LOCK_SH)

    def get_url(self) -> str:
        """Return the URL of the server, starting it if it is not running."""
        with FileLock(self._directory / "start.lock"):
            return f"http://{_LOOPBACK}:{self._find_port() or self._start_server()}"

    def close(self) -> None:
        self._lock_file.close()

    def _find_port(self) -> int | None:
        """Return the port of the most recently started server, or None if it has exited."""
        pid_file = self._directory / "supervisor.pid"
        if not pid_file.exists():
            return None
        pid, port = map(int, pid_file.read_text().split())
        return port if _wait_until_ready(port, lambda: _is_supervisor(pid, port)) else None

    def _start_server(self) -> int:
        server_command, port = _build_server_command(self._directory), _find_free_port()
        supervisor_command = [sys.executable, "-I", supervisor.__file__, self._lock_file.name]
        with (self._directory / "server.log").open("w") as log:
            process = subprocess.Popen(
                [*supervisor_command, *server_command, "--port", str(port)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C in one client must not stop the shared server.
            )
        reaper = threading.Thread(target=process.wait, daemon=True)
        reaper.start()
        with write_atomically(self._directory / "supervisor.pid") as pid_file:
            pid_file.write_text(f"{process.pid} {port}")
        if not _wait_until_ready(port, reaper.is_alive):
            raise AltransError(f"LanguageTool exited during startup; see {log.name}")
        return port


def _wait_until_ready(port: int, is_running: Callable[[], bool]) -> bool:
    """Return False if the server exits before it accepts connections."""
    deadline = time.monotonic() + _START_TIMEOUT_S
    while is_running():
        with socket.socket() as probe:
            if probe.connect_ex((_LOOPBACK, port)) == 0:
                return True
        if time.monotonic() > deadline:
            raise AltransError(f"LanguageTool did not start within {_START_TIMEOUT_S} seconds")
        time.sleep(0.1)
    return False


def _is_supervisor(pid: int, port: int) -> bool:
    try:  # The command line guards against PID reuse.
        return psutil.Process(pid).cmdline()[-2:] == ["--port", str(port)]
    except psutil.Error:
        return False


def _build_server_command(directory: Path) -> list[str]:
    """Without `--public`, the server listens only on loopback."""
    java = require_java()
    thread_count = min(psutil.cpu_count() or 1, 4)
    config = directory / "server.properties"
    config.write_text(
        f"pipelineCaching=true\nmaxPipelinePoolSize={2 * thread_count}\nmaxCheckThreads={thread_count}\n"
    )
    return [
        java,
        "-Xmx1g",
        "-Dsun.net.httpserver.nodelay=true",
        *("-cp", str(ensure_jar_directory() / "*"), "org.languagetool.server.HTTPServer"),
        *("--config", str(config)),
    ]


def _find_free_port() -> int:
    with socket.create_server((_LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]
