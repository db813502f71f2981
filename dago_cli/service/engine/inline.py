"""A run that needs no engine, and lasts only as long as this process."""

from __future__ import annotations

import threading
from contextlib import ExitStack
from typing import Self

from dago_cli.core.runs import Update
from dago_cli.runtime.execute import in_background
from dago_cli.service.engine.attempt import Attempt
from dago_cli.system.feed import Feed


class InlineRun:
    """Works an attempt in the background. Leaving a `with` block stops it.

    When the attempt is over, `held` is closed and `feed` is ended.
    """

    def __init__(self, attempt: Attempt, held: ExitStack, feed: Feed[Update] | None = None) -> None:
        self._attempt = attempt
        self._over = threading.Event()
        in_background(self._work(feed or Feed(), held))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._over.is_set():
            in_background(self._stop())
            self._over.wait(5)

    async def _stop(self) -> None:
        self._attempt.stop()

    async def _work(self, feed: Feed[Update], held: ExitStack) -> None:
        try:
            with held:
                await self._attempt.work()
        except Exception as error:
            feed.end(error)
        self._over.set()
        feed.end()
