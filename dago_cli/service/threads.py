"""Making, finding, reading, cancelling and deleting threads."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from dago_cli.core.errors import UsageError
from dago_cli.core.runs import Thread, ToolCall, pause_id
from dago_cli.core.threads import (
    Entry,
    RunRecord,
    ThreadPage,
    ThreadQuery,
    ThreadSummary,
    Transcript,
)
from dago_cli.service import access
from dago_cli.service.applications.visibility import shown_thread
from dago_cli.service.caller import IN_PROCESS, Caller
from dago_cli.service.store import audit, runs, threads, transcripts
from dago_cli.service.store.database import Database, as_text, as_time
from dago_cli.service.store.run_locks import read_settled
from dago_cli.service.store.threads import ThreadFilter, ThreadRow
from dago_cli.wire import messages as wire
from dago_cli.wire.runs import Mocking
from dago_cli.wire.transcript import entries_of

MAX_PAGE = 1000


class ThreadService:
    """The `Threads` protocol on dago's own database, for one caller."""

    note = None

    def __init__(self, database: Database, caller: Caller = IN_PROCESS) -> None:
        self._database, self._caller = database, caller
        self._actor = self._caller.name

    def create(
        self,
        agent_id: str,
        *,
        test: bool = False,
        candidate: str | None = None,
        mocking: Mocking | None = None,
    ) -> ThreadSummary:
        """A new thread. Whether it is a test never changes, and one on a `candidate` is."""
        with self._database.write() as db:
            thread = access.new_thread(
                db, self._caller, agent_id, test=test, candidate=candidate, mocking=mocking
            )
            return _summary(thread)

    def get(self, thread_id: str) -> Thread:
        """A thread with its last turn and the calls that wait."""
        with read_settled(self._database) as db:
            thread = access.thread_for(db, self._caller, thread_id)
            items = transcripts.read(db, thread_id)
        pauses = wire.read_interrupts(thread.interrupts)
        whole = Thread(
            id=thread.id,
            agent_id=thread.agent_id,
            status=thread.status,
            turn=wire.last_turn([item.content for item in items if item.kind == "message"]),
            interrupts=pauses,
            waiting={pause.id: len(pause.calls) for pause in pauses},
            error=wire.error_text(thread.error) if thread.error else None,
            error_code=wire.error_code(thread.error),
            test=thread.test,
        )
        return shown_thread(self._caller, whole)

    def list(self, query: ThreadQuery) -> ThreadPage:
        """A page of threads. One that waits for approval is listed even if it is a test."""
        access.require_operator(self._caller)
        limit = max(1, min(query.limit, MAX_PAGE))
        wanted = ThreadFilter(
            agent_id=query.agent_id,
            app=query.app,
            user=query.user,
            status=query.status,
            test=None if query.tests else False,
            paused_tests=True,
            since=as_text(query.since) if query.since else None,
            before=as_text(query.before) if query.before else None,
            after=read_cursor(query.cursor),
            limit=limit + 1,
        )
        with read_settled(self._database) as db:
            rows = threads.select(db, wanted)
        cursor = cursor_after(rows[limit - 1]) if len(rows) > limit else None
        return ThreadPage(tuple(map(_summary, rows[:limit])), cursor)

    def transcript(self, thread_id: str) -> Transcript:
        access.require_operator(self._caller)
        with read_settled(self._database) as db:
            thread = access.thread_for(db, self._caller, thread_id)
            items = transcripts.read(db, thread_id)
            records = tuple(map(run_record, runs.select(db, "thread_id = ?", thread_id)))
        entries = list(read_entries(items, {run.id: run.started_by for run in records}))
        if thread.error and not records:  # it failed before runs were recorded
            entries.append(Entry(kind="error", text=wire.error_text(thread.error)))
        return Transcript(_summary(thread), tuple(entries), records)

    def cancel(self, thread_id: str) -> bool:
        by = person(self._actor)
        with self._database.write() as db:
            access.thread_for(db, self._caller, thread_id)
            stopped = runs.cancel(db, "thread_id", thread_id, by=by)
            if not (stopped or threads.abandon_pause(db, thread_id, by=by)):
                return False
            audit.record(db, self._actor, "cancel", thread_id)
        return True

    def discard(self, thread_id: str) -> bool:
        """Delete the thread if no prompt has reached it, as after a run that was refused."""
        with self._database.write() as db:
            thread = access.thread_for(db, self._caller, thread_id)
            if thread.status != "idle" or transcripts.keys(db, thread_id):
                return False
            threads.delete(db, "id", thread_id, by=None)
        return True

    def delete(self, thread_id: str) -> None:
        access.require_operator(self._caller)
        with self._database.write() as db:
            if threads.find(db, thread_id):
                threads.delete(db, "id", thread_id, by=person(self._actor))
                audit.record(db, self._actor, "delete-thread", thread_id)
        self._database.scrub()


def person(actor: str | None) -> str | None:
    """The name for a transcript: the key's, or in process the user's on this machine."""
    return actor or os.environ.get("USER") or os.environ.get("USERNAME")


def cursor_after(thread: ThreadRow) -> str:
    return f"{thread.updated_at}~{thread.id}"


def read_cursor(cursor: str | None) -> tuple[str, str] | None:
    if not cursor:
        return None
    moment, _, thread_id = cursor.partition("~")
    if not thread_id:
        raise UsageError("The cursor is not one that this workspace gave.")
    return moment, thread_id


def _summary(thread: ThreadRow) -> ThreadSummary:
    pauses = wire.read_interrupts(thread.interrupts)
    return ThreadSummary(
        id=thread.id,
        agent_id=thread.agent_id,
        status=thread.status,
        created_at=as_time(thread.created_at),
        updated_at=as_time(thread.updated_at),
        prompt=thread.prompt,
        waiting=tuple(call for pause in pauses for call in pause.calls),
        pause_id=pause_id(pauses),
        app=thread.owner.app,
        user=thread.owner.user,
        test=thread.test,
    )


def run_record(run: runs.RunRow) -> RunRecord:
    return RunRecord(
        id=run.id,
        status=run.status,
        revision=run.revision,
        started_by=run.started_by,
        started_at=as_time(run.started_at),
        ended_at=as_time(run.ended_at),
        usage=run.usage,
    )


def read_entries(
    items: Sequence[transcripts.Item], starters: Mapping[str, str | None]
) -> Iterator[Entry]:
    """The entries that a thread's stored items make. `starters` names who started each run."""
    calls: dict[str | None, ToolCall] = {}
    for _, kind, content, run_id, at in items:
        starter, text = starters.get(run_id or ""), str(content.get("message") or "")
        if kind == "pause":  # its calls have their own entries
            continue
        if kind == "error":
            found = [Entry(kind="error", text=text, by=content.get("by"))]
        elif kind == "decision":
            call, refused = wire.read_call(content["call"]), content["type"] == "reject"
            verdict = Entry(kind="rejected" if refused else "approved", text=text, call=call)
            found = [replace(verdict, by=starter)]
        else:
            said = entries_of(content, calls, nested=kind == "subagent")
            found = [replace(e, by=starter) if e.kind == "prompt" else e for e in said]
        yield from (replace(entry, run_id=run_id, at=as_time(at)) for entry in found)
