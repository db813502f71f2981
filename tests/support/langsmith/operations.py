"""The routes below /v1/dago. Each is one method of a workspace's optional parts."""

from __future__ import annotations

import base64
from typing import Any

from pydantic import AwareDatetime, ConfigDict, Field

from dago_cli.core.change import ScheduleChange
from dago_cli.core.schedules import Schedule
from dago_cli.service.memory import LocalMemory
from dago_cli.service.pausing import LocalPausing
from dago_cli.service.schedules import LocalSchedules
from dago_cli.wire.values import dump
from tests.support.langsmith.bodies import Body, checked
from tests.support.langsmith.calls import Call, Endpoint


class _Query(Body):
    model_config = ConfigDict(strict=False)  # a query holds only text


class _UsageParameters(_Query):
    agent_id: str | None = None
    since: AwareDatetime


class _Named(Body):
    name: str = Field(min_length=1, max_length=256)


class _ScheduleBody(_Named):
    cron: str = Field(max_length=256)
    prompt: str = Field(min_length=1)
    timezone: str = Field(default="UTC", max_length=64)
    enabled: bool = True


class _ScheduleSwapBody(_Named):
    old: _ScheduleBody | None = None
    new: _ScheduleBody | None = None


def read_usage(call: Call) -> object:
    wanted = checked(_UsageParameters, call.query)
    return _result(call.workspace.usage.rows(wanted.agent_id, since=wanted.since))


def read_pause(call: Call) -> object:
    return _result(_pausing(call).is_paused(call.params["agent_id"]))


def pause_agent(call: Call) -> object:
    return _result(_pausing(call).pause(call.params["agent_id"]))


def resume_agent(call: Call) -> None:
    _pausing(call).resume(call.params["agent_id"])


def list_memory(call: Call) -> object:
    return _result(_memory(call).list(call.params["agent_id"]))


def read_memory(call: Call) -> object:
    content = _memory(call).read(call.params["agent_id"], call.required("path"))
    return _result(base64.b64encode(content).decode())


def delete_memory(call: Call) -> None:
    _memory(call).delete(call.params["agent_id"], call.required("path"))


def list_schedules(call: Call) -> object:
    return _result(_schedules(call).list(call.params["agent_id"]))


def put_schedule(call: Call) -> None:
    _schedules(call).put(call.params["agent_id"], Schedule(**dict(call.body(_ScheduleBody))))


def remove_schedule(call: Call) -> None:
    _schedules(call).remove(call.params["agent_id"], call.required("name"))


def swap_schedule(call: Call) -> None:
    body = call.body(_ScheduleSwapBody)
    old, new = (Schedule(**dict(side)) if side else None for side in (body.old, body.new))
    _schedules(call).swap(call.params["agent_id"], ScheduleChange(body.name, old, new))


def fire_schedule(call: Call) -> object:
    return _result(_schedules(call).fire(call.params["agent_id"], call.body(_Named).name))


def _result(value: object) -> dict[str, Any]:
    return {"result": dump(value)}


def _pausing(call: Call) -> LocalPausing:
    return LocalPausing(call.workspace.database, call.actor)


def _memory(call: Call) -> LocalMemory:
    return LocalMemory(call.workspace.database, call.actor)


def _schedules(call: Call) -> LocalSchedules:
    return LocalSchedules(call.workspace, call.actor)


ROUTES = (
    Endpoint("GET", "/usage", read_usage, "read"),
    Endpoint("GET", "/agents/{agent_id}/pause", read_pause, "read"),
    Endpoint("POST", "/agents/{agent_id}/pause", pause_agent, "deploy"),
    Endpoint("DELETE", "/agents/{agent_id}/pause", resume_agent, "deploy"),
    Endpoint("GET", "/agents/{agent_id}/memory", list_memory, "read"),
    Endpoint("GET", "/agents/{agent_id}/memory/file", read_memory, "read"),
    Endpoint("DELETE", "/agents/{agent_id}/memory/file", delete_memory, "deploy"),
    Endpoint("GET", "/agents/{agent_id}/schedules", list_schedules, "read"),
    Endpoint("POST", "/agents/{agent_id}/schedules", put_schedule, "deploy"),
    Endpoint("PATCH", "/agents/{agent_id}/schedules", swap_schedule, "deploy"),
    Endpoint("DELETE", "/agents/{agent_id}/schedules", remove_schedule, "deploy"),
    Endpoint("POST", "/agents/{agent_id}/schedules/fire", fire_schedule, "run"),
)
