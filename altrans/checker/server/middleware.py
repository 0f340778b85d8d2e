"""Access control, error responses, metrics and security headers. Request text is never logged or echoed."""

import asyncio
import logging
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse

from altrans.checker.server.auth import PLUGIN_ORIGIN_PATTERN, get_rejection_reason
from altrans.checker.server.config import ServerConfig
from altrans.checker.server.feedback import FeedbackStoreError
from altrans.checker.server.metrics import ServerMetrics
from altrans.errors import AltransError

logger = logging.getLogger(__name__)

type _Handler = Callable[[Request], Awaitable[Response]]

_CONTENT_SECURITY_POLICY = (
    "default-src 'self'{inline}; img-src 'self' blob: data:; base-uri 'none'; frame-ancestors 'none'"
)
_INLINE_SOURCES = {"/docs": " 'unsafe-inline'", "/class": "; style-src 'self' 'unsafe-inline'"}
"""The API docs have inline scripts, and a class report has inline styles."""


def install_middleware(app: FastAPI, config: ServerConfig, metrics: ServerMetrics) -> None:
    app.add_middleware(
        CORSMiddleware, allow_origin_regex=PLUGIN_ORIGIN_PATTERN, allow_methods=["GET", "POST"]
    )
    app.exception_handler(RequestValidationError)(_handle_validation_error)

    @app.middleware("http")
    async def handle_request(request: Request, call_next: _Handler) -> Response:
        start_time = time.perf_counter()
        reason = None if config.key else get_rejection_reason(request)
        response = _create_error(403, reason) if reason else await _call_handler(request, call_next)
        route = getattr(request.scope.get("route"), "path", None) or "other"
        metrics.request_count.labels(route, response.status_code).inc()
        metrics.latency.labels(route).observe(time.perf_counter() - start_time)
        inline = _INLINE_SOURCES.get(route, "")
        response.headers["Content-Security-Policy"] = _CONTENT_SECURITY_POLICY.format(inline=inline)
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cache-Control"] = "no-store"
        return response


async def cancel_on_disconnect(request: Request) -> AsyncIterator[None]:
    """A dependency that cancels its route when the client disconnects. FastAPI must have read the body."""

    async def wait_for_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        timeout.reschedule(0)

    watcher = asyncio.create_task(wait_for_disconnect())
    try:
        async with asyncio.timeout(None) as timeout:
            yield
    except TimeoutError:
        if not timeout.expired():
            raise
        raise HTTPException(499, "the client disconnected") from None
    finally:
        watcher.cancel()


async def _call_handler(request: Request, call_next: _Handler) -> Response:
    try:
        return await call_next(request)
    except AltransError as error:
        return _create_error(422, str(error))
    except FeedbackStoreError as error:
        logger.error("%s", error)
        return _create_error(503, "the server cannot write to its feedback store")
    except Exception as error:  # The message may quote request text, so only the type and stack are logged.
        stack = "".join(traceback.format_tb(error.__traceback__))
        logger.error("Request failed with %s:\n%s", type(error).__name__, stack)
        return _create_error(500, "the server failed; its log has the details")


async def _handle_validation_error(_: Request, error: RequestValidationError) -> Response:
    """FastAPI's default response echoes the input."""
    first_error = error.errors()[0]
    return _create_error(422, f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}")


def _create_error(status_code: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status_code)
