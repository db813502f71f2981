"""Deleting old threads, runs, candidates and audit entries, for `dago serve --retain`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from dago_cli.service.store import history, threads
from dago_cli.service.store.database import Connection, Database, as_text

THREADS_AT_ONCE = 20  # each can hold megabytes
ROWS_AT_ONCE = 500


def trim(database: Database, before: datetime) -> Iterator[tuple[str, int]]:
    """Delete what is older, and give the kind and size of each batch once it is gone.

    A batch is chosen and deleted in one exclusive transaction, so neither another replica nor the
    start of a run can come in between.
    """
    kinds = {"threads": _threads, "runs": _runs, "candidates": _candidates, "audit": _audit}
    for kind, delete in kinds.items():
        while True:
            with database.write() as db:
                count = delete(db, as_text(before))
            if not count:
                break
            yield kind, count


def _threads(db: Connection, before: str) -> int:
    """A thread stays while it runs, and while it waits for a person's approval."""
    old = db.execute(
        "SELECT id FROM threads WHERE test_run IN (0, 1) AND updated_at < ?"
        " AND status <> 'running' AND (status <> 'paused' OR test_run = 1) LIMIT ?",
        (before, THREADS_AT_ONCE),
    ).fetchall()
    for (thread_id,) in old:
        threads.delete(db, "id", thread_id, by=None)
    return len(old)


def _runs(db: Connection, before: str) -> int:
    """A run stays as long as its thread, whose transcript takes from it who started it."""
    old = db.execute(
        "SELECT id FROM runs WHERE created_at < ? AND ended_at < ?"
        " AND NOT EXISTS (SELECT 1 FROM threads WHERE threads.id = runs.thread_id) LIMIT ?",
        (before, before, ROWS_AT_ONCE),
    ).fetchall()
    if ids := [run_id for (run_id,) in old]:
        for table, column in (("run_frames", "run_id"), ("run_calls", "run_id"), ("runs", "id")):
            db.execute(f"DELETE FROM {table} WHERE {column} IN ({', '.join('?' * len(ids))})", ids)
    return len(ids)


def _candidates(db: Connection, before: str) -> int:
    """The files of one candidate. How it ended stays, as part of its agent's history.

    An agent that never was live goes with its last candidate.
    """
    old = db.execute(
        "SELECT agent_id, number, hash FROM commits WHERE number < 0 AND created_at < ?"
        " AND hash NOT IN (SELECT commit_hash FROM rollouts WHERE state = 'running'"
        " OR ended_at >= ?) LIMIT 1",
        (before, before),
    ).fetchall()
    for agent_id, number, commit in old:
        history.erase_staged(db, agent_id, number)
        db.execute("DELETE FROM rollouts WHERE commit_hash = ? AND state = 'staged'", (commit,))
        if db.execute(
            "DELETE FROM agents WHERE id = ? AND live = 0"
            " AND NOT EXISTS (SELECT 1 FROM commits WHERE agent_id = agents.id)",
            (agent_id,),
        ).rowcount:
            threads.delete(db, "agent_id", agent_id, by=None)
    return len(old)


def _audit(db: Connection, before: str) -> int:
    old = "SELECT at FROM audit WHERE at < ? ORDER BY at LIMIT ?"
    return db.execute(f"DELETE FROM audit WHERE at IN ({old})", (before, ROWS_AT_ONCE)).rowcount
