"""Whether this replica can do its work, and how much work waits: for /readyz and /metrics."""

from __future__ import annotations

import asyncio
import os
import threading
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from time import monotonic
from typing import NamedTuple

from dago_cli.core.errors import NotFoundError
from dago_cli.service.error_causes import cause_of
from dago_cli.service.service import Service
from dago_cli.service.store import runs
from dago_cli.service.store.database import Database, as_time
from dago_cli.service.store.webhooks import WebhookStore

WAIT_SECONDS = 2.0
FRESH_SECONDS = 1.0  # anyone may ask, and each check is a write

_TRIAL_BYTES = 16 * 1024  # more than a page, so that the database has to find room


class Readiness:
    """The check behind /readyz.

    One check runs at a time, on a thread of its own, and all who ask share its result.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._checking = False
        self._fresh_until = float("-inf")
        self._problem: str | None = None

    async def problem(self) -> str | None:
        """Why the replica is not ready, or None. It is for the log, since it may name a host."""
        deadline = monotonic() + WAIT_SECONDS
        if not self._checking and monotonic() >= self._fresh_until:
            self._checking = True
            threading.Thread(target=self._check, name="dago-readiness", daemon=True).start()
        while self._checking:
            if monotonic() >= deadline:
                return f"the database did not answer within {WAIT_SECONDS:g} seconds"
            await asyncio.sleep(0.01)
        return self._problem

    def _check(self) -> None:
        try:
            open_secrets(self._service)
            with self._service.database.write(exclusive=False) as db:
                name = f"trial-{uuid.uuid4()}"
                db.execute("SELECT latest FROM clock").fetchall()
                db.execute("INSERT INTO blobs VALUES (?, ?)", (name, os.urandom(_TRIAL_BYTES)))
                db.execute("DELETE FROM blobs WHERE hash = ?", (name,))
            self._problem = None
        except Exception as error:
            self._problem = cause_of(error)
        self._fresh_until, self._checking = monotonic() + FRESH_SECONDS, False


def open_secrets(service: Service) -> None:
    """Raises unless the secret key opens the stored headers and webhooks."""
    service.registry.list()
    webhooks = WebhookStore(service.database, service.registry.store.sealer)
    for webhook in webhooks.all():
        with suppress(NotFoundError):  # it was removed meanwhile
            webhooks.receiver(webhook.id)


class Backlog(NamedTuple):
    """The work that the workspace has yet to finish. A run's age includes its time in the queue."""

    queued_runs: int
    oldest_run_seconds: float
    waiting_approvals: int


def read_backlog(database: Database) -> Backlog:
    paused = "SELECT count(*) FROM threads WHERE status = 'paused'"
    with database.read() as db:
        queued, (approvals,) = runs.waiting(db), db.execute(paused).fetchone()
        # With min() in the query, the database would walk through all the runs that have ended.
        going = db.execute("SELECT created_at FROM runs WHERE ended_at IS NULL").fetchall()
    now = datetime.now(UTC)
    oldest = as_time(min((row[0] for row in going), default=None)) or now
    return Backlog(len(queued), max(0, (now - oldest).total_seconds()), approvals)
