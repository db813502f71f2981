"""Threads as the database holds them. Every function runs inside its caller's transaction."""

from __future__ import annotations

import json
import uuid
from dataclasses import dataclass, field

from dago_cli.core.documents import Json
from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.owners import OPERATORS, Owner
from dago_cli.core.runs import ThreadStatus
from dago_cli.service.store import runs, transcripts
from dago_cli.service.store.database import Connection, Row, timestamp

_COLUMNS = (
    "id, agent_id, status, test_run, metadata, created_at, updated_at, prompt, interrupts, error,"
    " app, end_user, rollout, on_candidate"
)


@dataclass(frozen=True, kw_only=True)
class ThreadRow:
    """A thread's row. `interrupts` holds LangGraph's JSON of them, in a list for each id."""

    id: str
    agent_id: str
    status: ThreadStatus
    test: bool
    metadata: Json
    created_at: str
    updated_at: str
    prompt: str = field(repr=False)
    interrupts: Json = field(repr=False)
    error: Json | None
    owner: Owner = field(repr=False)
    rollout: str | None = None  # the revision of the candidate that it checks or helps to judge
    on_candidate: bool = False

    @property
    def is_check(self) -> bool:
        """Whether it was made to check a candidate."""
        return self.test and self.on_candidate


@dataclass(frozen=True, kw_only=True)
class ThreadFilter:
    """A filter that is None takes all. `after` is the time and id of the previous page's last."""

    agent_id: str | None = None
    app: str | None = None
    user: str | None = None
    status: str | None = None
    test: bool | None = None
    paused_tests: bool = False  # whether `test=False` still takes the tests that wait for approval
    since: str | None = None
    before: str | None = None
    after: tuple[str, str] | None = None
    limit: int = 2**62


def create(
    db: Connection,
    agent_id: str,
    *,
    thread_id: str | None = None,
    test: bool = False,
    metadata: Json | None = None,
    owner: Owner = OPERATORS,
    rollout: str | None = None,
    on_candidate: bool = False,
) -> ThreadRow:
    thread_id, metadata = thread_id or str(uuid.uuid4()), metadata or {}
    require_runnable(db, agent_id, live=not on_candidate)
    now = timestamp(db)
    added = db.execute(
        "INSERT INTO threads"
        " (id, agent_id, status, test_run, metadata, created_at, updated_at, app, end_user,"
        " rollout, on_candidate) VALUES (?, ?, 'idle', ?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        (
            *(thread_id, agent_id, int(test), json.dumps(metadata), now, now, *owner),
            *(rollout, int(on_candidate)),
        ),
    )
    if not added.rowcount:
        raise conflict(f"Thread {thread_id} exists already.", "thread_exists")
    return get(db, thread_id)


def find(db: Connection, thread_id: str) -> ThreadRow | None:
    row = db.execute(f"SELECT {_COLUMNS} FROM threads WHERE id = ?", (thread_id,)).fetchone()
    return _thread(row) if row else None


def get(db: Connection, thread_id: str) -> ThreadRow:
    if thread := find(db, thread_id):
        return thread
    raise no_such_thread(thread_id)


def no_such_thread(thread_id: str) -> NotFoundError:
    return NotFoundError(f"The workspace has no thread {thread_id}.", status=404)


def select(db: Connection, wanted: ThreadFilter) -> list[ThreadRow]:
    """The latest first."""
    filters = {
        "agent_id = ?": wanted.agent_id,
        "app = ?": wanted.app,
        "end_user = ?": wanted.user,
        "status = ?": wanted.status,
        "updated_at >= ?": wanted.since,
        "updated_at < ?": wanted.before,
    }
    conditions = [condition for condition, value in filters.items() if value is not None]
    values = [value for value in filters.values() if value is not None]
    if wanted.after:
        conditions.append("(updated_at, id) < (?, ?)")
        values += wanted.after
    # The indexes keep test threads apart, so that neither kind has to be skipped over.
    kinds = ["test_run = 0"] if not wanted.test else []
    if wanted.test is not False:
        kinds.append("test_run = 1")
    elif wanted.paused_tests:
        kinds.append("test_run = 1 AND status = 'paused'")
    rows = [
        row
        for kind in kinds
        for row in db.execute(
            f"SELECT {_COLUMNS} FROM threads WHERE {' AND '.join([kind, *conditions])}"
            " ORDER BY updated_at DESC, id DESC LIMIT ?",
            (*values, wanted.limit),
        )
    ]
    rows.sort(key=lambda row: (row["updated_at"], row["id"]), reverse=True)
    return [_thread(row) for row in rows[: wanted.limit]]


def set_metadata(db: Connection, thread_id: str, metadata: Json) -> None:
    db.execute("UPDATE threads SET metadata = ? WHERE id = ?", (json.dumps(metadata), thread_id))


def abandon_pause(db: Connection, thread_id: str, *, by: str | None) -> bool:
    """The waiting calls can no longer be approved, and the next prompt drops them."""
    if get(db, thread_id).status != "paused":
        return False
    now = timestamp(db)
    db.execute(
        "UPDATE threads SET status = 'idle', interrupts = NULL, updated_at = ? WHERE id = ?",
        (now, thread_id),
    )
    note = {"message": f"The calls that waited were cancelled{f' by {by}' if by else ''}."}
    transcripts.add(db, thread_id, [transcripts.Item(now, "error", note | {"by": by}, at=now)])
    return True


def delete(db: Connection, column: str, value: str, *, by: str | None) -> None:
    """Cancel and delete the threads with this `id` or `agent_id`. Only their usage stays."""
    runs.cancel(db, "thread_id" if column == "id" else column, value, by=by)
    doomed = f"SELECT id FROM threads WHERE {column} = ?"
    runs.forget(db, f"thread_id IN ({doomed})", value)
    for statement in (
        "DELETE FROM run_frames WHERE run_id IN (SELECT id FROM runs WHERE thread_id IN ({}))",
        "UPDATE runs SET error = NULL WHERE status = 'failed' AND thread_id IN ({})",
        "DELETE FROM memories WHERE thread_id IN ({})",
        "DELETE FROM threads WHERE id IN ({})",
    ):
        db.execute(statement.format(doomed), (value,))


def require_agent(db: Connection, agent_id: str, *, live: bool = True) -> None:
    query = "SELECT 1 FROM agents WHERE id = ? AND live >= ?"
    if not db.execute(query, (agent_id, int(live))).fetchone():
        raise no_such_agent(agent_id)


def require_runnable(db: Connection, agent_id: str, *, live: bool = True) -> None:
    """Without `live`, an agent whose first deploy is being checked will do."""
    query = (
        "SELECT id IN (SELECT agent_id FROM paused_agents) FROM agents WHERE id = ? AND live >= ?"
    )
    if (row := db.execute(query, (agent_id, int(live))).fetchone()) is None:
        raise no_such_agent(agent_id)
    if row[0]:
        raise conflict(
            f"Agent {agent_id} is paused, and takes no runs until it is resumed.",
            "agent_paused",
            f"`{suggest('agents resume', agent_id)}` lets it run again.",
        )


def is_paused(db: Connection, agent_id: str) -> bool:
    query = "SELECT 1 FROM paused_agents WHERE agent_id = ?"
    return db.execute(query, (agent_id,)).fetchone() is not None


def conflict(message: str, code: str, hint: str | None = None) -> WorkspaceError:
    return WorkspaceError(message, code=code, hint=hint, status=409)


def no_such_agent(agent_id: str) -> NotFoundError:
    return NotFoundError(f"The workspace has no agent {agent_id}.", status=404)


def _thread(row: Row) -> ThreadRow:
    status, test = row["status"], bool(row["test_run"])
    # A running thread keeps both, in case its run cannot start.
    interrupts = row["interrupts"] if status == "paused" else None
    error = row["error"] if status == "failed" else None
    return ThreadRow(
        **{key: row[key] for key in ("id", "agent_id", "status", "created_at", "updated_at")},
        test=test,
        owner=Owner(row["app"], row["end_user"]),
        rollout=row["rollout"],
        on_candidate=bool(row["on_candidate"]),
        metadata=json.loads(row["metadata"]),
        prompt=json.loads(row["prompt"] or '""'),
        interrupts=json.loads(interrupts or "{}"),
        error=json.loads(error or "null"),
    )
