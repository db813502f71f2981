"""A thread's files, as the run that holds the thread reads and writes them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from dago_cli.core.thread_files import Entries
from dago_cli.runtime.file_store import Changes, FileStore, Reader
from dago_cli.service.engine.journal import RunLostError, persistently
from dago_cli.service.store import runs, thread_files
from dago_cli.service.store.database import Database
from dago_cli.service.store.runs import RunRow

T = TypeVar("T")


class RunFiles(FileStore):
    """A thread's files in the database. An attempt that has lost its run can no longer write."""

    def __init__(self, database: Database, run: RunRow) -> None:
        self._database, self._run = database, run

    def entries(self) -> Entries:
        with self._database.read() as db:
            return thread_files.entries(db, self._run.thread_id)

    def content(self, digest: str) -> bytes:
        with self._database.read() as db:
            content = thread_files.content(db, self._run.thread_id, digest)
        if content is None:  # the thread was deleted, or a later attempt has changed the file
            raise RunLostError
        return content

    def save(self, changes: Changes, read: Reader) -> None:
        with self._database.write(exclusive=False) as db:
            if not runs.hold(db, self._run):
                raise RunLostError
            thread_files.write(db, self._run.thread_id, changes, read)

    async def call(self, work: Callable[[], T]) -> T:
        return await persistently(work)
