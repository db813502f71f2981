"""Firing schedules under `dago serve`, at the very ticks that `dago schedules list` shows."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime

from dago_cli.core.schedules import Schedule
from dago_cli.core.ticks import next_tick
from dago_cli.service.causes import cause_of
from dago_cli.service.schedules import LocalSchedules, read_schedule
from dago_cli.service.service import Host


class Ticker:
    """Every replica has one, and the first to come to a tick settles it for all."""

    def __init__(self, host: Host, log: Callable[..., None], started: datetime) -> None:
        self._database, self._schedules, self._log = host.database, LocalSchedules(host), log
        self._looked = started
        self._next: dict[tuple[str, Schedule], datetime | None] = {}

    def fire_due(self, now: datetime, *, not_before: datetime) -> None:
        """Call it every second. Ticks up to `not_before` were missed, and are not made up."""
        with self._database.read() as db:
            rows = db.execute("SELECT id, document FROM schedules").fetchall()
        live = [(schedule_id, read_schedule(document)) for schedule_id, document in rows]
        self._next = {
            key: self._next[key] if key in self._next else next_tick(key[1], self._looked)
            for key in live
            if key[1].enabled
        }
        self._looked = now
        for (schedule_id, schedule), due in self._next.items():
            if due and due <= not_before:
                due = next_tick(schedule, not_before)
            while due and due <= now and self._settle(schedule_id, schedule, due):
                due = next_tick(schedule, due)
            self._next[schedule_id, schedule] = due

    def _settle(self, schedule_id: str, schedule: Schedule, moment: datetime) -> bool:
        """False if the tick has to be tried again."""
        about = {"schedule": schedule.name, "due": moment.isoformat()}
        try:
            if self._schedules.tick(schedule_id, moment) == "skipped":
                self._log("tick-skipped", **about)
        except Exception as error:  # one schedule must not hold up the others
            self._log("tick-failed", **about, error=type(error).__name__, cause=cause_of(error))
            return False
        return True
