"""Threads and runs. A thread is a session, which keeps the agent's version that it began on."""

from __future__ import annotations

from collections.abc import Sequence

from dago_cli.core.documents import Json
from dago_cli.core.errors import NotFoundError, UnsupportedError, WorkspaceError
from dago_cli.core.runs import Decision, Remark, Thread, ThreadStatus, Turn
from dago_cli.providers.claude import events as kinds
from dago_cli.providers.claude.api import Api, reading, route
from dago_cli.providers.claude.environment import ensure_environment
from dago_cli.providers.claude.events import Event, calls_in, failure, last_turn, pauses
from dago_cli.providers.claude.stream import follow
from dago_cli.providers.claude.vault import Vault
from dago_cli.providers.claude.wire import message, read_version
from dago_cli.system.tasks import Task
from dago_cli.workspace.runs import Answers, Runs, Stream

TEST = "dago_test"


class ClaudeRuns(Runs):
    def __init__(self, api: Api, version: str | None = None) -> None:
        self._api, self._version = api, version

    def at(self, revision: str) -> Runs:
        return ClaudeRuns(self._api, revision)

    def create_thread(self, agent_id: str, *, test: bool = False) -> str:
        environment = Task(lambda: ensure_environment(self._api))
        finding = Task(Vault(self._api).find)
        agent = read_version(self._api.get(route("agents", agent_id), {"version": self._version}))
        vault = finding.result()
        body = {
            "agent": agent.pin.as_json(),
            "environment_id": environment.result(),
            "vault_ids": [vault["id"]] if vault else [],
            "metadata": {TEST: "1"} if test else {},
            **({"budget": agent.budget} if agent.budget else {}),
        }
        # Sent again if need be, since a spare empty session does no harm.
        session = self._api.post("/sessions", body, idempotent=True)
        with reading("a session"):
            return str(session["id"])

    def thread(self, thread_id: str) -> Thread:
        session = read_session(self._api, thread_id)
        events = kinds.await_timeline(self._api, session, lambda e: not kinds.lags(session, e))
        if not events and kinds.lags(session, events):
            raise WorkspaceError("The service does not list its events yet. Try again in a moment.")
        turn, waiting = last_turn(events), pauses(events)
        own = [e for e in turn if e.subagent is None and (e.kind == kinds.REPLY or e.call)]
        replies = [event.text for event in own if event.kind == kinds.REPLY]
        return Thread(
            id=thread_id,
            agent_id=session["agent"]["id"],
            status=status_of(session, events),
            turn=Turn(
                sum(event.kind == kinds.PROMPT for event in events),
                replies[-1] if replies else "",
                tuple(calls_in(turn)),
                cut_short=not own or own[-1].kind != kinds.REPLY,
                server_errors=tuple(filter(None, (event.server_error for event in turn))),
            ),
            interrupts=waiting,
            waiting={interrupt.id: 1 for interrupt in waiting},
            error=failure(turn),
            error_code=kinds.failure_code(turn),
            test=TEST in (session.get("metadata") or {}),
        )

    def send(
        self,
        thread_id: str,
        agent_id: str,
        prompt: str,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        yield from follow(self._api, read_session(self._api, thread_id), [message(prompt)], timeout)

    def resume(
        self,
        thread_id: str,
        agent_id: str,
        answers: Answers,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        outgoing = [_confirmation(key, one) for key, given in answers.items() for one in given]
        yield from follow(self._api, read_session(self._api, thread_id), outgoing, timeout)

    def abandon(self, thread_id: str) -> None:
        body = {"events": [{"type": kinds.INTERRUPT}]}
        self._api.post(route("sessions", thread_id, "events"), body, idempotent=True)


def read_session(api: Api, thread_id: str) -> Json:
    try:
        session = api.get(route("sessions", thread_id))
    except WorkspaceError as error:
        if not (isinstance(error, NotFoundError) or error.status == 400):  # a malformed id
            raise
        raise NotFoundError(f"The workspace has no thread {thread_id}.", status=404) from error
    kinds.model_of(session)  # which shows that it is one
    return session


def status_of(session: Json, events: Sequence[Event]) -> ThreadStatus:
    turn = last_turn(events)
    if pauses(events):
        return "paused"
    if session["status"] == "terminated" or (session["status"] == "idle" and failure(turn)):
        return "failed"
    # A session is still idle for a moment after it has been sent something.
    marks = [e for e in turn if e.stop or e.kind in (kinds.PROMPT, kinds.ANSWER)]
    return "running" if session["status"] != "idle" or (marks and not marks[-1].stop) else "idle"


def _confirmation(call_id: str, decision: Decision) -> Json:
    event = {"type": kinds.ANSWER, "tool_use_id": call_id}
    if not isinstance(decision, Remark):
        return event | {"result": "allow" if decision else "deny"}
    if decision.kind != "reject":
        raise UnsupportedError(
            "Claude takes no answer in place of a call.", instead="Approve it, or reject it."
        )
    return event | {"result": "deny", "deny_message": decision.message}
