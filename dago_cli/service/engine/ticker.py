"""Firing schedules under `dago serve`, at the very ticks that `dago schedules list` shows."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime

from dago_cli.core.schedules import Schedule
from dago_cli.core.ticks import next_tick
from dago_cli.service.error_causes import cause_of
from dago_cli.service.schedules import ScheduleService
from dago_cli.service.service import Service
from dago_cli.service.store.database import as_time
from dago_cli.service.store.schedules import read_schedule

_MOST_COUNTED = 1000  # missed ticks at once, so that counting them holds up no schedule


class Ticker:
    """Fires the schedules that are due.

    Every replica has one, and the first to come to a tick settles it for all.

    `dropped` counts the ticks that started no run, by the reason.
    """

    def __init__(self, service: Service, log: Callable[..., None], started: datetime) -> None:
        self._database, self._schedules, self._log = service.database, ScheduleService(service), log
        self.dropped = {"skipped": 0, "missed": 0}
        self._looked = started
        self._next: dict[tuple[str, Schedule], datetime | None] = {}

    def fire_due(self, now: datetime, *, not_before: datetime) -> None:
        """Call it every second. Ticks up to `not_before` were missed, and are not made up."""
        with self._database.read() as db:
            rows = db.execute("SELECT id, document, last_run_at FROM schedules").fetchall()
        live = [(schedule_id, read_schedule(document)) for schedule_id, document, _ in rows]
        last_runs = {schedule_id: as_time(at) for schedule_id, _, at in rows}
        self._next = {
            key: self._next[key] if key in self._next else next_tick(key[1], self._looked)
            for key in live
            if key[1].enabled
        }
        self._looked = now
        for (schedule_id, schedule), due in self._next.items():
            if due and due <= not_before:
                self._count_missed(schedule, due, not_before, last_runs[schedule_id])
                due = next_tick(schedule, not_before)
            while due and due <= now and self._settle(schedule_id, schedule, due):
                due = next_tick(schedule, due)
            self._next[schedule_id, schedule] = due

    def _count_missed(
        self, schedule: Schedule, first: datetime, until: datetime, last_run: datetime | None
    ) -> None:
        """Up to the schedule's last run, another replica has seen to its ticks."""
        due = next_tick(schedule, last_run) if last_run and last_run >= first else first
        for _ in range(_MOST_COUNTED):
            if due is None or due > until:
                return
            self.dropped["missed"] += 1
            due = next_tick(schedule, due)

    def _settle(self, schedule_id: str, schedule: Schedule, moment: datetime) -> bool:
        """False if the tick has to be tried again."""
        about = {"schedule": schedule.name, "due": moment.isoformat()}
        try:
            if self._schedules.tick(schedule_id, moment) == "skipped":
                self.dropped["skipped"] += 1
                self._log("tick-skipped", **about)
        except Exception as error:  # one schedule must not hold up the others
            self._log("tick-failed", **about, error=type(error).__name__, cause=cause_of(error))
            return False
        return True
