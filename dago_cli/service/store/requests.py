"""The requests with which applications started runs. Every function runs inside a transaction."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from dago_cli.core.documents import Json
from dago_cli.service.store.database import Connection, as_text, insert

RETRY_WITHIN = timedelta(minutes=10)  # OpenAI's clients wait this long for a reply
RETRY_AT_ONCE = timedelta(seconds=10)  # they wait up to 8 seconds after an attempt that failed


@dataclass(frozen=True, kw_only=True)
class RequestRow:
    """The request that started a run.

    `key` and `digest` stand for the idempotency key and the body, each with whoever sent it.

    `files` has the digests of the thread's files before the prompt, by their paths. `echo` is what
    a protocol gives back with the run.
    """

    run_id: str
    thread_id: str
    key: str | None = None
    digest: str | None = None
    background: bool = True
    files: Mapping[str, str] = field(default_factory=dict, repr=False)
    echo: Json = field(default_factory=dict, repr=False)


def add(db: Connection, request: RequestRow) -> None:
    row = vars(request) | {
        "background": int(request.background),
        "files": json.dumps(request.files),
        "echo": json.dumps(request.echo),
    }
    insert(db, "requests", row)


def with_key(db: Connection, key: str) -> RequestRow | None:
    return _first(db, "key = ?", key)


def latest_like(db: Connection, digest: str, within: timedelta) -> RequestRow | None:
    """The request with this body that a client is most likely to be trying again.

    Its run is under way, or has ended `within` that time. One that another has followed on its
    thread did get its answer, so nobody tries it again.
    """
    recent = (
        "digest = ? AND (ended_at IS NULL OR ended_at > ?) AND NOT EXISTS"
        " (SELECT 1 FROM requests AS other JOIN runs AS later ON later.id = other.run_id"
        " WHERE other.thread_id = requests.thread_id AND later.created_at > runs.created_at"
        " AND later.started_by = runs.started_by)"
        " ORDER BY (ended_at IS NULL AND absence IS NOT NULL) DESC, created_at DESC"
    )
    return _first(db, recent, digest, _ago(within))


def latest_on_thread(db: Connection, thread_id: str, until: str) -> RequestRow | None:
    so_far = "requests.thread_id = ? AND created_at <= ? ORDER BY created_at DESC"
    return _first(db, so_far, thread_id, until)


def next_on_thread(db: Connection, thread_id: str, after: str) -> RequestRow | None:
    later = "requests.thread_id = ? AND created_at > ? ORDER BY created_at"
    return _first(db, later, thread_id, after)


def set_absence(db: Connection, run_id: str, absence: str) -> bool:
    """Note that a client has left. False for a run that goes on without one."""
    query = "UPDATE requests SET absence = ? WHERE run_id = ? AND background = 0"
    return bool(db.execute(query, (absence, run_id)).rowcount)


def clear_absence(db: Connection, run_id: str) -> None:
    query = "UPDATE requests SET absence = NULL WHERE run_id = ? AND absence IS NOT NULL"
    db.execute(query, (run_id,))


def absence_lasts(db: Connection, run_id: str, absence: str) -> bool:
    query = "SELECT 1 FROM requests WHERE run_id = ? AND absence = ?"
    return db.execute(query, (run_id, absence)).fetchone() is not None


def add_refusal(db: Connection, digest: str) -> None:
    db.execute("DELETE FROM refusals WHERE at < ?", (_ago(RETRY_WITHIN),))
    db.execute("INSERT INTO refusals VALUES (?, ?) ON CONFLICT DO NOTHING", (as_text(), digest))


def take_refusal(db: Connection, digest: str) -> bool:
    """Whether such a request was turned away and has not been tried again, which it now has."""
    query = (
        "DELETE FROM refusals WHERE digest = ?"
        " AND at = (SELECT max(at) FROM refusals WHERE digest = ? AND at > ?)"
    )
    # A client comes back within seconds of a refusal, or else it has given up.
    since = _ago(timedelta(seconds=30))
    return bool(db.execute(query, (digest, digest, since)).rowcount)


def _ago(age: timedelta) -> str:
    return as_text(datetime.now(UTC) - age)


def _first(db: Connection, condition: str, *values: object) -> RequestRow | None:
    query = f"SELECT requests.* FROM requests JOIN runs ON id = run_id WHERE {condition} LIMIT 1"
    if (row := db.execute(query, values).fetchone()) is None:
        return None
    return RequestRow(
        **{column: row[column] for column in ("run_id", "thread_id", "key", "digest")},
        background=bool(row["background"]),
        files=json.loads(row["files"]),
        echo=json.loads(row["echo"]),
    )
