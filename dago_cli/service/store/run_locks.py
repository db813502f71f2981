"""Telling whether the process that has a run outside the engine still lives.

It holds a file's lock, which the system lets go of when it dies, and not when it merely sleeps.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from dago_cli.service.store import runs
from dago_cli.service.store.database import Connection, Database

DIED = {"message": "Its process ended before it finished."}

_IN_A_PROCESS = "ended_at IS NULL AND durable = 0"


@contextmanager
def hold(database: Database, run_id: str) -> Iterator[None]:
    """From before the run's row is added until after it has ended. Raises Timeout if it is held."""
    path = database.folder / "running" / f"{run_id}.lock"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)
    lock.acquire(timeout=0)
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            path.unlink()


def fail_dead_runs(database: Database) -> None:
    """End the runs whose process has died."""
    with database.read() as db:
        going = runs.select(db, _IN_A_PROCESS)
    for run in going:
        with suppress(Timeout), hold(database, run.id), database.write() as db:
            runs.end(db, run, "failed", error=DIED)


@contextmanager
def read_settled(database: Database) -> Iterator[Connection]:
    """A view of the database in which the runs of processes that died have failed."""
    with database.read() as db:
        if not runs.select(db, _IN_A_PROCESS):  # as always on a server, which saves a transaction
            yield db
            return
    fail_dead_runs(database)
    with database.read() as db:
        yield db
