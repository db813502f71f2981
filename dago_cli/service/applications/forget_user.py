"""Deleting all that the workspace holds of one user of an application."""

from __future__ import annotations

from typing import NamedTuple

from dago_cli.core.errors import NotFoundError
from dago_cli.core.owners import Owner
from dago_cli.core.words import count
from dago_cli.service.retention import THREADS_AT_ONCE
from dago_cli.service.store import audit, memories, threads
from dago_cli.service.store.database import Database
from dago_cli.service.store.keys import FILE_KEY_NAME, KeyStore
from dago_cli.service.store.threads import ThreadFilter


class Forgotten(NamedTuple):
    threads: int
    memory_files: int

    def __str__(self) -> str:
        return f"{count(self.threads, 'thread')} and {count(self.memory_files, 'memory file')}"


def forget(database: Database, app: str, user: str) -> Forgotten:
    """Cancel their runs, and delete their threads and memory, of every agent.

    Their usage stays with the application. The last batch of threads and all the rest go in one
    transaction, so that no run can come in between.
    """
    if app not in (FILE_KEY_NAME, *(key.name for key in KeyStore(database).all())):
        hint = "`dago admin key list` shows the keys. An application has its key's name."
        raise NotFoundError(f"There is no application named {app}.", hint=hint)
    owner, deleted = Owner(app, user), 0
    while True:
        with database.write() as db:
            batch = threads.select(db, ThreadFilter(app=app, user=user, limit=THREADS_AT_ONCE))
            for thread in batch:
                threads.delete(db, "id", thread.id, by=None)
            deleted += len(batch)
            if len(batch) < THREADS_AT_ONCE:
                forgotten = Forgotten(deleted, memories.delete_all(db, owner))
                db.execute("UPDATE runs SET end_user = NULL WHERE app = ? AND end_user = ?", owner)
                audit.record(db, None, "forget-user", app, str(forgotten))
                break
    database.scrub()
    return forgotten
