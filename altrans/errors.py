"""User-facing errors."""

import difflib
from collections.abc import Iterable
from enum import StrEnum


class AltransError(Exception):
    """An error that the user can fix. The command line prints its message on one line, with no traceback."""


class StopReason(StrEnum):
    """Why a run stopped before its end. Sweeps store and display the values."""

    KL_LIMIT = "runaway KL"
    POLICY_COLLAPSE = "collapse to keeping everything"
    REWARD_HACKING = "the reward is being gamed"
    EARLY_STOPPING = "stopped early"


class RunStoppedError(AltransError):
    """A divergence check or a sweep's scheduler stopped the run."""

    def __init__(self, message: str, reason: StopReason) -> None:
        super().__init__(message)
        self.reason = reason

    def __reduce__(self) -> tuple[type, tuple[str, StopReason]]:
        return type(self), (str(self), self.reason)


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """The suffix of a message about an unknown `name`: the closest valid name, or else all of them."""
    names = sorted(valid_names)
    if closest := difflib.get_close_matches(name, names, n=1):
        return f"did you mean '{closest[0]}'?"
    return f"choose from {', '.join(names)}"
