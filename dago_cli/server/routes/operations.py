"""The routes of usage, pausing, memory and schedules."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import Annotated

from fastapi import Depends
from pydantic import Field

from dago_cli.core.change import ScheduleChange
from dago_cli.core.memory import MemoryFile
from dago_cli.core.owners import Owner, OwnerPart
from dago_cli.core.schedules import LiveSchedule, Schedule
from dago_cli.core.usage import UsageRow
from dago_cli.server.bodies import Body, Name, Time
from dago_cli.server.routing import Router, TheCaller, TheWorkspace
from dago_cli.service.memory import MemoryService
from dago_cli.service.pausing import PauseService
from dago_cli.service.schedules import ScheduleService
from dago_cli.service.usage import UsageService
from dago_cli.wire.operations import FileContent, Fired, Pause

router = Router("operations")


async def _owner(app: str | None = None, user: str | None = None) -> Owner:
    return Owner(app, user)


TheOwner = Annotated[Owner, Depends(_owner)]


class ScheduleName(Body):
    name: Name = Field(min_length=1, max_length=256)


class ScheduleBody(ScheduleName):
    cron: str = Field(max_length=256)
    prompt: str = Field(min_length=1)
    timezone: str = Field(default="UTC", max_length=64)
    enabled: bool = True


class ScheduleSwap(ScheduleName):
    old: ScheduleBody | None = None
    new: ScheduleBody | None = None


@router.add("GET", "/usage", "read")
def read_usage(
    workspace: TheWorkspace,
    since: Time,
    owner: TheOwner,
    agent_id: str | None = None,
    by: OwnerPart | None = None,
) -> Sequence[UsageRow]:
    """Runs, failures, time and tokens for each day, agent, revision and model."""
    return UsageService(workspace.database).rows(agent_id, since=since, owner=owner, by=by)


@router.add("GET", "/agents/{agent_id}/pause", "read")
def read_pause(workspace: TheWorkspace, agent_id: str) -> Pause:
    return Pause(PauseService(workspace.database).is_paused(agent_id))


@router.add("POST", "/agents/{agent_id}/pause", "deploy")
def pause_agent(workspace: TheWorkspace, caller: TheCaller, agent_id: str) -> Pause:
    """Refuse new runs, and cancel those that are going."""
    return Pause(True, tuple(PauseService(workspace.database, caller.name).pause(agent_id)))


@router.add("DELETE", "/agents/{agent_id}/pause", "deploy")
def resume_agent(workspace: TheWorkspace, caller: TheCaller, agent_id: str) -> None:
    PauseService(workspace.database, caller.name).resume(agent_id)


@router.add("GET", "/agents/{agent_id}/memory", "read")
def list_memory(workspace: TheWorkspace, agent_id: str, owner: TheOwner) -> Sequence[MemoryFile]:
    """The memory that operators share, or with `app` or `user` the files of those users."""
    return MemoryService(workspace.database).list(agent_id, owner)


@router.add("GET", "/agents/{agent_id}/memory/file", "read")
def read_memory(workspace: TheWorkspace, agent_id: str, path: str, owner: TheOwner) -> FileContent:
    content = MemoryService(workspace.database).read(agent_id, path, owner)
    return FileContent(base64.b64encode(content).decode())


@router.add("DELETE", "/agents/{agent_id}/memory/file", "deploy")
def delete_memory(
    workspace: TheWorkspace, caller: TheCaller, agent_id: str, path: str, owner: TheOwner
) -> None:
    MemoryService(workspace.database, caller.name).delete(agent_id, path, owner)


@router.add("GET", "/agents/{agent_id}/schedules", "read")
def list_schedules(workspace: TheWorkspace, agent_id: str) -> Sequence[LiveSchedule]:
    return ScheduleService(workspace).list(agent_id)


@router.add("POST", "/agents/{agent_id}/schedules", "deploy")
def put_schedule(
    workspace: TheWorkspace, caller: TheCaller, agent_id: str, body: ScheduleBody
) -> None:
    """Create or replace the schedule of that name."""
    ScheduleService(workspace, caller.name).put(agent_id, Schedule(**dict(body)))


@router.add("PATCH", "/agents/{agent_id}/schedules", "deploy")
def swap_schedule(
    workspace: TheWorkspace, caller: TheCaller, agent_id: str, body: ScheduleSwap
) -> None:
    """Make the change if `old` is live and the agent's last deploy asks for `new`. Else 412."""
    old, new = (Schedule(**dict(side)) if side else None for side in (body.old, body.new))
    ScheduleService(workspace, caller.name).swap(agent_id, ScheduleChange(body.name, old, new))


@router.add("DELETE", "/agents/{agent_id}/schedules", "deploy")
def remove_schedule(workspace: TheWorkspace, caller: TheCaller, agent_id: str, name: str) -> None:
    ScheduleService(workspace, caller.name).remove(agent_id, name)


@router.add("POST", "/agents/{agent_id}/schedules/fire", "run")
def fire_schedule(
    workspace: TheWorkspace, caller: TheCaller, agent_id: str, body: ScheduleName
) -> Fired:
    """Start the schedule's run now."""
    return Fired(ScheduleService(workspace, caller.name).fire(agent_id, body.name, caller))
