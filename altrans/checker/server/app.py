"""The FastAPI application, which runs on uvicorn or on Ray Serve."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from altrans.checker.explanations import KINDS
from altrans.checker.server.auth import Bearer, check_key
from altrans.checker.server.batching import RequestBatcher
from altrans.checker.server.config import ServerConfig
from altrans.checker.server.correction import create_correction_router
from altrans.checker.server.feedback import FeedbackSink, create_feedback_router
from altrans.checker.server.languagetool import create_languagetool_router
from altrans.checker.server.metrics import ServerMetrics
from altrans.checker.server.middleware import cancel_on_disconnect, install_middleware
from altrans.checker.server.policy_reloader import PolicyReloader

_PAGE_DIRECTORY = Path(__file__).with_name("page")


def create_app(
    policy: PolicyReloader,
    store: FeedbackSink,
    config: ServerConfig,
    create_class_router: Callable[[RequestBatcher, FeedbackSink, ServerConfig], APIRouter],
) -> FastAPI:
    """`store` and `create_class_router` are injected because the classroom package imports this one."""
    metrics = ServerMetrics()
    batcher = RequestBatcher(policy, config, metrics)

    @asynccontextmanager
    async def run_background_tasks(_: FastAPI) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(batcher.process_queue()), asyncio.create_task(policy.poll_for_updates())]
        yield
        for task in tasks:
            task.cancel()

    async def require_key(bearer: Bearer) -> None:
        check_key(config, bearer)

    app = FastAPIOffline(
        title="altrans",
        summary="Corrects English writing, with or without an image.",
        version=version("altrans"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        lifespan=run_background_tasks,
        max_body_size=config.max_bytes,
        form_limits={"max_files": 0, "max_part_size": config.max_bytes},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    install_middleware(app, config, metrics)
    authenticated, cancellable = Depends(require_key), Depends(cancel_on_disconnect, scope="function")
    app.include_router(create_correction_router(batcher), dependencies=[authenticated, cancellable])
    app.include_router(create_feedback_router(store), dependencies=[authenticated])
    app.include_router(create_class_router(batcher, store, config), dependencies=[authenticated, cancellable])
    app.include_router(create_languagetool_router(batcher, config), dependencies=[cancellable])
    app.include_router(_create_public_router(policy, config))
    app.mount("/page", StaticFiles(directory=_PAGE_DIRECTORY))

    @app.get("/metrics", response_class=Response, tags=["Operations"], dependencies=[authenticated])
    async def get_metrics() -> Response:
        metrics.policy_info.info({"version": policy.checker.version})
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


def _create_public_router(policy: PolicyReloader, config: ServerConfig) -> APIRouter:
    router = APIRouter(tags=["Operations"])

    @router.get("/", include_in_schema=False)
    async def get_writer_page() -> FileResponse:
        return FileResponse(_PAGE_DIRECTORY / "index.html")

    @router.get("/class", include_in_schema=False)
    async def get_class_page() -> FileResponse:
        return FileResponse(_PAGE_DIRECTORY / "class.html")

    @router.get("/health")
    async def get_health() -> dict[str, str]:
        """`status` is `stale` if a newer policy failed to load and the previous one is still served."""
        return {"status": "stale" if policy.load_error else "ok", "policy": policy.checker.version}

    @router.get("/api/about")
    async def get_capabilities() -> dict[str, Any]:
        """Whether the policy accepts images, the request limits, and the title of each edit type."""
        supports_images = policy.checker.manifest.vision is not None
        return {"pictures": supports_images, "limits": config.model_dump(exclude={"key"}), "kinds": KINDS}

    return router
