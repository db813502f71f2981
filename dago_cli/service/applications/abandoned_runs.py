"""Cancelling a foreground run once no client has waited for it, on any replica, for a while.

A client that leaves marks the run's request, and a client that waits clears the mark. The replica
that set a mark cancels the run if the mark outlasts the grace period. The timers of a replica that
drains or dies end with it, so the runs of the clients that it cut off go on.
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
def client_waiting(database: Database, run_id: str) -> Iterator[None]:
    """Wraps a client's wait for the run. A wait that is cancelled starts the grace period."""
    presence = asyncio.create_task(_keep_noting(database, run_id))
    try:
        yield
    except (asyncio.CancelledError, GeneratorExit):
        timer = asyncio.create_task(_cancel_later(database, run_id))
        _timers.add(timer)
        timer.add_done_callback(_timers.discard)
        raise
    finally:
        presence.cancel()


def note_client(database: Database, run_id: str) -> None:
    with database.write(exclusive=False) as db:
        requests.clear_absence(db, run_id)


async def _keep_noting(database: Database, run_id: str) -> None:
    while True:
        await asyncio.sleep(GRACE_SECONDS / 3)
        with suppress(WorkspaceError):
            await asyncio.to_thread(note_client, database, run_id)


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
