"""Reinforcement learning that corrects English writing, with or without an image."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from altrans.environment import configure_environment
from altrans.errors import AltransError

if TYPE_CHECKING:
    from altrans.api import load, score

__all__ = ["AltransError", "load", "score"]

configure_environment()


def __getattr__(name: str) -> Any:
    """Import `load` and `score` on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'altrans' has no attribute '{name}'")
    return getattr(import_module("altrans.api"), name)
