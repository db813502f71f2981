"""The `Threads` protocol on dago's own database.

`actor` is the key that the changes are recorded under, or None in process.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from dago_cli.core.documents import Json
from dago_cli.core.errors import UsageError
from dago_cli.core.runs import ToolCall, pause_id
from dago_cli.core.threads import (
    Entry,
    RunRecord,
    ThreadPage,
    ThreadQuery,
    ThreadSummary,
    Transcript,
)
from dago_cli.service.store import audit, runs, threads, transcripts
from dago_cli.service.store.database import Database, as_text, as_time
from dago_cli.service.store.run_locks import read_settled
from dago_cli.service.store.threads import ThreadFilter, ThreadRow
from dago_cli.wire import messages as wire
from dago_cli.wire.messages import STATUSES, WIRE_STATUSES
from dago_cli.wire.transcript import entries_of

MAX_PAGE = 1000


class LocalThreads:
    note = None

    def __init__(self, database: Database, actor: str | None = None) -> None:
        self._database, self._actor = database, actor

    def list(self, query: ThreadQuery) -> ThreadPage:
        limit = max(1, min(query.limit, MAX_PAGE))
        wanted = ThreadFilter(
            agent_id=query.agent_id,
            status=WIRE_STATUSES[query.status] if query.status else None,
            test=None if query.tests else False,
            since=as_text(query.since) if query.since else None,
            before=as_text(query.before) if query.before else None,
            after=read_cursor(query.cursor),
            limit=limit + 1,
        )
        rows = self.select(wanted)
        cursor = cursor_after(rows[limit - 1]) if len(rows) > limit else None
        return ThreadPage(tuple(map(_summary, rows[:limit])), cursor)

    def transcript(self, thread_id: str) -> Transcript:
        with read_settled(self._database) as db:
            thread, items = threads.get(db, thread_id), transcripts.read(db, thread_id)
            records = tuple(map(_record, runs.select(db, "thread_id = ?", thread_id)))
        entries = list(_entries(items, {run.id: run.started_by for run in records}))
        if thread.error and not records:  # it failed before runs were recorded
            entries.append(Entry(kind="error", text=wire.error_text(thread.error)))
        return Transcript(_summary(thread), tuple(entries), records)

    def cancel(self, thread_id: str) -> bool:
        by = person(self._actor)
        with self._database.write() as db:
            stopped = runs.cancel(db, "thread_id", thread_id, by=by)
            if not (stopped or threads.abandon_pause(db, thread_id, by=by)):
                return False
            audit.record(db, self._actor, "cancel", thread_id)
        return True

    def delete(self, thread_id: str) -> None:
        with self._database.write() as db:
            if threads.find(db, thread_id):
                threads.delete(db, "id", thread_id, by=person(self._actor))
                audit.record(db, self._actor, "delete-thread", thread_id)
        self._database.scrub()

    # The rest is beyond the protocol, for runs and for the routes of LangSmith's APIs.

    def create(
        self, agent_id: str, thread_id: str, *, test: bool, metadata: Json, exist_ok: bool
    ) -> ThreadRow:
        with self._database.write() as db:
            if exist_ok and (thread := threads.find(db, thread_id)):
                return thread
            return threads.create(db, agent_id, thread_id=thread_id, test=test, metadata=metadata)

    def select(self, wanted: ThreadFilter) -> Sequence[ThreadRow]:
        with read_settled(self._database) as db:
            return threads.select(db, wanted)

    def count_needing_attention(self, agent_id: str | None) -> int:
        with read_settled(self._database) as db:
            return threads.count_needing_attention(db, agent_id)

    def read(self, thread_id: str) -> tuple[ThreadRow, Json]:
        """The thread and its state."""
        with read_settled(self._database) as db:
            return threads.get(db, thread_id), threads.state(db, thread_id)

    def search(
        self, ids: Sequence[str], status: str, metadata: Json, page: slice
    ) -> Sequence[tuple[ThreadRow, Json]]:
        """As `read` gives them, the latest first. An empty filter takes all."""
        with read_settled(self._database) as db:
            named = filter(None, (threads.find(db, thread_id) for thread_id in ids))
            found = [
                thread
                for thread in (named if ids else threads.select(db, ThreadFilter()))
                if status in ("", thread.status) and metadata.items() <= thread.metadata.items()
            ]
            found.sort(key=lambda thread: thread.updated_at, reverse=True)
            return [(thread, threads.state(db, thread.id)) for thread in found[page]]

    def update(self, thread_id: str, metadata: Json) -> ThreadRow:
        with self._database.write() as db:
            return threads.update(db, thread_id, metadata)

    def cancel_pause(self, thread_id: str) -> None:
        """Unlike `cancel`, it never stops a run."""
        with self._database.write() as db:
            if threads.get(db, thread_id).status != "interrupted":
                raise threads.conflict(f"Thread {thread_id} is not paused.", "not_paused")
            self.cancel(thread_id)

    def list_runs(self, agent_id: str, thread_id: str) -> Sequence[runs.RunRow]:
        with self._database.read() as db:
            threads.require_agent(db, agent_id)
            return runs.select(db, "agent_id = ? AND thread_id = ?", agent_id, thread_id)

    def cancel_run(self, agent_id: str, run_id: str) -> runs.RunRow | None:
        """Gives the run as it was before, or None if the agent has no such run."""
        with self._database.write() as db:
            threads.require_agent(db, agent_id)
            if (run := runs.get(db, run_id)) is None or run.agent_id != agent_id:
                return None
            if not run.ended_at:
                self.cancel(run.thread_id)
            return run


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
        status=STATUSES[thread.status],
        created_at=as_time(thread.created_at),
        updated_at=as_time(thread.updated_at),
        prompt=thread.prompt,
        waiting=tuple(call for pause in pauses for call in pause.calls),
        pause_id=pause_id(pauses),
        test=thread.test,
    )


def _record(run: runs.RunRow) -> RunRecord:
    return RunRecord(
        id=run.id,
        status=run.status,
        revision=run.revision,
        started_by=run.started_by,
        started_at=as_time(run.started_at),
        ended_at=as_time(run.ended_at),
        usage=run.usage,
    )


def _entries(
    items: Sequence[transcripts.Item], starters: Mapping[str, str | None]
) -> Iterator[Entry]:
    calls: dict[str | None, ToolCall] = {}
    for _, kind, content, run_id, at in items:
        starter, text = starters.get(run_id or ""), str(content.get("message") or "")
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
