"""Terminal output: the console for results, and the handler for log records."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO, override

if TYPE_CHECKING:
    from rich.console import Console

NOTICE = logging.WARNING + 1
"""A status line on stderr. It is above WARNING so that programs that configure no logging also show it."""

_PREFIXES = {logging.WARNING: "altrans: warning: ", logging.ERROR: "altrans: error: "}


def create_console(file: TextIO | None = None) -> "Console":
    """A console that interprets no markup or emoji codes in users' text."""
    from rich.console import Console

    console = Console(file=file, highlight=False, markup=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 1000  # Tables in a file or pipe should not wrap.
    return console


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class _TerminalHandler(logging.Handler):
    """Looks up the stream for each record, since a live progress bar replaces `sys.stdout` and `sys.stderr`."""

    def __init__(self, console: "Console | None", timestamps: bool) -> None:
        super().__init__()
        self._console, self._timestamps = console, timestamps
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s" if timestamps else "%(message)s"))

    @override
    def emit(self, record: logging.LogRecord) -> None:
        message = self.format(record)
        if self._timestamps:
            print(message, file=sys.stderr)
        elif record.levelno > logging.INFO:
            print(_PREFIXES.get(record.levelno, "") + message, file=sys.stderr)
        elif self._console:
            self._console.print(message)
        else:
            print(message, flush=True)


@contextmanager
def configure_logging(console: "Console | None" = None, *, timestamps: bool = False) -> Iterator[None]:
    """Print the records of the `altrans` loggers for the duration of the block. The innermost block applies.

    INFO is progress, and goes to `console` or else stdout. NOTICE, WARNING and ERROR go to stderr, the last two
    with a prefix. With `timestamps`, as for a server, every record goes to stderr with its time and no prefix.
    """
    logger = logging.getLogger("altrans")
    handlers, level, propagate = logger.handlers, logger.level, logger.propagate
    # Some dependencies add a root handler, which would print each record a second time.
    logger.handlers, logger.propagate = [_TerminalHandler(console, timestamps)], False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)
