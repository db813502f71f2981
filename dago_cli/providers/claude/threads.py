"""Finding, reading, stopping and costing sessions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from functools import partial
from time import monotonic, sleep

from dago_cli.core.documents import Json
from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.core.owners import ANYONE, Owner, OwnerPart, no_owners
from dago_cli.core.prices import priced
from dago_cli.core.runs import pause_id
from dago_cli.core.threads import (
    Entry,
    EntryKind,
    RunRecord,
    ThreadPage,
    ThreadQuery,
    ThreadSummary,
    Transcript,
)
from dago_cli.core.usage import UsageRow, by_model
from dago_cli.providers.claude import events as kinds
from dago_cli.providers.claude.api import Api, moment, reading, route
from dago_cli.providers.claude.client import Versions
from dago_cli.providers.claude.events import Event, failure, pauses
from dago_cli.providers.claude.runs import TEST, ClaudeRuns, read_session, status_of
from dago_cli.providers.claude.wire import AgentPin
from dago_cli.system.tasks import each

_STOP_SECONDS = 30.0
_TEXTS: dict[str, EntryKind] = {kinds.PROMPT: "prompt", kinds.REPLY: "reply", kinds.ERROR: "error"}


class ClaudeThreads:
    note = None

    def __init__(self, api: Api, versions: Versions) -> None:
        self._api, self._versions = api, versions

    def list(self, query: ThreadQuery) -> ThreadPage:
        """A page of threads. Only its events tell a paused session from a running one."""
        if query.app or query.user:
            raise no_owners()
        asked = {"agent_id": query.agent_id, "limit": min(query.limit, 100), "page": query.cursor}
        sessions, cursor = self._api.page("/sessions", asked)
        wanted = [session for session in sessions if _fits(_summary(session, ()), query)]
        threads = each(lambda session: _summary(session, self._outline(session)), wanted)
        return ThreadPage(tuple(t for t in threads if query.status in (None, t.status)), cursor)

    def transcript(self, thread_id: str) -> Transcript:
        session = read_session(self._api, thread_id)
        events = kinds.read_timeline(self._api, session)
        summary = _summary(session, events)
        stretches = list(_stretches(events))
        revision = _revision(self._versions, _pin(session))
        runs = [_run(session, revision, each, summary, each is stretches[-1]) for each in stretches]
        return Transcript(summary, tuple(_entries(stretches)), tuple(runs))

    def cancel(self, thread_id: str) -> bool:
        session = read_session(self._api, thread_id)
        going = status_of(session, self._outline(session)) in ("running", "paused")
        if going:
            ClaudeRuns(self._api).abandon(thread_id)
        return going

    def delete(self, thread_id: str) -> None:
        try:
            stopping, deadline = self.cancel(thread_id), monotonic() + _STOP_SECONDS
            # The service refuses to delete a session that is still running.
            while stopping and monotonic() < deadline:
                if stopping := read_session(self._api, thread_id)["status"] == "running":
                    sleep(0.5)
        except NotFoundError:
            return
        self._api.delete(route("sessions", thread_id))

    def _outline(self, session: Json) -> Sequence[Event]:
        path = route("sessions", session["id"], "events")
        return [Event(raw) for raw in self._api.items(path, {"types[]": kinds.OUTLINE})]


class ClaudeUsage:
    note = (
        "Claude reports usage by thread: each is one run, on the day it began, with its "
        "subagents' tokens under the agent's model. Only a terminated one counts as failed."
    )

    def __init__(self, api: Api, versions: Versions) -> None:
        self._api, self._versions = api, versions

    def rows(
        self,
        agent_id: str | None,
        *,
        since: datetime,
        owner: Owner = ANYONE,
        by: OwnerPart | None = None,
    ) -> Sequence[UsageRow]:
        if by or any(owner):
            raise no_owners()
        query = {"agent_id": agent_id, "created_at[gte]": since.isoformat()}
        listed = list(self._api.items("/sessions", query | {"include_archived": True}))
        groups: dict[tuple[str, str, str, date], list[Json]] = {}
        with reading("a session"):
            pins = [*{_pin(session) for session in listed}]
            revisions = dict(zip(pins, each(partial(_revision, self._versions), pins), strict=True))
            for session in listed:
                pin, day = _pin(session), moment(session["created_at"]).date()
                key = (pin.id, revisions[pin], kinds.model_of(session), day)
                groups.setdefault(key, []).append(session)
            return [
                UsageRow(
                    agent_id=agent,
                    revision=revision,
                    model=model,
                    day=day,
                    runs=len(sessions),
                    failures=sum(session["status"] == "terminated" for session in sessions),
                    seconds=sum(s["stats"].get("active_seconds") or 0 for s in sessions),
                    usage=by_model(kinds.read_tokens(model, s["usage"]) for s in sessions),
                    cost=_list_cost(sessions),
                )
                for (agent, revision, model, day), sessions in groups.items()
            ]


def _pin(session: Json) -> AgentPin:
    with reading("a session"):
        return AgentPin(session["agent"]["id"], int(session["agent"]["version"]))


def _revision(versions: Versions, pin: AgentPin) -> str:
    """As `dago history` lists it: the deploy's id, or else the number of the version."""
    try:
        stamp = versions.at(pin).stamp
    except WorkspaceError:  # the thread is still worth showing
        stamp = None
    return stamp.deploy.id if stamp else str(pin.version)


def _list_cost(sessions: Sequence[Json]) -> float | None:
    """In dollars, with each subagent at its own model's price. None if a session has none yet."""
    costs = [s["usage"].get("list_cost") for s in sessions if s["usage"].get("output_tokens")]
    if not all(cost and cost["currency"] == "USD" for cost in costs):
        return None
    return sum(float(cost["amount"]) for cost in costs) / 100


def _summary(session: Json, events: Sequence[Event]) -> ThreadSummary:
    with reading("a session"):
        return ThreadSummary(
            id=session["id"],
            agent_id=session["agent"]["id"],
            status=status_of(session, events),
            created_at=moment(session["created_at"]),
            updated_at=moment(session["updated_at"]),
            prompt=next((e.text[:200] for e in events if e.kind == kinds.PROMPT), ""),
            waiting=tuple(call for pause in pauses(events) for call in pause.calls),
            pause_id=pause_id(pauses(events)),
            test=TEST in (session.get("metadata") or {}),
        )


def _fits(thread: ThreadSummary, query: ThreadQuery) -> bool:
    assert thread.updated_at is not None
    return (
        (query.tests or not thread.test)
        and (query.since is None or thread.updated_at >= query.since)
        and (query.before is None or thread.updated_at < query.before)
    )


def _stretches(events: Sequence[Event]) -> Iterator[Sequence[Event]]:
    """The events of each run, which starts at a prompt or at the first of some answers."""
    starts = [
        index
        for index, event in enumerate(events)
        if event.kind == kinds.PROMPT
        or (event.kind == kinds.ANSWER and events[index - 1].kind != kinds.ANSWER)
    ]
    for start, end in zip(starts, [*starts[1:], len(events)], strict=False):
        yield events[start:end]


def _run(
    session: Json, revision: str, events: Sequence[Event], now: ThreadSummary, last: bool
) -> RunRecord:
    if last and now.status == "running":
        status = "running"
    elif any(event.kind == kinds.INTERRUPT for event in events):
        status = "cancelled"
    else:
        status = "paused" if pauses(events) else "failed" if failure(events) else "completed"
    return RunRecord(
        id=events[0].id,
        status=status,
        revision=revision,
        started_by="schedule" if session.get("deployment_id") else None,
        started_at=events[0].at,
        ended_at=None if status == "running" else events[-1].at,
        usage=by_model(priced(event.tokens) for event in events if event.kind == kinds.STEP),
    )


def _entries(stretches: Sequence[Sequence[Event]]) -> Iterator[Entry]:
    calls = {event.id: event.call for events in stretches for event in events}
    for events in stretches:
        for event in events:
            kind, text, call = _TEXTS.get(event.kind), event.text, calls.get(event.call_id or "")
            if event.call:
                kind, text, call = "call", "", event.call
            elif event.kind in kinds.RESULTS:
                kind = "result"
            elif event.kind == kinds.ANSWER:
                kind = "approved" if event.raw.get("result") == "allow" else "rejected"
                text = event.raw.get("deny_message") or ""
            elif event.stop and (reason := failure([event])):
                kind, text = "error", reason
            if kind:
                yield Entry(
                    kind=kind,
                    text=text,
                    call=call,
                    failed=bool(event.raw.get("is_error")),
                    subagent=event.subagent,
                    at=event.at,
                    run_id=events[0].id,
                )
