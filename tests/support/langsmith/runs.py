"""The routes that start runs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from dago_cli.core.errors import DagoError
from dago_cli.core.runs import Decision, Remark
from dago_cli.wire.messages import text_of
from dago_cli.wire.runs import RunRequest, answering
from tests.support.langsmith.bodies import Body, checked, invalid
from tests.support.langsmith.calls import Call, Endpoint
from tests.support.langsmith.run_replies import EventChoice, HostedRun
from tests.support.langsmith.threads import NewThread, make_thread


class _Message(Body):
    """Only a role and a content are taken, so that no request can plant a tool call."""

    role: str = ""
    type: str = ""
    content: str | list[str | dict[str, Any]]


class _Input(Body):
    messages: list[_Message] = Field(default=[])


class _Decision(Body):
    type: Literal["approve", "reject"]
    message: str = ""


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
    modes = body.stream_mode if isinstance(body.stream_mode, list) else [body.stream_mode]
    selection = EventChoice.of(list(filter(None, modes)), subgraphs=body.stream_subgraphs)
    return HostedRun(call, _request(call, body, call.params["thread_id"]), selection).stream()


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
    run = HostedRun(call, _request(call, body, thread_id), EventChoice()).run
    return {
        "run_id": run.id,
        "thread_id": thread_id,
        "assistant_id": run.agent_id,
        "status": "running",
    }


def _request(call: Call, body: _RunBody, thread_id: str) -> RunRequest:
    agent_id = body.agent()
    if call.api == "fleet" and call.workspace.store.record(agent_id).document.get("locked"):
        raise invalid("The agent is locked.", status=403, code="agent_locked")
    if body.command is None:
        return RunRequest(thread_id=thread_id, agent_id=agent_id, prompt=_prompt(body.input))
    if call.json.get("input"):
        raise invalid("Send input or command, not both.")
    return replace(_resume(call, thread_id, body.command.resume), agent_id=agent_id)


def _prompt(given: _Input) -> str:
    """LangSmith takes any messages. dago sends one of a user's, and so only that is emulated."""
    if [message.role or message.type for message in given.messages] not in (["user"], ["human"]):
        raise invalid("input.messages must hold one message, of the role user.")
    return text_of({"content": given.messages[0].content})


def _resume(call: Call, thread_id: str, resume: dict[str, Any]) -> RunRequest:
    """It holds decisions, or an object with them for each interrupt."""
    if "decisions" in resume:
        decisions, thread = _decisions(resume), call.threads.get(thread_id)
        return RunRequest(thread_id=thread_id, pause_id=thread.pause_id, decisions=decisions)
    answers = {key: _decisions(answer) for key, answer in resume.items()}
    return answering(call.threads.get(thread_id), answers)


def _decisions(answer: Any) -> list[Decision]:
    return [
        Remark("reject", each.message) if each.message else each.type == "approve"
        for each in checked(_Answer, answer).decisions
    ]


ROUTES = (
    Endpoint("POST", "/threads/runs", create_and_run, "run"),
    Endpoint("POST", "/threads/{thread_id}/runs", start_run, "run"),
    Endpoint("POST", "/threads/{thread_id}/runs/stream", stream_run, "run"),
)
