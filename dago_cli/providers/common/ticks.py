"""When a schedule is due."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from dago_cli.core.errors import UsageError
from dago_cli.core.schedules import Schedule


def ticks(schedule: Schedule, after: datetime) -> Iterator[datetime]:
    try:
        found = CronSim(schedule.cron, after.astimezone(ZoneInfo(schedule.timezone)))
    except (CronSimError, ZoneInfoNotFoundError, ValueError, OSError) as cause:
        raise UsageError(
            f"The schedule {schedule.name!r} has a wrong cron or timezone: {cause}"
        ) from cause
    return (tick.astimezone(UTC) for tick in found)


def next_tick(schedule: Schedule, after: datetime) -> datetime | None:
    return next(ticks(schedule, after), None)
