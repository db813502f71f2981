"""The `Memory` protocol on dago's own database."""

from __future__ import annotations

from collections.abc import Sequence

from dago_cli.core.memory import MemoryFile, no_such_file
from dago_cli.core.owners import OPERATORS, Owner
from dago_cli.core.words import has_control_character
from dago_cli.service.store import audit, memories, threads
from dago_cli.service.store.database import Database, as_time
from dago_cli.service.store.memories import View


class MemoryService:
    def __init__(self, database: Database, actor: str | None = None) -> None:
        self._database, self._actor = database, actor

    def list(self, agent_id: str, owner: Owner = OPERATORS) -> Sequence[MemoryFile]:
        with self._database.read() as db:
            threads.require_agent(db, agent_id)
            if owner != OPERATORS:
                return memories.files_of_users(db, agent_id, owner)
            notes = memories.listing(db, View(agent_id))
        return [MemoryFile(path, size, as_time(at)) for path, (size, at) in notes.items()]

    def read(self, agent_id: str, path: str, owner: Owner = OPERATORS) -> bytes:
        with self._database.read() as db:
            content = (
                None
                if has_control_character(path)
                else memories.read(db, View(agent_id, owner), path)
            )
        if content is None:
            raise no_such_file(path)
        return content

    def delete(self, agent_id: str, path: str, owner: Owner = OPERATORS) -> None:
        with self._database.write() as db:
            self.read(agent_id, path, owner)
            memories.write(db, View(agent_id, owner), path, None)
            # The audit outlasts a user who is forgotten, and a path may hold their name.
            detail = f"a file of a user of {owner.app}" if owner.app else path
            audit.record(db, self._actor, "delete-memory", agent_id, detail)
        self._database.scrub()
