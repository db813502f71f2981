"""How long a run waits for a model or a server that is down. Importing this needs no extra."""

from __future__ import annotations

import random
from asyncio import sleep
from time import monotonic

ONE_SHOT_SECONDS = 120.0
DURABLE_SECONDS = 900.0
LONGEST_WAIT = 30.0


class Backoff:
    """The waits of one outage. Its time counts from the first failure, however slow that was."""

    def __init__(self, *, durable: bool) -> None:
        self._limit = DURABLE_SECONDS if durable else ONE_SHOT_SECONDS
        self._began: float | None = None
        self._wait = 0.5

    @property
    def elapsed(self) -> float:
        return 0.0 if self._began is None else monotonic() - self._began

    def next_wait(self, at_least: float = 0.0) -> float | None:
        """The seconds until the next try, or None when it is time to give up."""
        if self._began is None:
            self._began = monotonic()
        left = self._limit - self.elapsed
        if left <= at_least:
            return None
        self._wait = min(self._wait * 2, LONGEST_WAIT)
        # Runs that failed together must not all come back together.
        return min(max(self._wait * random.uniform(0.75, 1), at_least), left)

    async def wait(self, seconds: float) -> None:
        await sleep(seconds)
