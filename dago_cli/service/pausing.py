"""The `Pausing` protocol on dago's own database."""

from __future__ import annotations

from collections.abc import Sequence

from dago_cli.service.store import audit, runs, threads
from dago_cli.service.store.database import Database
from dago_cli.service.threads import person


class PauseService:
    def __init__(self, database: Database, actor: str | None = None) -> None:
        self._database, self._actor = database, actor

    def pause(self, agent_id: str) -> Sequence[str]:
        with self._database.write() as db:
            threads.require_agent(db, agent_id)
            db.execute("INSERT INTO paused_agents VALUES (?) ON CONFLICT DO NOTHING", (agent_id,))
            audit.record(db, self._actor, "pause-agent", agent_id)
            return runs.cancel(db, "agent_id", agent_id, by=person(self._actor))

    def resume(self, agent_id: str) -> None:
        with self._database.write() as db:
            threads.require_agent(db, agent_id)
            if db.execute("DELETE FROM paused_agents WHERE agent_id = ?", (agent_id,)).rowcount:
                audit.record(db, self._actor, "resume-agent", agent_id)

    def is_paused(self, agent_id: str) -> bool:
        with self._database.read() as db:
            return threads.is_paused(db, agent_id)
