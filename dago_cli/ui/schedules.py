"""Schedules, for people and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from dago_cli.core.change import ScheduleChange
from dago_cli.core.leaks import mask_keys
from dago_cli.core.schedules import LiveSchedule, Schedule
from dago_cli.core.words import count
from dago_cli.ui.output import Output, Span
from dago_cli.ui.text import when


def schedule_fields(live: LiveSchedule) -> dict[str, Any]:
    rest = {key: value for key, value in vars(live).items() if key != "schedule"}
    return {**_fields(live.schedule), **rest}


def show_schedules(out: Output, schedules: Sequence[LiveSchedule]) -> None:
    def row(live: LiveSchedule) -> list[Span]:
        schedule = live.schedule
        off = f"paused by the service: {live.paused_reason}" if live.paused_reason else "off"
        skipped = f", then {count(live.skipped_ticks, 'tick')} skipped"
        return [
            schedule.name + ("" if live.managed else " (not dago's)"),
            f"{schedule.cron} {schedule.timezone}",
            when(live.next_run) or "-" if schedule.enabled else (off, "warn"),
            (when(live.last_run) or "-") + (skipped if live.skipped_ticks else ""),
        ]

    out.table(["name", "cron", "next", "last"], map(row, schedules))


def schedule_change_fields(change: ScheduleChange, *, diffs: bool) -> dict[str, Any]:
    sides = {"old": change.old and _fields(change.old), "new": change.new and _fields(change.new)}
    diff = {"diff": schedule_diff(change)} if diffs else {}
    return {
        "name": change.name,
        "change": change.kind,
        "summary": describe_change(change),
        **sides,
        **diff,
    }


def describe_change(change: ScheduleChange) -> str:
    sides = [side for side in (change.old, change.new) if side]
    moved = len(sides) == 1 or sides[0].timezone != sides[1].timezone
    times = dict.fromkeys(_times(side, with_zone=moved) for side in sides)
    doubled = ", which the agent has twice" if change.old == change.new else ""
    paused = f". The service paused it: {change.paused_reason}" if change.paused_reason else ""
    return f"{change.label}: {' -> '.join(times)}{doubled}{paused}"


def schedule_diff(change: ScheduleChange) -> str:
    """The diff of a schedule's prompt. It is empty if the prompt stays."""
    from dago_cli.ui.diff import unified_diff

    old, new = (
        mask_keys(side.prompt) + "\n" if side else None for side in (change.old, change.new)
    )
    return "" if old == new else unified_diff(old, new, change.label)


def _times(schedule: Schedule, *, with_zone: bool) -> str:
    zone = f" {schedule.timezone}" if with_zone else ""
    return f"{schedule.cron}{zone}{'' if schedule.enabled else ' (off)'}"


def _fields(schedule: Schedule) -> dict[str, Any]:
    return asdict(schedule) | {"prompt": mask_keys(schedule.prompt)}
