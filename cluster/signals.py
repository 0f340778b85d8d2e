"""SIGINT, SIGTERM and SIGHUP ask a run to save a checkpoint and stop. A second signal stops it at once."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType


class ForcedInterrupt(KeyboardInterrupt):
    """Raised at an arbitrary point of a training step, where the state is not safe to save."""


@contextmanager
def _install_handler(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it.
        signals.append(signal.SIGHUP)
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {number: signal.signal(number, handler) for number in signals if is_main_thread}
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)


def interrupt_on_sigterm() -> AbstractContextManager[None]:
    """Treat SIGTERM and SIGHUP as SIGINT, so that Ray is shut down, and so that Tune stops its trials."""

    def forward_signal(number: int, frame: FrameType | None) -> None:
        handler = signal.getsignal(signal.SIGINT)
        if handler is forward_signal or not callable(handler):
            raise KeyboardInterrupt
        handler(number, frame)

    return _install_handler(forward_signal)


@contextmanager
def defer_stop_signals() -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A second one raises `ForcedInterrupt`."""
    stop_requested = threading.Event()

    def request_stop(number: int, _frame: FrameType | None) -> None:
        if stop_requested.is_set() and number != signal.SIGHUP:  # A closing terminal may send it twice.
            raise ForcedInterrupt
        stop_requested.set()

    with _install_handler(request_stop):
        yield stop_requested
