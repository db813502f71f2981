"""An agent's schedules as the database holds them."""

from __future__ import annotations

import json
import uuid
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime

from dago_cli.core.change import ScheduleChange
from dago_cli.core.errors import ConflictError
from dago_cli.core.schedules import LiveSchedule, Schedule, by_name
from dago_cli.core.ticks import next_tick
from dago_cli.manifest.trees import recorded_schedules
from dago_cli.service.store import audit, threads
from dago_cli.service.store.agents import AgentStore
from dago_cli.service.store.database import Connection, Row, as_time

SKIP_TICK = "skip-tick"  # in the audit log


class ScheduleStore:
    """The schedules in the database. Each write is recorded under `actor`."""

    def __init__(self, agents: AgentStore, actor: str | None = None) -> None:
        self._agents, self._database, self._actor = agents, agents.database, actor

    def list(self, agent_id: str) -> Sequence[LiveSchedule]:
        with self._database.read() as db:
            threads.require_agent(db, agent_id)
            query = "SELECT * FROM schedules WHERE agent_id = ? ORDER BY name"
            rows = db.execute(query, (agent_id,)).fetchall()
            skipped = {row["id"]: len(skipped_ticks(db, row)) for row in rows}
        return [
            LiveSchedule(
                id=row["id"],
                schedule=(schedule := read_schedule(row["document"])),
                next_run=next_tick(schedule, datetime.now(UTC)) if schedule.enabled else None,
                last_run=as_time(row["last_run_at"]),
                last_thread_id=row["last_thread_id"],
                skipped_ticks=skipped[row["id"]],
            )
            for row in rows
        ]

    def put(self, agent_id: str, schedule: Schedule) -> None:
        next_tick(schedule, datetime.now(UTC))
        with self._database.write() as db:
            threads.require_agent(db, agent_id)
            db.execute(
                "INSERT INTO schedules (id, agent_id, name, document) VALUES (?, ?, ?, ?)"
                " ON CONFLICT (agent_id, name) DO UPDATE SET document = excluded.document",
                (str(uuid.uuid4()), agent_id, schedule.name, json.dumps(asdict(schedule))),
            )
            audit.record(db, self._actor, "put-schedule", agent_id, schedule.name)

    def remove(self, agent_id: str, name: str) -> None:
        with self._database.write() as db:
            query = "DELETE FROM schedules WHERE agent_id = ? AND name = ?"
            if db.execute(query, (agent_id, name)).rowcount:
                audit.record(db, self._actor, "delete-schedule", agent_id, name)

    def swap(self, agent_id: str, change: ScheduleChange) -> None:
        name = change.name
        with self._database.write():
            live = by_name(each.schedule for each in self.list(agent_id))
            recorded = by_name(recorded_schedules(self._agents.read(agent_id)[1].files))
            if (live.get(name), recorded.get(name)) != (change.old, change.new):
                raise ConflictError(f"Schedule {name!r} was changed after it was read.", status=412)
            if change.new:
                self.put(agent_id, change.new)
            else:
                self.remove(agent_id, name)


def read_schedule(document: str) -> Schedule:
    return Schedule(**json.loads(document))


def skipped_ticks(db: Connection, row: Row) -> list[str]:
    """When the ticks were due that a schedule has skipped because of its last run."""
    query = "SELECT detail FROM audit WHERE at >= ? AND action = ? AND subject = ?"
    found = db.execute(query, (row["last_run_at"], SKIP_TICK, row["last_thread_id"]))
    return [due_at for (due_at,) in found]
