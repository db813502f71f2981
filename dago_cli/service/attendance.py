"""Cancelling a foreground run once no client has waited for it, on any replica, for a while.

A client that leaves marks the run's request, and any that waits rubs the mark out. The replica
that made a mark cancels the run if it is still there later. A replica that drains or dies takes its
timers with it, so the runs of the clients that it cut off go on.
"""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dago_cli.core.errors import WorkspaceError
from dago_cli.service.store import requests, runs
from dago_cli.service.store.database import Database

GRACE_SECONDS = 10.0

_ABANDONED = {
    "error": "Cancelled",
    "message": "The run was cancelled because its client had gone.",
    "code": "cancelled",
}
_timers: set[asyncio.Task[None]] = set()  # the event loop does not keep its tasks alive


@contextmanager
def attending(database: Database, run_id: str) -> Iterator[None]:
    """Inside, a client waits for the run. Leaving by an exception means that it has gone."""
    presence = asyncio.create_task(_stay(database, run_id))
    try:
        yield
    except (asyncio.CancelledError, GeneratorExit):
        timer = asyncio.create_task(_cancel_later(database, run_id))
        _timers.add(timer)
        timer.add_done_callback(_timers.discard)
        raise
    finally:
        presence.cancel()


def arrive(database: Database, run_id: str) -> None:
    with database.write(exclusive=False) as db:
        requests.clear_absence(db, run_id)


async def _stay(database: Database, run_id: str) -> None:
    while True:
        await asyncio.sleep(GRACE_SECONDS / 3)
        with suppress(WorkspaceError):
            await asyncio.to_thread(arrive, database, run_id)


async def _cancel_later(database: Database, run_id: str) -> None:
    absence = uuid.uuid4().hex

    def mark() -> bool:
        with database.write(exclusive=False) as db:
            return requests.set_absence(db, run_id, absence)

    def cancel() -> None:
        with database.write() as db:
            if requests.absence_lasts(db, run_id, absence) and (run := runs.get(db, run_id)):
                runs.end(db, run, "cancelled", error=_ABANDONED)

    with suppress(WorkspaceError):  # in an outage nobody can tell whether the client came back
        if await asyncio.to_thread(mark):
            await asyncio.sleep(GRACE_SECONDS)
            await asyncio.to_thread(cancel)
