"""The `Memory` protocol on dago's own database."""

from __future__ import annotations

from collections.abc import Sequence

from dago_cli.core.memory import MemoryFile, no_such_file
from dago_cli.service.store import audit, memories, threads
from dago_cli.service.store.database import Database, as_time


class LocalMemory:
    def __init__(self, database: Database, actor: str | None = None) -> None:
        self._database, self._actor = database, actor

    def list(self, agent_id: str) -> Sequence[MemoryFile]:
        with self._database.read() as db:
            threads.require_agent(db, agent_id)
            notes = memories.listing(db, agent_id)
        return [MemoryFile(path, size, as_time(at)) for path, (size, at) in notes.items()]

    def read(self, agent_id: str, path: str) -> bytes:
        with self._database.read() as db:
            content = memories.read(db, agent_id, path) if path.isprintable() else None
        if content is None:
            raise no_such_file(path)
        return content

    def delete(self, agent_id: str, path: str) -> None:
        with self._database.write() as db:
            self.read(agent_id, path)
            memories.write(db, agent_id, path, None)
            audit.record(db, self._actor, "delete-memory", agent_id, path)
        self._database.scrub()
