"""What happened on a thread, in order. Every function runs inside its caller's transaction."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from dago_cli.service.store.database import Connection, as_text

ItemKind = Literal["message", "subagent", "pause", "decision", "error"]


class Item(NamedTuple):
    """A message, a pause, a decision or an error.

    `key` is unique in its thread, so that a recovered run adds nothing twice.
    """

    key: str
    kind: ItemKind
    content: Mapping[str, Any]
    run_id: str | None = None
    at: str | None = None


def add(db: Connection, thread_id: str, items: Iterable[Item]) -> None:
    for key, kind, content, run_id, at in items:
        db.execute(
            "INSERT INTO transcripts VALUES"
            " (?, (SELECT coalesce(max(number), 0) + 1 FROM transcripts WHERE thread_id = ?),"
            " ?,?,?,?,?) ON CONFLICT (thread_id, key) DO NOTHING",
            (thread_id, thread_id, key, kind, run_id, at or as_text(), json.dumps(content)),
        )


def read(db: Connection, thread_id: str, run_id: str | None = None) -> list[Item]:
    """The items of a thread, or of one of its runs."""
    rows = db.execute(
        "SELECT key, kind, item, run_id, at FROM transcripts WHERE thread_id = ?"
        f"{' AND run_id = ?' if run_id else ''} ORDER BY number",
        (thread_id, run_id) if run_id else (thread_id,),
    )
    return [Item(key, kind, json.loads(item), run_id, at) for key, kind, item, run_id, at in rows]


def latest(
    db: Connection,
    thread_id: str,
    kind: ItemKind,
    *,
    run_id: str | None = None,
    until: str | None = None,
) -> Mapping[str, Any] | None:
    """The content of the last item of this kind, either of a run or up to a time."""
    row = db.execute(
        "SELECT item FROM transcripts WHERE thread_id = ? AND kind = ?"
        f" AND {'run_id = ?' if run_id else 'at <= ?'} ORDER BY number DESC LIMIT 1",
        (thread_id, kind, run_id or until),
    ).fetchone()
    return json.loads(row[0]) if row else None


def keys(db: Connection, thread_id: str) -> set[str]:
    rows = db.execute("SELECT key FROM transcripts WHERE thread_id = ?", (thread_id,))
    return {key for (key,) in rows}
