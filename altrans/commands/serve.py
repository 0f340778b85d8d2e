"""`altrans serve`, and the same server as a Ray Serve application."""

import os
import signal
import socket
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from altrans.commands.feedback import ClassroomOption, open_store
from altrans.console import configure_logging
from altrans.errors import AltransError

if TYPE_CHECKING:
    from fastapi import FastAPI
    from uvicorn import Server

    from altrans.checker.server.config import ServerConfig

_KEY_VARIABLE = "ALTRANS_KEY"


def run_server(
    limits: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KEY=VALUE]...",
            help="Limits: max_characters, max_class_characters, max_megabytes, max_queue.",
        ),
    ] = None,
    policy: Annotated[
        str | None, typer.Option(help="An export, a policy directory or a run. Default: the shipped policy.")
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535)] = 8081,
    host: Annotated[str, typer.Option(help="A non-loopback address requires a key.")] = "127.0.0.1",
    key: Annotated[
        str | None, typer.Option(envvar=_KEY_VARIABLE, help="The API key. Prefer the variable.")
    ] = None,
    classroom: ClassroomOption = None,
    replica_count: Annotated[
        int | None,
        typer.Option("--replicas", metavar="N", min=1, help="Run this many replicas on Ray Serve."),
    ] = None,
) -> None:
    """Serve the web pages, a JSON API and the LanguageTool API."""
    from altrans.checker.server.auth import is_loopback

    config = _create_config(dict(limit.partition("=")[::2] for limit in limits or ()), key)
    if not config.key and not is_loopback(host):
        raise AltransError(f"--host {host} requires a key: set {_KEY_VARIABLE}")
    open_store(classroom).check_writable()
    # Bind before loading the policy, so that a port conflict is reported immediately.
    with _create_listener(host, port) as listener, configure_logging(timestamps=True):
        host, port = listener.getsockname()[:2]
        if replica_count:
            listener.close()  # Ray's proxy binds the port itself.
            _run_on_ray(host, port, config, replica_count, *_resolve_directories(policy, classroom))
        else:
            server = create_http_server(build_app(config, *_resolve_directories(policy, classroom)))
            _print_url(host, port)
            server.run([listener])


def application(args: Mapping[str, Any]) -> Any:
    """The `import_path` of a Ray Serve config. `args` are `policy`, `classroom`, `replicas` and the limits."""
    from altrans.checker.server.ray_serve import bind_deployment

    limits = dict(args)
    directories = _resolve_directories(limits.pop("policy", None), limits.pop("classroom", None))
    replica_count = int(limits.pop("replicas", 1))
    config = _create_config(limits, os.environ.get(_KEY_VARIABLE))
    return bind_deployment(partial(build_app, config, *directories), config, replica_count)


def build_app(config: "ServerConfig", policy: Path | None, classroom: Path) -> "FastAPI":
    from altrans import api
    from altrans.checker.server.app import create_app
    from altrans.checker.server.policy_reloader import PolicyReloader
    from altrans.classroom.policy_registry import PolicyRegistry
    from altrans.classroom.report.routes import create_class_router
    from altrans.models.manifest import find_policy

    store, registry = open_store(classroom), PolicyRegistry(classroom, find_policy(policy))
    store.check_writable()
    return create_app(
        PolicyReloader(registry.get_current_policy, api.load), store, config, create_class_router
    )


def create_http_server(app: "FastAPI", **options: Any) -> "Server":
    """`options` are further arguments of `uvicorn.Config`."""
    import uvicorn

    # Java clients send `Upgrade: h2c`: httptools then drops the body, and uvicorn logs a warning per request.
    # An access log would contain the text of LanguageTool GET requests.
    return uvicorn.Server(
        uvicorn.Config(app, http="h11", ws="none", log_level="error", access_log=False, **options)
    )


def _create_config(limits: Mapping[str, Any], key: str | None) -> "ServerConfig":
    from altrans.checker.server.config import ServerConfig
    from altrans.settings import validate_settings

    return validate_settings(ServerConfig, {"key": key, **limits})


def _resolve_directories(policy: str | None, classroom: Path | None) -> tuple[Path | None, Path]:
    """Absolute paths, since replicas have other working directories. Each locates the shipped policy itself."""
    from altrans.classroom.store import resolve_classroom_directory
    from altrans.models.manifest import find_policy

    return find_policy(policy).resolve() if policy else None, resolve_classroom_directory(classroom)


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise AltransError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _print_url(host: str, port: int) -> None:
    print(f"Serving at http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)


def _run_on_ray(
    host: str, port: int, config: "ServerConfig", replica_count: int, policy: Path | None, classroom: Path
) -> None:
    from altrans.cluster.ray_runtime import connect_to_ray

    with connect_to_ray(replica_count):
        from altrans.checker.server import ray_serve  # Ray reads its environment on import.

        signal.signal(signal.SIGTERM, signal.default_int_handler)
        deployment = ray_serve.bind_deployment(
            partial(build_app, config, policy, classroom), config, replica_count
        )
        ray_serve.start_application(deployment, host, port)
        _print_url(host, port)
        try:
            while True:
                time.sleep(3600)
        finally:
            ray_serve.stop_application()
