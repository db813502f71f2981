"""The `Schedules` protocol on dago's own database. The engine fires them under `dago serve`."""

from __future__ import annotations

import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from dago_cli.core import fields
from dago_cli.core.errors import NotFoundError
from dago_cli.core.hints import suggest
from dago_cli.core.limits import Limits
from dago_cli.core.schedules import LiveSchedule, Schedule
from dago_cli.core.ticks import next_tick
from dago_cli.service import access
from dago_cli.service.caller import IN_PROCESS, Caller
from dago_cli.service.engine import admission
from dago_cli.service.engine.revisions import live_revision
from dago_cli.service.runs import RunService
from dago_cli.service.service import Service
from dago_cli.service.store import audit, daily_costs, threads
from dago_cli.service.store.database import Connection, as_text
from dago_cli.service.store.run_locks import fail_dead_runs
from dago_cli.service.store.schedules import SKIP_TICK, ScheduleStore, read_schedule, skipped_ticks
from dago_cli.wire.runs import RunRequest, for_a_person


class ScheduleService(ScheduleStore):
    """The stored schedules, and starting their runs."""

    note = "Schedules on the local workspace fire only while `dago serve` runs."

    def __init__(self, service: Service, actor: str | None = None) -> None:
        super().__init__(service.store, actor)
        self._service = service

    def check(self, schedule: Schedule) -> None:
        """dago's own workspace can express every schedule."""

    def fire(self, agent_id: str, name: str, caller: Caller = IN_PROCESS) -> str:
        """The run counts against the limit of the caller's key."""
        live = self._named(agent_id, name)
        with self._database.write() as db:
            access.require_room(db, caller)
            thread_id = _open_thread(db, live.id, agent_id, name, str(uuid.uuid4()))
        runs = RunService(self._service, replace(caller, name=self._actor))
        request = self._request(thread_id, live.schedule)
        if self._actor is None:  # in process, where the run would end with the command
            for _ in for_a_person(runs.run_here(request, timeout=None)):
                pass
        else:
            runs.submit(request)
        return thread_id

    def tick(self, schedule_id: str, moment: datetime) -> Literal["fired", "skipped"] | None:
        """Add the durable run of this tick, or skip it if the last run works or the day is spent.

        Gives None if the tick is settled already, or is not due after all.
        """
        thread_id, due_at = (
            str(uuid.uuid5(uuid.UUID(schedule_id), as_text(moment))),
            as_text(moment),
        )
        fail_dead_runs(self._database)
        with self._database.write() as db:
            row = db.execute("SELECT * FROM schedules WHERE id = ?", (schedule_id,)).fetchone()
            if row is None or threads.find(db, thread_id) or due_at in skipped_ticks(db, row):
                return None
            agent_id, schedule = row["agent_id"], read_schedule(row["document"])
            # A deploy may have changed the schedule since the caller read it.
            due = next_tick(schedule, moment - timedelta(seconds=1)) == moment.astimezone(UTC)
            overtaken = (row["last_run_at"] or "") > due_at
            if overtaken or not (schedule.enabled and due) or threads.is_paused(db, agent_id):
                return None
            actor = f"schedule {schedule.name}"
            if (last := threads.find(db, row["last_thread_id"] or "")) and last.status == "running":
                audit.record(db, actor, SKIP_TICK, last.id, due_at)
                return "skipped"
            revision = live_revision(self._service.store, agent_id)
            limit = Limits.read(fields.flatten(revision["document"])).daily_cost
            if limit is not None and daily_costs.charge(self._database, agent_id, limit):
                return "skipped"
            _open_thread(db, schedule_id, agent_id, schedule.name, thread_id)
            request = self._request(thread_id, schedule)
            admission.admit(db, request, Caller(actor), str(uuid.uuid4()), revision, durable=True)
            return "fired"

    def _named(self, agent_id: str, name: str) -> LiveSchedule:
        for live in self.list(agent_id):
            if live.schedule.name == name:
                return live
        hint = f"`{suggest('schedules list')}` shows those that are deployed."
        raise NotFoundError(f"The agent has no schedule {name!r}.", hint=hint, status=404)

    def _request(self, thread_id: str, schedule: Schedule) -> RunRequest:
        max_steps = engine.max_steps if (engine := self._service.engine) else None
        return RunRequest(thread_id=thread_id, prompt=schedule.prompt, max_steps=max_steps)


def _open_thread(db: Connection, schedule_id: str, agent_id: str, name: str, thread_id: str) -> str:
    thread = threads.create(db, agent_id, thread_id=thread_id, metadata={"schedule": name})
    db.execute(
        "UPDATE schedules SET last_run_at = ?, last_thread_id = ? WHERE id = ?",
        (thread.created_at, thread.id, schedule_id),
    )
    return thread.id
