"""/memories/ as the harness's file tools see it."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from deepagents.backends import StoreBackend
from deepagents.backends.protocol import EditResult, WriteResult
from langgraph.store import base

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.memory import FOLDER
from dago_cli.service.engine.journal import persistently
from dago_cli.service.store import memories, threads
from dago_cli.service.store.database import Connection, Database
from dago_cli.service.store.threads import ThreadRow

_NAMESPACE = ("memories",)


class MemoryBackend(StoreBackend):
    """The backend of /memories/.

    An edit is one transaction, so that runs side by side lose none of each other's.

    A write that is refused is an error for the model, and the run goes on.
    """

    def __init__(self, database: Database, thread: ThreadRow) -> None:
        super().__init__(store=_Files(database, thread), namespace=lambda _: _NAMESPACE)
        self._database = database

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        try:
            return await super().awrite(file_path, content)
        except WorkspaceError as error:
            return WriteResult(error=f"Error: {error.message}")

    async def aedit(self, *args: Any, **options: Any) -> EditResult:
        def edit() -> EditResult:
            with self._database.write():
                return self.edit(*args, **options)

        try:
            return await asyncio.to_thread(edit)
        except WorkspaceError as error:
            return EditResult(error=f"Error: {error.message}")


class _Files(base.BaseStore):
    """A key is a path below /memories, in the memory of the thread's owner.

    A test thread changes only its own view, and so does an application's that names no user.
    """

    def __init__(self, database: Database, thread: ThreadRow) -> None:
        self._database = database
        self._view = memories.View(thread.agent_id, thread.owner, thread.id)
        self._private = thread.test or bool(thread.owner.app and not thread.owner.user)

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        ops = list(ops)
        writes = any(isinstance(op, base.PutOp) for op in ops)
        with self._database.write() if writes else self._database.read() as db:
            return [self._apply(db, op) for op in ops]

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        ops = list(ops)
        return await persistently(lambda: self.batch(ops))

    def _apply(self, db: Connection, op: Any) -> Any:
        if isinstance(op, base.PutOp):
            # A call that is under way must not bring back the memory of a forgotten user.
            threads.get(db, self._view.thread_id)
            content = None if op.value is None else op.value["content"].encode(errors="replace")
            return memories.write(db, self._view, _path(op.key), content, private=self._private)
        notes = memories.listing(db, self._view)
        if isinstance(op, base.GetOp):
            path = _path(op.key)
            return self._item(db, path, notes[path]) if path in notes else None
        page = list(notes.items())[op.offset : op.offset + op.limit]
        return [self._item(db, path, note) for path, note in page]

    def _item(self, db: Connection, path: str, note: memories.Note) -> base.SearchItem:
        content = memories.read(db, self._view, path) or b""
        value = {"content": content.decode(errors="replace"), "modified_at": note.updated_at}
        at = datetime.fromisoformat(note.updated_at)
        return base.SearchItem(_NAMESPACE, f"/{path.removeprefix(FOLDER)}", value, at, at)


def _path(key: str) -> str:
    return FOLDER + key.removeprefix("/")
