"""The routes that start runs. `ROUTES` has those of threads too."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any

from dago_cli.core.errors import DagoError
from dago_cli.providers.common.run_wire import MEANT_FOR
from dago_cli.server import thread_routes
from dago_cli.server.routing import Request, Response, Route, invalid
from dago_cli.server.thread_routes import field, make_thread

if TYPE_CHECKING:
    from dago_cli.providers.common.run_stream import Frame

_EVENT_OF_MODE = {"values": "values", "updates": "updates", "messages-tuple": "messages"}
_ROLES = ("user", "assistant", "system", "human", "ai")
_HEARTBEAT = ("heartbeat", None)


def _stream(request: Request) -> Response:
    body = request.body
    if "assistant_id" in body:
        raise invalid("Send agent_id. assistant_id is reserved.")
    modes = body.get("stream_mode") or ["values"]
    modes = modes if isinstance(modes, list) else [modes]
    if not all(isinstance(mode, str) and mode in _EVENT_OF_MODE for mode in modes):
        raise invalid(f"stream_mode may hold {', '.join(_EVENT_OF_MODE)}.")
    subgraphs = field(body, "stream_subgraphs", bool)
    first, rest = _start(request, request.params["thread_id"])
    wanted = {"metadata", "error", "end", *(_EVENT_OF_MODE[mode] for mode in modes)}
    return Response(stream=_events(chain([first], rest), wanted, subgraphs))


def _run_in_background(request: Request) -> Response:
    return _run_record(request, request.params["thread_id"])


def _create_and_run(request: Request) -> Response:
    wishes = field(request.body, "thread", dict)
    thread_id = make_thread(request, _agent_id(request.body), wishes)["id"]
    try:
        return _run_record(request, thread_id)
    except DagoError:
        if wishes.get("if_exists") != "do_nothing":  # else it may be an older thread
            request.workspace.runs.threads.delete(thread_id)
        raise


def _run_record(request: Request, thread_id: str) -> Response:
    (_, metadata), _ = _start(request, thread_id)
    record = {"run_id": metadata["run_id"], "thread_id": thread_id, "status": "running"}
    return Response(record | {"assistant_id": _agent_id(request.body)})


def _start(request: Request, thread_id: str) -> tuple[Frame, Iterator[Frame]]:
    """Wait for the first frame, so that a run which cannot start is an HTTP error."""
    body, runs = request.body, request.workspace.runs
    if body.get("command") is None:
        run = runs.start(thread_id, _agent_id(body), messages=_messages(body))
    elif body.get("input"):
        raise invalid("Send input or command, not both.")
    else:
        run = runs.start(thread_id, _agent_id(body), resume=_resume(body))
    return next(run.frames.read()), run.frames.read(idle=_HEARTBEAT)


def _agent_id(body: Mapping[str, Any]) -> str:
    return str(field(body, "assistant_id", str) or field(body, "agent_id", str, required=True))


def _messages(body: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Only roles and contents are taken, so that no request can plant a tool call."""
    messages = []
    for message in field(
        field(body, "input", dict, required=True), "messages", list, required=True
    ):
        role = message.get("role") or message.get("type") if isinstance(message, dict) else None
        if role not in _ROLES or not _is_content(message.get("content")):
            raise invalid("Each message needs a role (user, assistant or system) and a content.")
        messages.append({"role": role, "content": message["content"]})
    return messages


def _is_content(value: Any) -> bool:
    blocks = isinstance(value, list) and all(isinstance(block, str | dict) for block in value)
    return blocks or isinstance(value, str)


def _resume(body: Mapping[str, Any]) -> dict[str, Any]:
    resume: dict[str, Any] = field(field(body, "command", dict), "resume", dict, required=True)
    for answer in [resume] if "decisions" in resume else resume.values():
        if not isinstance(answer, dict):
            raise invalid("resume must hold decisions, or an object with them for each interrupt.")
        for decision in field(answer, "decisions", list, required=True):
            if not isinstance(decision, dict) or decision.get("type") not in ("approve", "reject"):
                raise invalid("The type of a decision must be approve or reject.")
    meant_for = field(field(body, "metadata", dict), MEANT_FOR, str)
    return {meant_for: resume} if meant_for and "decisions" in resume else resume


def _events(frames: Iterator[Frame], wanted: Collection[str], subgraphs: bool) -> Iterator[bytes]:
    for name, data in frames:
        kind, _, namespace = name.partition("|")
        if name == _HEARTBEAT[0]:
            yield b": heartbeat\r\n\r\n"
        elif kind in wanted and (subgraphs or not namespace):
            yield f"event: {name}\r\ndata: {json.dumps(data)}\r\n\r\n".encode()


ROUTES = (
    *thread_routes.ROUTES,
    Route("POST", "/threads/runs", _create_and_run),
    Route("POST", "/threads/{thread_id}/runs", _run_in_background),
    Route("POST", "/threads/{thread_id}/runs/stream", _stream),
)
