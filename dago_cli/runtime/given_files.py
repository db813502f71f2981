"""/workspace for an agent with no sandbox, whose thread was given files."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from deepagents.backends import StoreBackend
from deepagents.backends.protocol import EditResult, WriteResult
from langgraph.store import base

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.files import as_text
from dago_cli.core.thread_files import FILE, PROGRAM, Entry, content_of
from dago_cli.runtime.file_store import FileStore

_NAMESPACE = ("workspace",)


class GivenFiles(StoreBackend):
    """The backend of /workspace.

    A write that is refused is an error for the model, and the run goes on.
    """

    def __init__(self, store: FileStore) -> None:
        super().__init__(store=_Items(store), namespace=lambda _: _NAMESPACE)

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        try:
            return await super().awrite(file_path, content)
        except WorkspaceError as error:
            return WriteResult(error=f"Error: {error.message}")

    async def aedit(self, *args: Any, **options: Any) -> EditResult:
        try:
            return await super().aedit(*args, **options)
        except WorkspaceError as error:
            return EditResult(error=f"Error: {error.message}")


class _Items(base.BaseStore):
    """A key is a path below /workspace, with a slash before it."""

    def __init__(self, store: FileStore) -> None:
        self._store = store

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return [self._apply(op) for op in ops]

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        ops = list(ops)
        return await self._store.call(lambda: self.batch(ops))

    def _apply(self, op: Any) -> Any:
        if isinstance(op, base.PutOp):
            if op.value is None:
                return self._store.save({op.key[1:]: None}, lambda _: b"")
            return self._store.put(op.key[1:], content_of(op.value))
        entries = sorted(self._store.entries().items())
        files = {f"/{name}": entry for name, entry in entries if entry.kind in (FILE, PROGRAM)}
        if isinstance(op, base.GetOp):
            return self._item(op.key, files[op.key]) if op.key in files else None
        return [self._item(*file) for file in list(files.items())[op.offset : op.offset + op.limit]]

    def _item(self, key: str, entry: Entry) -> base.SearchItem:
        content, now = self._store.content(entry.digest), datetime.now(UTC)
        if (text := as_text(content)) is None or content.startswith(b"%PDF-"):
            value = {"content": base64.b64encode(content).decode(), "encoding": "base64"}
        else:
            value = {"content": text, "encoding": "utf-8"}
        return base.SearchItem(_NAMESPACE, key, value, now, now)
