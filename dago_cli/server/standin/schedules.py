"""Fleet's routes for schedules. Here two of an agent's cannot have the same name."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from dago_cli.core.errors import NotFoundError, UnsupportedError
from dago_cli.core.schedules import LiveSchedule, Schedule
from dago_cli.providers.langsmith.schedules import check_schedule
from dago_cli.providers.local.schedules import LocalSchedules
from dago_cli.server.bodies import Body, invalid
from dago_cli.server.calls import Call, Endpoint, Reply

_FIELDS = {"cron": "cron", "input_message": "prompt", "enabled": "enabled"}


class _FleetScheduleBody(Body):
    display_name: str = ""
    cron: str = ""
    input_message: str = ""
    enabled: bool = True


def _list(call: Call) -> object:
    start, size = call.number("cursor", default=0), call.number("page_size", default=20, least=1)
    held = _store(call).list(call.params["agent_id"])
    cursor = str(start + size) if len(held) > start + size else None
    return {"items": [*map(_document, held[start : start + size])], "next_cursor": cursor}


def _create(call: Call) -> object:
    name = call.body(_FleetScheduleBody).display_name
    with call.workspace.database.write():
        if any(live.schedule.name == name for live in _store(call).list(call.params["agent_id"])):
            raise invalid("A schedule has that name.", status=409, code="conflict")
        return Reply(_put(call, Schedule(name=name, cron="", prompt="")), 201)


def _update(call: Call) -> object:
    with call.workspace.database.write():
        return _put(call, _held(call).schedule)


def _delete(call: Call) -> None:
    _store(call).remove(call.params["agent_id"], _held(call).schedule.name)


def _put(call: Call, old: Schedule) -> dict[str, Any]:
    store, agent_id = _store(call), call.params["agent_id"]
    sent = call.body(_FleetScheduleBody).sent()
    schedule = replace(old, **{_FIELDS[key]: sent[key] for key in _FIELDS.keys() & sent.keys()})
    if not (schedule.name and schedule.prompt):
        raise invalid("display_name and input_message are required.")
    try:
        check_schedule(schedule)
    except UnsupportedError as error:
        raise invalid(error.message) from None
    store.put(agent_id, schedule)
    return _document(next(live for live in store.list(agent_id) if live.schedule == schedule))


def _held(call: Call) -> LiveSchedule:
    for live in _store(call).list(call.params["agent_id"]):
        if live.id == call.params["schedule_id"]:
            return live
    raise NotFoundError("There is no such schedule.", status=404)


def _store(call: Call) -> LocalSchedules:
    if not (call.strict and call.api == "fleet"):
        raise invalid("There is no such route.", status=404, code="not_found")
    return LocalSchedules(call.workspace, call.actor)


def _document(live: LiveSchedule) -> dict[str, Any]:
    values = {theirs: getattr(live.schedule, ours) for theirs, ours in _FIELDS.items()}
    return {"id": live.id, "display_name": live.schedule.name, **values}


_ALL, _ONE = "/agents/{agent_id}/schedules", "/agents/{agent_id}/schedules/{schedule_id}"
ROUTES = (
    Endpoint("GET", _ALL, _list, "read"),
    Endpoint("POST", _ALL, _create, "deploy"),
    Endpoint("PATCH", _ONE, _update, "deploy"),
    Endpoint("DELETE", _ONE, _delete, "deploy"),
)
