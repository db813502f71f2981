"""Fleet's A2A endpoint, as far as it lists and cancels runs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pydantic import Field

from dago_cli.service.store import runs, threads
from dago_cli.service.store.database import Connection
from dago_cli.service.store.runs import RunRow
from tests.support.langsmith.bodies import Body, invalid
from tests.support.langsmith.calls import Call, Endpoint

_STATES = {
    **{"queued": "SUBMITTED", "running": "WORKING", "completed": "COMPLETED"},
    **{"paused": "INPUT_REQUIRED", "failed": "FAILED", "cancelled": "CANCELED"},
}


class _RpcRequest(Body):
    id: int | str
    method: str
    params: dict[str, Any] = Field(default={})


def _answer(call: Call) -> object:
    if call.api != "fleet":
        raise invalid("There is no such route.", status=404, code="not_found")
    request = call.body(_RpcRequest)
    with call.workspace.database.write() as db:
        return {"jsonrpc": "2.0", "id": request.id, **_outcome(db, call, request)}


def _outcome(db: Connection, call: Call, request: _RpcRequest) -> dict[str, Any]:
    agent_id = call.params["agent_id"]
    if call.request.headers.get("A2A-Version") != "1.0":
        return _error(-32009, "Only version 1.0 is supported.")
    threads.require_agent(db, agent_id)
    if request.method == "ListTasks":
        thread_id = str(request.params.get("contextId"))
        found = runs.select(db, "agent_id = ? AND thread_id = ?", agent_id, thread_id)
        return {"result": {"tasks": [*map(_task, found)], "nextPageToken": ""}}
    if request.method != "CancelTask":
        return _error(-32601, "There is no such method.")
    run = runs.get(db, str(request.params.get("id")))
    if run is None or run.agent_id != agent_id:
        return _error(-32001, "There is no such task.")
    if run.ended_at:
        return _error(-32002, "The task is over.")
    call.threads.cancel(run.thread_id)
    return {"result": _task(replace(run, status="cancelled"))}


def _task(run: RunRow) -> dict[str, Any]:
    state = f"TASK_STATE_{_STATES[run.status]}"
    return {"id": run.id, "contextId": run.thread_id, "status": {"state": state}}


def _error(code: int, message: str) -> dict[str, Any]:
    return {"error": {"code": code, "message": message}}


ROUTES = (Endpoint("POST", "/agents/{agent_id}/a2a", _answer, "run"),)
