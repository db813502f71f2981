"""The `Threads` protocol on LangSmith, which lists one agent's threads of one kind at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from time import monotonic, sleep

from dago_cli.core.documents import Json, dig, objects, read_time
from dago_cli.core.errors import NotFoundError, UnsupportedError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.owners import no_owners
from dago_cli.core.prices import priced
from dago_cli.core.runs import ToolCall, pause_id
from dago_cli.core.threads import (
    PROMPT_LENGTH,
    Entry,
    RunRecord,
    ThreadPage,
    ThreadQuery,
    ThreadSummary,
    Transcript,
)
from dago_cli.core.urls import segment
from dago_cli.core.usage import by_model
from dago_cli.http.replies import NoRouteError
from dago_cli.providers.langsmith.cancel import cancel_tasks
from dago_cli.providers.langsmith.pages import PAGE_SIZE, walk_pages
from dago_cli.providers.langsmith.runs import WIRE_STATUSES, RemoteRuns, read_status
from dago_cli.providers.langsmith.session import Session
from dago_cli.system.tasks import each
from dago_cli.wire import messages as wire
from dago_cli.wire.transcript import entries_of
from dago_cli.workspace.agents import Agents

STOP_SECONDS = 10.0
_NEVER = datetime.min.replace(tzinfo=UTC)
_OLDER_PAGE_SIZE = 20
_TOO_LARGE = 422
_SEE_THE_PAGES = "The agent's page in LangSmith shows its threads."


class FleetThreads:
    note = "This workspace lists only the caller's own threads. Other users may have more."

    def __init__(self, session: Session, agents: Agents) -> None:
        self._session, self._agents, self._runs = session, agents, RemoteRuns(session)

    def list(self, query: ThreadQuery) -> ThreadPage:
        """A page of threads. Lists are merged, so the cursor counts the threads already given."""
        if query.app or query.user:
            raise no_owners()
        start = int(query.cursor or 0)
        end = start + query.limit
        ids = [query.agent_id] if query.agent_id else [agent.id for agent in self._agents.list()]
        tests = (False, True) if query.tests else (False,)
        kinds = [(agent, test) for agent in ids for test in tests]
        lists = each(lambda kind: [*islice(self._listed(*kind, query), end + 1)], kinds)
        merged = {thread.id: thread for threads in reversed(lists) for thread in threads}
        found = sorted(merged.values(), key=lambda t: t.updated_at or _NEVER, reverse=True)
        page = each(self._filled_in, found[start:end])
        return ThreadPage(tuple(page), str(end) if len(found) > end else None)

    def transcript(self, thread_id: str) -> Transcript:
        """The thread's messages. The service keeps no runs, approvals or subagents' steps."""
        try:
            document = self._runs.document(thread_id)
        except WorkspaceError as error:
            if error.status != _TOO_LARGE:
                raise
            raise _too_large(thread_id) from error
        if document.get("state_too_large"):
            raise _too_large(thread_id)
        calls: dict[str | None, ToolCall] = {}
        messages, thread = _messages(document), _summary({**document, "id": thread_id})
        entries = [entry for message in messages for entry in entries_of(message, calls)]
        if thread.status == "failed":
            entries.append(Entry(kind="error", text=wire.error_text(document.get("error"))))
        usage = by_model(priced(wire.tokens_of(m)) for m in messages if wire.role_of(m) == "ai")
        status = "completed" if thread.status == "idle" else thread.status
        whole = RunRecord(id=thread_id, status=status, started_at=thread.created_at, usage=usage)
        return Transcript(thread, tuple(entries), (whole,) if messages else (), has_runs=False)

    def cancel(self, thread_id: str) -> bool:
        thread = self._state(thread_id)
        if thread.status == "paused":
            self._runs.abandon(thread_id)
        elif thread.status == "running":
            cancel_tasks(self._session, thread.agent_id or "", thread_id)
            self._await_stop(thread_id)
        return thread.status in ("paused", "running")

    def delete(self, thread_id: str) -> None:
        try:
            self.cancel(thread_id)
            self._session.request("DELETE", f"/threads/{segment(thread_id)}")
        except NotFoundError:
            return
        except NoRouteError as error:
            message = "This workspace cannot delete a thread."
            raise UnsupportedError(
                message, instead="Delete it on its page in LangSmith."
            ) from error

    def _listed(self, agent_id: str, test: bool, query: ThreadQuery) -> Iterator[ThreadSummary]:
        params = {
            "agent_id": agent_id,
            "status": query.status and WIRE_STATUSES[query.status],
            "test_run": "true" if test else None,
            "page_size": PAGE_SIZE if self._session.api == "fleet" else _OLDER_PAGE_SIZE,
        }
        try:
            for items in walk_pages(self._session, "/threads", params, "threads"):
                page = [replace(_summary(item), agent_id=agent_id, test=test) for item in items]
                recent = [t for t in page if (t.updated_at or _NEVER) >= (query.since or _NEVER)]
                yield from (t for t in recent if _is_before(t, query.before))
                if page and not recent:
                    return
        except (NoRouteError, NotFoundError) as error:
            message = f"This workspace does not list threads. {error.message}"
            raise UnsupportedError(message, instead=_SEE_THE_PAGES) from error

    def _filled_in(self, thread: ThreadSummary) -> ThreadSummary:
        """The thread with its prompt and its waiting calls, which a list leaves out."""
        if thread.prompt and thread.status != "paused":
            return thread
        try:
            whole = _summary(self._runs.document(thread.id))
        except WorkspaceError as error:
            if error.status not in (404, _TOO_LARGE):
                raise
            return thread
        prompt = whole.prompt or thread.prompt
        return replace(thread, prompt=prompt, waiting=whole.waiting, pause_id=whole.pause_id)

    def _state(self, thread_id: str) -> ThreadSummary:
        try:
            return _summary(self._runs.document(thread_id))
        except WorkspaceError as error:
            if error.status != _TOO_LARGE:
                raise
        # A loop is the likeliest way to outgrow the limit, and only a list still tells of it.
        for status in ("running", "paused"):
            busy = self.list(ThreadQuery(status=status, tests=True, limit=PAGE_SIZE)).threads
            if found := next((thread for thread in busy if thread.id == thread_id), None):
                return found
        return ThreadSummary(id=thread_id, agent_id=None, status="idle")

    def _await_stop(self, thread_id: str) -> None:
        deadline = monotonic() + STOP_SECONDS
        while self._state(thread_id).status == "running":
            if monotonic() >= deadline:
                raise WorkspaceError(
                    f"The workspace was asked to cancel, but thread {thread_id} is still running.",
                    hint=f"Run `{suggest('threads cancel', thread_id, agent=None)}` again, "
                    "or stop it on its page in LangSmith.",
                    code="not_cancelled",
                )
            sleep(0.5)


def _summary(document: Json) -> ThreadSummary:
    status = read_status(document)
    pauses = wire.read_interrupts(document.get("interrupts")) if status == "paused" else ()
    prompts = (wire.text_of(m) for m in _messages(document) if wire.role_of(m) == "human")
    created_at = read_time(document.get("created_at"))
    return ThreadSummary(
        id=str(document.get("id")),
        agent_id=str(document.get("agent_id") or "") or None,
        status=status,
        created_at=created_at,
        updated_at=read_time(document.get("updated_at")) or created_at,
        prompt=next(prompts, str(document.get("title") or ""))[:PROMPT_LENGTH],
        waiting=tuple(call for pause in pauses for call in pause.calls),
        pause_id=pause_id(pauses),
        test=dig(document, "metadata", "is_test_run") is True,
    )


def _messages(document: Json) -> Sequence[Json]:
    return objects(dig(document, "values", "messages"))


def _is_before(thread: ThreadSummary, moment: datetime | None) -> bool:
    """Whether the thread is known to be that old. One with no time is not."""
    return moment is None or (thread.updated_at or moment) < moment


def _too_large(thread_id: str) -> UnsupportedError:
    return UnsupportedError(
        f"Thread {thread_id} is too large for the workspace to send.",
        instead="Read its traces in LangSmith. It can still be cancelled and deleted.",
    )
