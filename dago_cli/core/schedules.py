"""Prompts that an agent is sent at set times."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime

from dago_cli.core.files import digest_json

FILE = "schedules.toml"


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A prompt and when to send it. `name` is unique among dago's schedules for one agent."""

    name: str
    cron: str
    prompt: str
    timezone: str = "UTC"
    enabled: bool = True


@dataclass(frozen=True, kw_only=True)
class LiveSchedule:
    """A schedule as a workspace holds it. It is `managed` if dago made it."""

    id: str
    schedule: Schedule
    managed: bool = True
    next_run: datetime | None = None
    last_run: datetime | None = None
    last_thread_id: str | None = None
    skipped_ticks: int = 0  # since the last run began, because it still worked
    paused_reason: str | None = None  # why the service switched it off by itself


def by_name(schedules: Iterable[Schedule]) -> dict[str, Schedule]:
    return {schedule.name: schedule for schedule in sorted(schedules, key=lambda s: s.name)}


def schedule_digest(name: str, schedule: Schedule | None) -> str:
    """The digest of a schedule, or of there being none by that name."""
    return digest_json([name, schedule and asdict(schedule)])
