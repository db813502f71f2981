"""A rollout's failures, and the verdicts that are due. Call these inside a transaction.

A run is marked, and a grade is taken off its list, in the transaction that counts it. So each is
counted once, however many processes judge it.
"""

from __future__ import annotations

import json
from dataclasses import astuple
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from dago_cli.core.rollouts import Rollout
from dago_cli.core.usage import Tokens
from dago_cli.service.store import runs
from dago_cli.service.store.database import Connection, as_text
from dago_cli.service.store.runs import RunRow

_UNJUDGED = "agent_id = ? AND rollout = ? AND judged = 0"
_DUE_GRADES = """
    SELECT run_id, measure, due_at FROM rollout_grades JOIN runs ON runs.id = run_id
    JOIN rollouts ON rollouts.agent_id = runs.agent_id AND rollouts.revision = runs.rollout
    WHERE state = 'running' AND due_at <= ? ORDER BY due_at LIMIT ?"""
# The other threads that a thread's user has on its side of the rollout.
_OF_ITS_USER = """
    SELECT 1 FROM threads own JOIN threads other ON other.end_user = own.end_user
    AND coalesce(other.app, '') = coalesce(own.app, '') AND other.agent_id = own.agent_id
    AND other.rollout = own.rollout AND other.on_candidate = own.on_candidate
    WHERE own.id = ? AND other.id <> own.id AND other.test_run = 0 AND other.updated_at >= ?"""


class DueGrade(NamedTuple):
    """A rubric that is to be graded on a run."""

    run_id: str
    measure: int
    due_at: str


def due_runs(db: Connection, rollout: Rollout, limit: int) -> list[RunRow]:
    """The runs that have ended and are not judged, in the order of their ends."""
    ids = (
        f"SELECT id FROM runs WHERE {_UNJUDGED} AND ended_at IS NOT NULL ORDER BY ended_at LIMIT ?"
    )
    found = runs.select(db, f"id IN ({ids})", rollout.agent_id, rollout.revision, limit)
    return sorted(found, key=lambda run: run.ended_at or "")


def mark_judged(db: Connection, run: RunRow) -> bool:
    """False if another process was first."""
    query = "UPDATE runs SET judged = 1 WHERE id = ? AND judged = 0"
    return bool(db.execute(query, (run.id,)).rowcount)


def failed_turns(db: Connection, thread_id: str, measure: int) -> set[str]:
    query = "SELECT turn FROM rollout_failures WHERE thread_id = ? AND measure = ?"
    return {turn for (turn,) in db.execute(query, (thread_id, measure))}


def user_came_before(db: Connection, rollout: Rollout, thread_id: str) -> bool:
    """Whether the thread's user, if it has one, began an earlier thread on this side."""
    return _user_has(db, rollout, thread_id, "other.created_at < own.created_at")


def user_failed_before(db: Connection, rollout: Rollout, thread_id: str, measure: int) -> bool:
    """Whether the thread's user, if it has one, has another on this side that failed so."""
    failed = "EXISTS (SELECT 1 FROM rollout_failures WHERE thread_id = other.id AND measure = ?)"
    return _user_has(db, rollout, thread_id, failed, measure)


def _user_has(db: Connection, rollout: Rollout, thread_id: str, test: str, *values: int) -> bool:
    about = (thread_id, as_text(rollout.started_at), *values)
    return db.execute(f"{_OF_ITS_USER} AND {test} LIMIT 1", about).fetchone() is not None


def add_failure(db: Connection, thread_id: str, measure: int, turn: str) -> None:
    db.execute(
        "INSERT INTO rollout_failures SELECT id, ?, ?, ? FROM threads WHERE id = ?",
        (measure, turn, as_text(), thread_id),
    )


def failed_threads(db: Connection, rollout: Rollout, limit: int) -> dict[str, list[int]]:
    """The candidate's threads that failed last, each with the measures that it failed."""
    latest = db.execute(
        "SELECT id FROM rollout_failures JOIN threads ON id = thread_id"
        " WHERE agent_id = ? AND rollout = ? AND on_candidate = 1"
        " GROUP BY id ORDER BY max(at) DESC LIMIT ?",
        (rollout.agent_id, rollout.revision, limit),
    ).fetchall()
    query = "SELECT DISTINCT measure FROM rollout_failures WHERE thread_id = ? ORDER BY measure"
    return {thread: [row[0] for row in db.execute(query, (thread,))] for (thread,) in latest}


def add_grade(db: Connection, run: RunRow, measure: int) -> None:
    db.execute(
        "INSERT INTO rollout_grades SELECT ?, ?, id, ? FROM threads WHERE id = ?",
        (run.id, measure, as_text(), run.thread_id),
    )


def due_grades(db: Connection, limit: int) -> list[DueGrade]:
    return [DueGrade(*row) for row in db.execute(_DUE_GRADES, (as_text(), limit))]


def take_grade(db: Connection, grade: DueGrade, seconds: float) -> bool:
    """Keep others from it for so long. What a killed process had taken then falls due again."""
    later = as_text(datetime.now(UTC) + timedelta(seconds=seconds))
    query = "UPDATE rollout_grades SET due_at = ? WHERE run_id = ? AND measure = ? AND due_at = ?"
    return bool(db.execute(query, (later, *grade)).rowcount)


def end_grade(db: Connection, grade: DueGrade) -> bool:
    """False if another process has counted it, or its thread is gone."""
    query = "DELETE FROM rollout_grades WHERE run_id = ? AND measure = ?"
    return bool(db.execute(query, (grade.run_id, grade.measure)).rowcount)


def add_grading(db: Connection, run_id: str, usage: tuple[Tokens, ...]) -> None:
    """Put a grader's tokens on the run's row, where `dago usage` finds them."""
    for (held,) in db.execute("SELECT grading FROM runs WHERE id = ?", (run_id,)).fetchall():
        grading = json.dumps([*json.loads(held), *map(astuple, usage)])
        db.execute("UPDATE runs SET grading = ? WHERE id = ?", (grading, run_id))


def outstanding(db: Connection, rollout: Rollout, begun_by: str) -> int:
    """How many of the candidate's runs up to that time still run, or wait for a verdict."""
    about = (rollout.agent_id, rollout.revision, begun_by)
    early = "revision = rollout AND created_at <= ?"
    unjudged = db.execute(f"SELECT count(*) FROM runs WHERE {_UNJUDGED} AND {early}", about)
    ungraded = db.execute(
        "SELECT count(DISTINCT run_id) FROM rollout_grades JOIN runs ON id = run_id"
        f" WHERE agent_id = ? AND rollout = ? AND {early}",
        about,
    )
    return int(unjudged.fetchone()[0] + ungraded.fetchone()[0])
