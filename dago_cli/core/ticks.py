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
    # In an hour that the clocks pass twice, cronsim may begin with a time of its first passing.
    return (moment for tick in found if (moment := tick.astimezone(UTC)) > after)


def next_tick(schedule: Schedule, after: datetime) -> datetime | None:
    return next(ticks(schedule, after), None)
