"""The application as a Ray Serve deployment. No other module of the checker imports Ray.

Serve's proxy takes no uvicorn options, and uvicorn's httptools parser drops the body of a request with
`Upgrade: h2c`, which Java clients send. The project depends on zttp, which uvicorn prefers when installed.
"""

from collections.abc import Callable
from typing import Any

from fastapi import FastAPI
from ray import serve

from altrans.checker.server.config import ServerConfig
from altrans.environment import TELEMETRY_OPT_OUTS

_LOGGING_CONFIG = {"enable_access_log": False, "log_level": "WARNING"}


def bind_deployment(build_app: Callable[[], FastAPI], config: ServerConfig, replica_count: int) -> Any:
    """Each replica calls `build_app`, and so has its own policy, queue and caches."""
    deployment = serve.deployment(
        serve.ingress(
            lambda: build_app()
        )(),  # Ray treats any callable but a plain function as the app itself.
        name="altrans",
        num_replicas=replica_count,
        max_ongoing_requests=config.max_queue,
        max_queued_requests=config.max_queue,
        logging_config=_LOGGING_CONFIG,
        ray_actor_options={"runtime_env": {"env_vars": TELEMETRY_OPT_OUTS}},
    )
    return deployment.bind()


def start_application(application: Any, host: str, port: int) -> None:
    """Deploy on the connected Ray cluster, and block until the replicas are ready."""
    serve.start(http_options={"host": host, "port": port}, logging_config=_LOGGING_CONFIG)
    serve.run(application, name="altrans")


def stop_application() -> None:
    serve.delete("altrans")
