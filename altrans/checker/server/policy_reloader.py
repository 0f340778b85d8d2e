"""Hot reloading of the served policy between batches."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from altrans.checker.checker import Checker
from altrans.errors import AltransError

logger = logging.getLogger(__name__)


class PolicyReloader:
    def __init__(
        self,
        find_policy: Callable[[], Path],
        load_checker: Callable[[Path], Checker],
        poll_interval_s: float = 1.0,
    ) -> None:
        """`find_policy` returns the directory of the policy that should currently be served."""
        self._find_policy, self._load_checker, self._poll_interval_s = (
            find_policy,
            load_checker,
            poll_interval_s,
        )
        self._directory = find_policy()
        self.checker = self._load_and_warm_up(self._directory)
        self.load_error: str | None = None

    async def poll_for_updates(self) -> None:
        while True:
            await asyncio.sleep(self._poll_interval_s)
            await asyncio.to_thread(self.reload_if_changed)

    def reload_if_changed(self) -> None:
        """The previous policy is served until the new one is ready, and remains if loading fails."""
        try:
            if (directory := self._find_policy()) != self._directory:
                self.checker, self._directory = self._load_and_warm_up(directory), directory
                logger.info("Now serving policy %s", self.checker.version)
            self.load_error = None
        except (AltransError, OSError) as error:
            if str(error) != self.load_error:
                logger.error("Still serving policy %s: %s", self.checker.version, error)
            self.load_error = str(error)

    def _load_and_warm_up(self, directory: Path) -> Checker:
        checker = self._load_checker(directory)
        checker.correct(["The first sentense loads the dictionaries."])
        return checker
