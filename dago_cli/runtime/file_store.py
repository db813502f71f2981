"""Where a run finds its thread's files, and keeps them. Importing this needs no extra."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TypeVar

from dago_cli.core.files import plain_digest
from dago_cli.core.thread_files import FILE, Entries, Entry, name_to_put, require_room

T = TypeVar("T")

Changes = Mapping[str, Entry | None]  # None removes what is at the path
Reader = Callable[[str], bytes]  # gives the content at a path, so that one is in memory at a time


class FileStore(ABC):
    """The files below /workspace. The methods block, so a run uses them through `call`."""

    @abstractmethod
    def entries(self) -> Entries: ...

    @abstractmethod
    def content(self, digest: str) -> bytes: ...

    @abstractmethod
    def save(self, changes: Changes, read: Reader) -> None:
        """All or nothing. `read` is asked only for content that the store lacks."""

    async def call(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    def put(self, path: str, content: bytes) -> None:
        name = name_to_put(path)
        require_room(self.entries(), name, len(content))
        self.save({name: Entry(FILE, plain_digest(content), len(content))}, lambda _: content)


class FilesInMemory(FileStore):
    """The files of a draft, which end with the command."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._contents: dict[str, bytes] = {}

    def entries(self) -> Entries:
        return dict(self._entries)

    def content(self, digest: str) -> bytes:
        return self._contents[digest]

    def save(self, changes: Changes, read: Reader) -> None:
        entries = {path: entry for path, entry in {**self._entries, **changes}.items() if entry}
        self._contents = {
            entry.digest: self._contents.get(entry.digest) or (read(path) if entry.size else b"")
            for path, entry in entries.items()
        }
        self._entries = entries
