"""The only module that writes `os.environ`. Importing `altrans` calls `configure_environment`."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)

TELEMETRY_OPT_OUTS = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_XET_TELEMETRY_ENABLED": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
}
"""Each library reads its variable once, on import. Child processes inherit them, but Ray workers on other nodes
need them in the `env_vars` of the runtime environment."""

_HUB_TIMEOUTS = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
_MAX_HUB_TIMEOUT_S = 2_000_000
"""The hub client passes its timeouts to `poll`, which raises OverflowError above 2**31 milliseconds."""


def set_environment(**variables: str) -> None:
    os.environ.update(variables)


def set_default_environment(**variables: str) -> None:
    """Set only the variables that are not already set."""
    for name, value in variables.items():
        os.environ.setdefault(name, value)


@contextmanager
def override_environment(**variables: str) -> Iterator[None]:
    """Set variables for the duration of the block. Changes to other variables persist."""
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous)


def configure_environment() -> None:
    """Disable the telemetry of all dependencies, and set defaults that they read on import."""
    _disable_imported_onnxruntime_events()
    set_environment(**TELEMETRY_OPT_OUTS)
    # oneDNN caches a bf16 kernel and its buffers for each of 1,024 batch shapes, which seldom repeat here.
    # Smaller caches save gigabytes per process, and the page faults that go with them.
    set_default_environment(LRU_CACHE_CAPACITY="64", ONEDNN_PRIMITIVE_CACHE_CAPACITY="64")
    if "OMP_WAIT_POLICY" not in os.environ:
        # By default torch's threads spin 100 times longer, and one busy core slows them all tenfold.
        set_default_environment(GOMP_SPINCOUNT="3000")
    for name in _HUB_TIMEOUTS:
        if (timeout := os.environ.get(name, "")).isdecimal():
            os.environ[name] = str(min(int(timeout), _MAX_HUB_TIMEOUT_S))
    if constants := sys.modules.get("huggingface_hub.constants"):  # It has already read the environment.
        capped = {name: min(getattr(constants, name), _MAX_HUB_TIMEOUT_S) for name in _HUB_TIMEOUTS}
        vars(constants).update(capped, HF_HUB_DISABLE_TELEMETRY=True)


def _disable_imported_onnxruntime_events() -> None:
    """ONNX Runtime starts its uploader on import. After that, only its per-session events can be disabled."""
    if (onnxruntime := sys.modules.get("onnxruntime")) and not os.environ.get("ORT_DISABLE_TELEMETRY"):
        onnxruntime.disable_telemetry_events()
        logger.warning(
            "onnxruntime was imported before altrans and has started its telemetry. altrans adds no events to it; "
            "to disable it entirely, import altrans first or set ORT_DISABLE_TELEMETRY=1"
        )
