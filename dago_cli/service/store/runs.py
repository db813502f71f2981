"""Runs as rows. Every function runs inside its caller's transaction.

A run is `queued` until a process claims it, and ends as `completed`, `paused`, `failed` or
`cancelled`. Each claim is a new attempt, and only the latest attempt of an unfinished run can
write. A run's row is always changed before its thread's, so that no two writers wait in a circle.
"""

from __future__ import annotations

import json
from dataclasses import astuple, dataclass, field, fields
from typing import Any

from dago_cli.core.documents import Json
from dago_cli.core.limits import Spent
from dago_cli.core.runs import pause_id
from dago_cli.core.usage import Tokens
from dago_cli.service.store import events, transcripts
from dago_cli.service.store.database import Connection, Row, as_text, insert
from dago_cli.service.store.events import EventType
from dago_cli.service.store.transcripts import Item
from dago_cli.wire.messages import read_interrupts

_HELD = "id = ? AND attempt = ? AND ended_at IS NULL AND (durable = 0 OR replica IS NOT NULL)"
_EVENTS: dict[str, EventType] = {
    "paused": "run.paused",
    "completed": "run.completed",
    "failed": "run.failed",
}


@dataclass(kw_only=True)
class RunRow:
    """A `durable` run belongs to the engine, and any other to the process that made it."""

    id: str
    thread_id: str
    agent_id: str
    revision: str
    model: str
    durable: bool
    created_at: str
    input: Json | None = field(repr=False)
    status: str = "queued"
    replica: str | None = None
    attempt: int = 0
    frames: int = 0
    steps: int = 0
    max_steps: int | None = None
    usage: tuple[Tokens, ...] = ()
    spent: Spent = field(default_factory=Spent)
    rollout: str | None = None  # the one that it counts for; on the candidate, it is `revision`
    started_by: str | None = None
    app: str | None = None
    end_user: str | None = field(default=None, repr=False)
    started_at: str | None = None
    ended_at: str | None = None
    error: Json | None = None


@dataclass
class RunWrites:
    """What an attempt has done since it last wrote. The mappings hold whole rows by their keys."""

    checkpoints: dict[object, tuple[Any, ...]] = field(default_factory=dict)
    writes: dict[object, tuple[Any, ...]] = field(default_factory=dict)
    items: list[Item] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)
    frames: list[Any] = field(default_factory=list)


def add(db: Connection, run: RunRow, prompt: str) -> None:
    row = vars(run) | {"durable": int(run.durable), "usage": "[]", "input": json.dumps(run.input)}
    row["spent"] = json.dumps(astuple(run.spent))
    insert(db, "runs", row)
    db.execute(
        "UPDATE threads SET status = 'running', updated_at = ?, prompt = coalesce(prompt, ?)"
        " WHERE id = ?",
        (run.created_at, json.dumps(prompt), run.thread_id),
    )


def select(db: Connection, condition: str, *values: object) -> list[RunRow]:
    rows = db.execute(f"SELECT * FROM runs WHERE {condition}", values)
    return sorted(map(_run, rows), key=lambda run: run.created_at)


def get(db: Connection, run_id: str) -> RunRow | None:
    return next(iter(select(db, "id = ?", run_id)), None)


def waiting(db: Connection) -> list[str]:
    """The ids of the durable runs that no replica has."""
    query = "SELECT id FROM runs WHERE ended_at IS NULL AND durable = 1 AND replica IS NULL"
    return [run_id for (run_id,) in db.execute(query)]


def count_unfinished(db: Connection, started_by: str | None) -> int:
    query = "SELECT count(*) FROM runs WHERE ended_at IS NULL AND started_by = ?"
    return int(db.execute(query, (started_by,)).fetchone()[0])


def claim(db: Connection, run_id: str, replica: str | None) -> RunRow | None:
    """Begin an attempt. None if the run is over, another replica has it, or this one is dead."""
    taken = db.execute(
        "UPDATE runs SET status = 'running', replica = ?, attempt = attempt + 1,"
        " started_at = coalesce(started_at, ?)"
        " WHERE id = ? AND ended_at IS NULL AND (replica IS NULL OR replica = ?)"
        " AND (durable = 0 OR EXISTS (SELECT 1 FROM replicas WHERE id = ?))",
        (replica, as_text(), run_id, replica, replica),
    )
    return get(db, run_id) if taken.rowcount else None


def release(db: Connection, run_id: str, replica: str | None) -> None:
    """End this replica's attempt, if it has one, and leave the run for another."""
    query = "UPDATE runs SET status = 'queued', replica = NULL WHERE id = ? AND replica = ?"
    db.execute(query, (run_id, replica))


def sent_calls(db: Connection, run_id: str) -> set[str]:
    return {key for (key,) in db.execute("SELECT key FROM run_calls WHERE run_id = ?", (run_id,))}


def last_failed(db: Connection, thread_id: str) -> RunRow | None:
    """The run that left the thread failed, if its input and its sent calls are still known."""
    found = select(db, "thread_id = ? AND status = 'failed' AND input IS NOT NULL", thread_id)
    return next(iter(found), None)


def spent_so_far(db: Connection, thread_id: str) -> Spent:
    """What the thread's latest run had spent, from which the answer to its pause goes on."""
    query = "SELECT spent FROM runs WHERE thread_id = ? ORDER BY created_at DESC LIMIT 1"
    row = db.execute(query, (thread_id,)).fetchone()
    return Spent(*json.loads(row["spent"])) if row else Spent()


def inherit_calls(db: Connection, run_id: str, earlier_id: str) -> None:
    query = "INSERT INTO run_calls SELECT ?, key FROM run_calls WHERE run_id = ?"
    db.execute(query, (run_id, earlier_id))


def forget(db: Connection, condition: str, *values: object) -> None:
    """Drop the input and the sent calls of these runs, which then cannot be retried."""
    known = f"input IS NOT NULL AND {condition}"
    db.execute(f"DELETE FROM run_calls WHERE run_id IN (SELECT id FROM runs WHERE {known})", values)
    db.execute(f"UPDATE runs SET input = NULL WHERE {known}", values)


def hold(db: Connection, run: RunRow) -> bool:
    """Whether the attempt still has its run. If so, it keeps it until the transaction ends."""
    held = db.execute(f"UPDATE runs SET attempt = attempt WHERE {_HELD}", (run.id, run.attempt))
    return bool(held.rowcount)


def advance(db: Connection, run: RunRow, batch: RunWrites) -> bool:
    """False, with nothing written, if the attempt has lost its run. Writing twice does no harm.

    `run.frames` is the number that the batch's frames get.
    """
    usage = json.dumps([astuple(tokens) for tokens in run.usage])
    held = db.execute(
        f"UPDATE runs SET frames = ?, steps = ?, usage = ?, spent = ? WHERE {_HELD}",
        (run.frames, run.steps, usage, json.dumps(astuple(run.spent)), run.id, run.attempt),
    )
    if not held.rowcount:
        return False
    stream = [(run.id, run.frames, json.dumps(batch.frames))] if batch.frames else []
    for table, conflict, rows in (
        ("checkpoints", _REPLACE_CHECKPOINT, list(batch.checkpoints.values())),
        ("writes", _REPLACE_SPECIAL_WRITE, list(batch.writes.values())),
        ("run_calls", "DO NOTHING", [(run.id, key) for key in batch.calls]),
        ("run_frames", "DO NOTHING", stream),
    ):
        # Many rows to a statement, which costs a fraction of one for each.
        for some in (rows[start : start + 100] for start in range(0, len(rows), 100)):
            marks = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
            values = [value for row in some for value in row]
            db.execute(f"INSERT INTO {table} VALUES {marks} ON CONFLICT {conflict}", values)
    if batch.items:
        transcripts.add(db, run.thread_id, batch.items)
        db.execute("UPDATE threads SET updated_at = ? WHERE id = ?", (as_text(), run.thread_id))
    return True


# As in LangGraph's savers: a task's results stand, and its errors and pauses are replaced.
_REPLACE_CHECKPOINT = """(thread_id, checkpoint_ns, checkpoint_id) DO UPDATE SET
    type = excluded.type, checkpoint = excluded.checkpoint, metadata = excluded.metadata"""
_REPLACE_SPECIAL_WRITE = """(thread_id, checkpoint_ns, checkpoint_id, task_id, idx) DO UPDATE SET
    type = excluded.type, value = excluded.value WHERE excluded.idx < 0"""


def end(
    db: Connection,
    run: RunRow,
    status: str,
    *,
    error: Json | None = None,
    interrupts: Json | None = None,
) -> bool:
    """End the run and free its thread. False if it had ended."""
    if not _close(db, run, status, error, interrupts):
        return False
    forget(db, "thread_id = ? AND id <> ?", run.thread_id, run.id if status == "failed" else "")
    if error:
        transcripts.add(db, run.thread_id, [Item(run.id, "error", error, run.id)])
    if interrupts:
        transcripts.add(db, run.thread_id, [Item(run.id, "pause", interrupts, run.id)])
    db.execute(
        "UPDATE threads SET status = ?, updated_at = ?, interrupts = ?, error = ? WHERE id = ?",
        (
            *(status if status in ("paused", "failed") else "idle", as_text(), _dumped(interrupts)),
            *(_dumped(error if status == "failed" else None), run.thread_id),
        ),
    )
    return True


def withdraw(db: Connection, run: RunRow, error: Json) -> None:
    """End a run that could not start, and leave its thread as it was, even paused."""
    if _close(db, run, "failed", error):
        forget(db, "id = ?", run.id)
        db.execute(
            "UPDATE threads SET status = CASE WHEN interrupts IS NOT NULL THEN 'paused'"
            " WHEN error IS NOT NULL THEN 'failed' ELSE 'idle' END WHERE id = ?",
            (run.thread_id,),
        )


def cancel(db: Connection, column: str, value: str, *, by: str | None) -> list[str]:
    """End the runs with this `thread_id` or `agent_id`, and give their threads.

    Whichever process has one can write no more, and so makes no further call.
    """
    message = f"The run was cancelled{f' by {by}' if by else ''}."
    error = {"error": "Cancelled", "message": message, "code": "cancelled", "by": by}
    going = select(db, f"ended_at IS NULL AND {column} = ?", value)
    return [run.thread_id for run in going if end(db, run, "cancelled", error=error)]


def fail_unfinished(db: Connection) -> None:
    """After a restore. The runs went on past the backup, and would repeat their later calls."""
    error = {"message": "The workspace was restored from a backup that was taken while it ran."}
    for run in select(db, "ended_at IS NULL"):
        end(db, run, "failed", error=error)
        forget(db, "id = ?", run.id)
    db.execute("DELETE FROM replicas")


def _close(
    db: Connection, run: RunRow, status: str, error: Json | None, interrupts: Json | None = None
) -> bool:
    closed = db.execute(
        "UPDATE runs SET status = ?, ended_at = ?, error = ?, replica = NULL"
        " WHERE id = ? AND ended_at IS NULL",
        (status, as_text(), _dumped(error), run.id),
    )
    if closed.rowcount and (kind := _EVENTS.get(status)) and events.subscribers(db, kind):
        _announce(db, run, kind, error, interrupts)
    return bool(closed.rowcount)


def _announce(
    db: Connection, run: RunRow, kind: EventType, error: Json | None, interrupts: Json | None
) -> None:
    """Queue the event of a run's end, unless it is a check or no server is up to send it soon."""
    is_check = "SELECT 1 FROM threads WHERE id = ? AND test_run = 1"
    is_served = run.durable or db.execute("SELECT 1 FROM replicas").fetchone()
    if not is_served or db.execute(is_check, (run.thread_id,)).fetchone():
        return
    data: dict[str, Any] = {
        "agent_id": run.agent_id,
        "revision": run.revision,
        "thread_id": run.thread_id,
        "run_id": run.id,
        "app": run.app,
    }
    if error:
        data["code"] = error.get("code") or "run_failed"
    if interrupts:
        pauses = read_interrupts(interrupts)
        data["pause_id"] = pause_id(pauses)
        data["tools"] = [call.name for pause in pauses for call in pause.calls]
    events.emit(db, kind, data)


def _dumped(value: Json | None) -> str | None:
    return json.dumps(value) if value else None


def _run(row: Row) -> RunRow:
    plain = {column.name: row[column.name] for column in fields(RunRow)}
    parsed = {column: json.loads(row[column] or "null") for column in ("input", "error")}
    parsed["usage"] = tuple(Tokens(*numbers) for numbers in json.loads(row["usage"]))
    parsed["spent"] = Spent(*json.loads(row["spent"]))
    return RunRow(**plain | parsed)
