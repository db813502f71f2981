"""A run that needs no engine, and lasts only as long as this process."""

from __future__ import annotations

import threading
from contextlib import ExitStack
from typing import Self

from dago_cli.runtime.execute import in_background
from dago_cli.service.engine.attempt import Attempt
from dago_cli.service.engine.setup import Setting
from dago_cli.service.engine.streams import last_frame
from dago_cli.service.service import Host
from dago_cli.service.store.runs import RunRow
from dago_cli.system.feed import Feed
from dago_cli.wire.stream import Frame


class InlineRun:
    """It starts at once, and leaving a `with` block stops it. `held` is closed when it is over."""

    def __init__(
        self,
        host: Host,
        run: RunRow,
        setting: Setting,
        feed: Feed[Frame] | None,
        held: ExitStack,
    ) -> None:
        self.id = run.id
        self._attempt = Attempt(host, run, setting, feed.put if feed else None)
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

    async def _work(self, feed: Feed[Frame], held: ExitStack) -> None:
        try:
            with held:
                feed.put(last_frame(await self._attempt.work()))
        except Exception as error:
            feed.end(error)
        self._over.set()
        feed.end()
