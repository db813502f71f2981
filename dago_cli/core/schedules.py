"""Prompts that an agent is sent at set times."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """`name` is unique among the schedules that dago made for one agent."""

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
