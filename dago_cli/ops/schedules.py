"""Firing a schedule by hand."""

from __future__ import annotations

from dago_cli.core.errors import NotFoundError
from dago_cli.workspace.operations import Schedules


def fire_schedule(schedules: Schedules, agent_id: str, name: str) -> str:
    """Gives the id of the run's thread."""
    names = [live.schedule.name for live in schedules.list(agent_id)]
    if name not in names:
        raise NotFoundError(
            f"The agent has no schedule {name!r}.",
            hint=f"It has {', '.join(map(repr, names))}." if names else "It has none deployed.",
        )
    return schedules.fire(agent_id, name)
