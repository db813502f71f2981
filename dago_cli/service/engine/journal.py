"""An attempt's writes, gathered so that each step of a run costs one transaction.

They must be in the database before the run does anything outside it, and `flush` is awaited there.
The same transaction finds out whether the run was cancelled or has moved to another replica.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import TypeVar

from dago_cli.core.errors import OutcomeUnknownError, UnreachableError, WorkspaceError
from dago_cli.service.engine.watch import Stored
from dago_cli.service.store import runs
from dago_cli.service.store.database import Connection, Database, DiskError
from dago_cli.service.store.runs import RunRow, RunWrites

T = TypeVar("T")

DELAY = 0.1  # how long something may wait to be written
DELAY_UNDER_LOAD = 1.0


class RunLostError(Exception):
    """The run was cancelled, or belongs to a later attempt."""


async def persistently(work: Callable[[], T], report: Callable[[str], None] | None = None) -> T:
    """Call it on a thread, and again for as long as the database is away.

    A full disk needs a person, so it is waited for only if there is someone to `report` it to.
    """
    reported = False
    while True:
        try:
            return await asyncio.to_thread(work)
        except WorkspaceError as error:
            away = isinstance(error, UnreachableError | OutcomeUnknownError)
            full = report and isinstance(error, DiskError)
            if not (away or full or error.code == "workspace_busy"):
                raise
            if report and not reported:
                report(error.message)
                reported = True
        await asyncio.sleep(0.5)


class RunJournal:
    """Add to `batch`, and change the counts in `run`.

    `announce` is told of stored frames, and `report` of why a write has to wait.
    """

    def __init__(
        self,
        database: Database,
        run: RunRow,
        announce: Callable[[Stored], None],
        report: Callable[[str], None] | None,
    ) -> None:
        self.database = database
        self.run = run
        self.batch = RunWrites()
        self._announce, self._report = announce, report
        self._then: list[Callable[[Connection], object]] = []  # for the next write
        self._delay = DELAY
        self._latest: asyncio.Task[None] | None = None
        self._waiting = False  # whether the latest write has yet to take the batch
        self._timer: asyncio.TimerHandle | None = None

    def flush_soon(self, *, at_once: bool = False) -> None:
        if at_once:
            self._next_write()
        elif self._timer is None and not self._waiting:
            self._timer = asyncio.get_running_loop().call_later(self._delay, self._next_write)

    async def flush(self) -> None:
        """Raises RunLostError. Once a write has failed, every later one fails too."""
        await asyncio.shield(self._next_write())

    async def flush_and(self, then: Callable[[Connection], object]) -> None:
        """Flush, and call `then` in the same transaction."""
        self._then.append(then)
        await self.flush()

    async def close(self, end: Callable[[Connection], object]) -> None:
        """Write the rest, and call `end` in its transaction unless the run is lost."""
        while self._latest and not self._latest.done():
            await asyncio.wait([self._latest])
        failed = self._latest is not None and self._latest.exception() is not None
        batch = self._take()
        # Checkpoints that follow a gap would be worse than none.
        await self._write(RunWrites() if failed else batch, [end], ended=True)

    def _next_write(self) -> asyncio.Task[None]:
        if self._latest is None or not self._waiting:
            self._waiting = True
            self._latest = asyncio.create_task(self._write_after(self._latest))
            self._latest.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._latest

    async def _write_after(self, previous: asyncio.Task[None] | None) -> None:
        if previous:
            await previous
        then, self._then = self._then, []
        await self._write(self._take(), then)

    def _take(self) -> RunWrites:
        if self._timer:
            self._timer.cancel()
        batch, self.batch, self._timer, self._waiting = self.batch, RunWrites(), None, False
        return batch

    async def _write(
        self, batch: RunWrites, then: list[Callable[[Connection], object]], *, ended: bool = False
    ) -> None:
        run = replace(self.run, frames=self.run.frames + bool(batch.frames))

        def write() -> None:
            with self.database.write(exclusive=False) as db:
                if not runs.advance(db, run, batch):
                    raise RunLostError
                for step in then:
                    step(db)
            # At once, or a poll that comes first has the readers fetch what they are about to get.
            if batch.frames or ended:
                self._announce(Stored(run.frames, batch.frames, ended))

        began = monotonic()
        await persistently(write, self._report)
        # A slow write means load, to which frequent small ones would add.
        self._delay = min(max(DELAY, (monotonic() - began) * 5), DELAY_UNDER_LOAD)
        self.run.frames = run.frames
