"""The work that the whole workspace has yet to finish."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import NamedTuple

from dago_cli.service.store import runs
from dago_cli.service.store.database import Database, as_time


class Backlog(NamedTuple):
    """A run's age includes its time in the queue."""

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
