"""Fleet's A2A endpoint, as far as it lists and cancels runs."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from dago_cli.providers.local.threads import LocalThreads
from dago_cli.server.bodies import Body, invalid
from dago_cli.server.calls import Call, Endpoint
from dago_cli.store import runs, threads
from dago_cli.store.runs import RunRow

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
    return {"jsonrpc": "2.0", "id": request.id, **_outcome(call, request)}


def _outcome(call: Call, request: _RpcRequest) -> dict[str, Any]:
    database, agent_id = call.workspace.database, call.params["agent_id"]
    if call.request.headers.get("A2A-Version") != "1.0":
        return _error(-32009, "Only version 1.0 is supported.")
    if request.method not in ("ListTasks", "CancelTask"):
        return _error(-32601, "There is no such method.")
    column, key = ("id", "id") if request.method == "CancelTask" else ("thread_id", "contextId")
    with database.write() as db:
        threads.require_agent(db, agent_id)
        condition = f"agent_id = ? AND {column} = ?"
        found = runs.select(db, condition, agent_id, str(request.params.get(key)))
        if request.method == "ListTasks":
            return {"result": {"tasks": [*map(_task, found)], "nextPageToken": ""}}
        if not found:
            return _error(-32001, "There is no such task.")
        if found[0].ended_at:
            return _error(-32002, "The task is over.")
        LocalThreads(database, call.actor).cancel(found[0].thread_id)
        return {"result": _task(runs.select(db, "id = ?", found[0].id)[0])}


def _task(run: RunRow) -> dict[str, Any]:
    state = f"TASK_STATE_{_STATES[run.status]}"
    return {"id": run.id, "contextId": run.thread_id, "status": {"state": state}}


def _error(code: int, message: str) -> dict[str, Any]:
    return {"error": {"code": code, "message": message}}


ROUTES = (Endpoint("POST", "/agents/{agent_id}/a2a", _answer, "run"),)
