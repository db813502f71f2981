"""Fleet's routes for schedules. Here two of an agent's cannot have the same name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from dago_cli.core.errors import NotFoundError, UnsupportedError
from dago_cli.core.schedules import LiveSchedule, Schedule
from dago_cli.providers.langsmith.schedules import check_schedule
from dago_cli.service.schedules import ScheduleService
from tests.support.langsmith.bodies import Body, invalid
from tests.support.langsmith.calls import Call, Endpoint, Reply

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

    def new(held: Sequence[LiveSchedule]) -> Schedule:
        if any(live.schedule.name == name for live in held):
            raise invalid("A schedule has that name.", status=409, code="conflict")
        return _requested(call, Schedule(name=name, cron="", prompt=""))

    return Reply(_document(_put(call, new)), 201)


def _update(call: Call) -> object:
    return _document(_put(call, lambda held: _requested(call, _addressed(call, held))))


def _delete(call: Call) -> None:
    store, agent_id = _store(call), call.params["agent_id"]
    store.remove(agent_id, _addressed(call, store.list(agent_id)).name)


def _put(call: Call, make: Callable[[Sequence[LiveSchedule]], Schedule]) -> LiveSchedule:
    """Store what `make` gives for the agent's schedules, with no other write in between."""
    store, agent_id = _store(call), call.params["agent_id"]
    with call.workspace.database.write():
        store.put(agent_id, schedule := make(store.list(agent_id)))
        return next(live for live in store.list(agent_id) if live.schedule.name == schedule.name)


def _requested(call: Call, old: Schedule) -> Schedule:
    sent = call.body(_FleetScheduleBody).sent()
    schedule = replace(old, **{_FIELDS[key]: sent[key] for key in _FIELDS.keys() & sent.keys()})
    if not (schedule.name and schedule.prompt):
        raise invalid("display_name and input_message are required.")
    try:
        check_schedule(schedule)
    except UnsupportedError as error:
        raise invalid(error.message) from None
    return schedule


def _addressed(call: Call, held: Sequence[LiveSchedule]) -> Schedule:
    for live in held:
        if live.id == call.params["schedule_id"]:
            return live.schedule
    raise NotFoundError("There is no such schedule.", status=404)


def _store(call: Call) -> ScheduleService:
    if call.api != "fleet":
        raise invalid("There is no such route.", status=404, code="not_found")
    return ScheduleService(call.workspace, call.actor)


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
