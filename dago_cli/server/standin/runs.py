"""The routes that start runs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

from dago_cli.server.calls import Call, Endpoint
from dago_cli.server.run_replies import EventChoice, RunStarted, RunStream
from dago_cli.server.standin.threads import NewThread, make_thread
from pydantic import Field

from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.errors import DagoError
from dago_cli.server.bodies import Body, checked, invalid
from dago_cli.service.engine.admission import Order
from dago_cli.wire.messages import MEANT_FOR

_ROLES = ("user", "assistant", "system", "human", "ai")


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


class _Call(Body):
    name: str
    args: dict[str, Any] = Field(default={})


class _Additions(Body):
    max_steps: int | None = Field(default=None, ge=0, le=10**9)
    retry: bool = False
    never_calls: list[_Call] = Field(default=[])


def stream_run(call: Call) -> object:
    body = call.body(_RunBody)
    if "assistant_id" in call.json:
        raise invalid("Send agent_id. assistant_id is reserved.")
    modes = body.stream_mode if isinstance(body.stream_mode, list) else [body.stream_mode]
    selection = EventChoice.of(list(filter(None, modes)), subgraphs=body.stream_subgraphs)
    return RunStream(call, _submit(call, body, call.params["thread_id"]), selection)


def start_run(call: Call) -> object:
    return _started(call, call.body(_RunBody), call.params["thread_id"])


def create_and_run(call: Call) -> object:
    body = call.body(_RunBody)
    thread_id = make_thread(call, body.agent(), body.thread).id
    try:
        return _started(call, body, thread_id)
    except DagoError:
        if body.thread.if_exists != "do_nothing":  # else it may be an older thread
            call.threads.delete(thread_id)
        raise


def _started(call: Call, body: _RunBody, thread_id: str) -> object:
    run_id = _submit(call, body, thread_id)
    record = {"run_id": run_id, "thread_id": thread_id, "assistant_id": body.agent()}
    return RunStarted(call, run_id, record)


def _submit(call: Call, body: _RunBody, thread_id: str) -> str:
    order = Order(thread_id=thread_id, agent_id=body.agent(), caller=call.request.state.key.caller)
    if call.api == "fleet" and call.workspace.store.record(order.agent_id).document.get("locked"):
        raise invalid("The agent is locked.", status=403, code="agent_locked")
    if not call.strict:
        additions = call.body(_Additions)
        never_calls = [CallPattern(each.name, each.args) for each in additions.never_calls]
        order = replace(
            order, max_steps=additions.max_steps, retry=additions.retry, never_calls=never_calls
        )
    if order.retry:
        if body.command or body.input.messages:
            raise invalid("A retry takes no input and no command.")
    elif body.command is None:
        order = replace(order, messages=_messages(body.input))
    elif call.json.get("input"):
        raise invalid("Send input or command, not both.")
    else:
        order = replace(order, resume=_resume(body.command, body.metadata.get(MEANT_FOR)))
    return call.workspace.runs.submit(order)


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


ROUTES = (
    Endpoint("POST", "/threads/runs", create_and_run, "run"),
    Endpoint("POST", "/threads/{thread_id}/runs", start_run, "run"),
    Endpoint("POST", "/threads/{thread_id}/runs/stream", stream_run, "run"),
)
