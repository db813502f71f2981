"""Cancelling a run on Fleet, whose only way to do so is the agent's A2A endpoint."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dago_cli.core.documents import dig, objects
from dago_cli.core.errors import UnsupportedError, WorkspaceError
from dago_cli.core.urls import segment
from dago_cli.providers.langsmith.session import Session
from dago_cli.providers.langsmith.wire import WireError

_OVER = ("COMPLETED", "FAILED", "CANCELED", "REJECTED")
_ALREADY_OVER = (-32001, -32002)  # no such task, and a task that cannot be cancelled
_NOT_OFFERED = (-32601, -32004, -32009)  # no such method, operation or version
_BY_HAND = "Stop the run on the thread's page in LangSmith."


def cancel_tasks(session: Session, agent_id: str, thread_id: str) -> None:
    """Ask for the end of every task of the thread that is not over."""
    if not session.is_fleet:
        raise UnsupportedError("The deepagents API cannot cancel a run.", instead=_BY_HAND)
    tasks: list[Mapping[str, Any]] = []
    tokens = [""]
    while tokens.count(tokens[-1]) == 1:  # the last page gives an empty token
        params = {"contextId": thread_id} | ({"pageToken": tokens[-1]} if tokens[-1] else {})
        page = _call(session, agent_id, "ListTasks", params)
        tasks += objects(dig(page, "tasks"))
        tokens.append(str(dig(page, "nextPageToken") or ""))
    for task in tasks:
        over = str(dig(task, "status", "state")).upper().endswith(_OVER)
        # A server that ignored the filter must not get other threads' runs cancelled.
        if task.get("contextId", thread_id) == thread_id and not over:
            _call(session, agent_id, "CancelTask", {"id": task.get("id")})


def _call(session: Session, agent_id: str, method: str, params: Mapping[str, Any]) -> Any:
    try:
        reply = session.request(
            "POST",
            f"/agents/{segment(agent_id)}/a2a",
            body={"jsonrpc": "2.0", "id": 1, "method": method, "params": params},
            headers={"A2A-Version": "1.0"},
            idempotent=True,
        )
    except WorkspaceError as error:
        if error.status not in (401, 403, 404, 405, 501):
            raise
        raise _unsupported(error.message) from error
    if not isinstance(reply, dict):
        raise WireError(f"the answer to {method} is not an object")
    code = dig(reply, "error", "code")
    if code in _NOT_OFFERED:
        raise _unsupported(f"It does not offer {method}.")
    if code is not None and code not in _ALREADY_OVER:
        said = dig(reply, "error", "message")
        raise WorkspaceError(f"The workspace refused {method}: {said}", hint=_BY_HAND)
    return reply.get("result")


def _unsupported(reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"This workspace does not let this key cancel a run. {reason}",
        instead=f"Use a personal key with the permission fleet-agents:invoke. {_BY_HAND}",
    )
