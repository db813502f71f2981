"""The routes that start runs."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any, Literal

from pydantic import Field
from starlette.responses import StreamingResponse

from dago_cli.core.errors import DagoError
from dago_cli.providers.common.run_stream import Frame
from dago_cli.providers.common.run_wire import MEANT_FOR
from dago_cli.server.bodies import Body, checked, invalid
from dago_cli.server.calls import Call, Endpoint
from dago_cli.server.standin.threads import NewThread, make_thread

_EVENT_OF_MODE = {"values": "values", "updates": "updates", "messages-tuple": "messages"}
_ROLES = ("user", "assistant", "system", "human", "ai")
_HEARTBEAT = ("heartbeat", None)


class _Message(Body):
    """Only a role and a content are taken, so that no request can plant a tool call."""

    role: str = ""
    type: str = ""
    content: str | list[str | dict[str, Any]]


class _Input(Body):
    messages: list[_Message] = Field(default=[])


class _Decision(Body):
    type: Literal["approve", "reject"]


class _Answer(Body):
    decisions: list[_Decision] = Field(min_length=1)


class _Command(Body):
    resume: dict[str, Any] = Field(min_length=1)


class _RunBody(Body):
    agent_id: str = ""
    assistant_id: str = ""
    input: _Input = Field(default_factory=_Input)
    command: _Command | None = None
    metadata: dict[str, Any] = Field(default={})
    thread: NewThread = Field(default_factory=NewThread)
    stream_mode: str | list[str] = ""
    stream_subgraphs: bool = False

    def agent(self) -> str:
        if not (agent_id := self.assistant_id or self.agent_id):
            raise invalid("agent_id is required.")
        return agent_id


def stream_run(call: Call) -> object:
    body = call.body(_RunBody)
    if "assistant_id" in call.json:
        raise invalid("Send agent_id. assistant_id is reserved.")
    modes = body.stream_mode or "values"
    modes = modes if isinstance(modes, list) else [modes]
    if not _EVENT_OF_MODE.keys() >= set(modes):
        raise invalid(f"stream_mode may hold {', '.join(_EVENT_OF_MODE)}.")
    first, rest = _start(call, body, call.params["thread_id"])
    wanted = {"metadata", "error", "end", *(_EVENT_OF_MODE[mode] for mode in modes)}
    return StreamingResponse(
        _events(chain([first], rest), wanted, body.stream_subgraphs),
        headers={"content-type": "text/event-stream", "cache-control": "no-store"},
    )


def start_run(call: Call) -> object:
    return _run_record(call, call.body(_RunBody), call.params["thread_id"])


def create_and_run(call: Call) -> object:
    body = call.body(_RunBody)
    thread_id = make_thread(call, body.agent(), body.thread)["id"]
    try:
        return _run_record(call, body, thread_id)
    except DagoError:
        if body.thread.if_exists != "do_nothing":  # else it may be an older thread
            call.workspace.runs.threads.delete(thread_id)
        raise


def _run_record(call: Call, body: _RunBody, thread_id: str) -> dict[str, Any]:
    (_, metadata), _ = _start(call, body, thread_id)
    record = {"run_id": metadata["run_id"], "thread_id": thread_id, "status": "running"}
    return record | {"assistant_id": body.agent()}


def _start(call: Call, body: _RunBody, thread_id: str) -> tuple[Frame, Iterator[Frame]]:
    """Wait for the first frame, so that a run which cannot start is an HTTP error."""
    runs = call.workspace.runs
    if body.command is None:
        run = runs.start(thread_id, body.agent(), messages=_messages(body.input))
    elif call.json.get("input"):
        raise invalid("Send input or command, not both.")
    else:
        resume = _resume(body.command, body.metadata.get(MEANT_FOR))
        run = runs.start(thread_id, body.agent(), resume=resume)
    return next(run.frames.read()), run.frames.read(idle=_HEARTBEAT)


def _messages(given: _Input) -> list[dict[str, Any]]:
    if not given.messages:
        raise invalid("input.messages is required.")
    if any((message.role or message.type) not in _ROLES for message in given.messages):
        raise invalid("Each message needs a role (user, assistant or system) and a content.")
    return [{"role": m.role or m.type, "content": m.content} for m in given.messages]


def _resume(command: _Command, meant_for: object) -> dict[str, Any]:
    """It holds decisions, or an object with them for each interrupt."""
    resume = command.resume
    for answer in [resume] if "decisions" in resume else resume.values():
        checked(_Answer, answer)
    return {str(meant_for): resume} if meant_for and "decisions" in resume else resume


def _events(frames: Iterator[Frame], wanted: Collection[str], subgraphs: bool) -> Iterator[bytes]:
    for name, data in frames:
        kind, _, namespace = name.partition("|")
        if name == _HEARTBEAT[0]:
            yield b": heartbeat\r\n\r\n"
        elif kind in wanted and (subgraphs or not namespace):
            yield f"event: {name}\r\ndata: {json.dumps(data)}\r\n\r\n".encode()


ROUTES = (
    Endpoint("POST", "/threads/runs", create_and_run, "run"),
    Endpoint("POST", "/threads/{thread_id}/runs", start_run, "run"),
    Endpoint("POST", "/threads/{thread_id}/runs/stream", stream_run, "run"),
)
