"""Candidates and their rollouts as rows. Every function runs inside its caller's transaction."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from typing import Any

from dago_cli.core.deploys import Deploy
from dago_cli.core.documents import Json
from dago_cli.core.errors import NotFoundError
from dago_cli.core.rollouts import Rollout
from dago_cli.service.store.database import Connection, Row, as_time, insert
from dago_cli.wire.agents import AgentWrite
from dago_cli.wire.values import dump, load

_PLAIN = (
    *("agent_id", "revision", "state", "content", "live_revision", "follows"),
    *("share", "promote_after", "fingerprint", "staged_by", "ended_by", "reason"),
)


@dataclass(frozen=True, kw_only=True)
class RolloutRow(Rollout):
    """A candidate with what it takes to run it, to judge it and to make it live."""

    commit: str
    fingerprint: str | None  # of the agent when the candidate was staged
    write: AgentWrite = field(repr=False)  # without contents, which are stored
    staged_by: str | None
    monitors: tuple[Json, ...] = ()
    judge: Json = field(default_factory=dict)  # what the server has concluded so far

    @property
    def deploy(self) -> Deploy:
        assert self.write.record is not None
        return self.write.record.deploy

    def shown(self) -> Rollout:
        return Rollout(**{name: getattr(self, name) for name in Rollout.__dataclass_fields__})


def add(db: Connection, row: RolloutRow, at: str) -> None:
    values = {name: getattr(row, name) for name in _PLAIN}
    values["parts"] = json.dumps(row.parts)
    values |= {"commit_hash": row.commit, "changes": _changes(row.write), "staged_at": at}
    insert(db, "rollouts", values)


def update(db: Connection, row: Rollout, **columns: Any) -> RolloutRow:
    """Set these columns, and give the row as it is then."""
    for name in columns.keys() & {"monitors", "judge"}:
        columns[name] = json.dumps(columns[name])
    if "write" in columns:
        columns["changes"] = _changes(columns.pop("write"))
    db.execute(
        f"UPDATE rollouts SET {', '.join(f'{name} = ?' for name in columns)}"
        " WHERE agent_id = ? AND revision = ?",
        (*columns.values(), row.agent_id, row.revision),
    )
    return select(db, "agent_id = ? AND revision = ?", row.agent_id, row.revision)[0]


def remove(db: Connection, row: Rollout) -> None:
    query = "DELETE FROM rollouts WHERE agent_id = ? AND revision = ?"
    db.execute(query, (row.agent_id, row.revision))


def select(db: Connection, condition: str, *values: object, limit: int = 2**62) -> list[RolloutRow]:
    """The running ones first, and then those that were last heard of."""
    order = "state = 'running' DESC, coalesce(ended_at, started_at, staged_at) DESC"
    query = f"SELECT * FROM rollouts WHERE {condition} ORDER BY {order} LIMIT ?"
    return [_row(row) for row in db.execute(query, (*values, limit))]


def find(db: Connection, agent_id: str, revision: str) -> RolloutRow | None:
    return next(iter(select(db, "agent_id = ? AND revision = ?", agent_id, revision)), None)


def no_such_candidate(agent_id: str, revision: str) -> NotFoundError:
    message = f"The agent {agent_id} has no candidate {revision[:64]}."
    return NotFoundError(message, code="unknown_revision", status=404)


def running(db: Connection, agent_id: str) -> RolloutRow | None:
    return next(iter(select(db, "agent_id = ? AND state = 'running'", agent_id)), None)


def latest(db: Connection, agent_id: str) -> RolloutRow | None:
    """The agent's last rollout, ended or not. A candidate that was only checked is none."""
    found = select(db, "agent_id = ? AND started_at IS NOT NULL", agent_id, limit=1)
    return next(iter(found), None)


def _changes(write: AgentWrite) -> str:
    return json.dumps(dump(replace(write, contents=())))


def _row(row: Row) -> RolloutRow:
    write: AgentWrite = load(AgentWrite, json.loads(row["changes"]))
    assert write.record is not None
    return RolloutRow(
        **{name: row[name] for name in _PLAIN},
        parts=tuple(json.loads(row["parts"])),
        commit=row["commit_hash"],
        write=write,
        git_commit=None if write.record.deploy.git_dirty else write.record.deploy.git_commit,
        monitors=tuple(json.loads(row["monitors"])),
        judge=json.loads(row["judge"]),
        started_at=as_time(row["started_at"]),
        ended_at=as_time(row["ended_at"]),
    )
