"""Agents as the database holds them. The local workspace and both HTTP APIs are views of this."""

from __future__ import annotations

import json
import os
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dago_cli.core.deploys import Commit
from dago_cli.core.errors import ConflictError, NotFoundError, WorkspaceError
from dago_cli.core.fields import DEFAULTS, DEPLOYMENT_ID, ENVIRONMENT, flatten
from dago_cli.store import audit, history, runs
from dago_cli.store.database import Connection, Database, Row, timestamp
from dago_cli.store.history import Changes, Tree
from dago_cli.store.threads import delete as delete_threads

LOCAL_USER = "00000000-0000-4000-8000-000000000001"  # the one user that a local workspace has

SORT_COLUMNS = {"created_at": "created_at", "updated_at": "updated_at", "name": "folded_name"}

_TAKEN = "Agent {} already has this deployment id and environment."
_HOLDS = "{} LIKE ? ESCAPE '!'"


@dataclass(frozen=True)
class Record:
    """`document` is shaped like agent.json, with `model` as a string."""

    id: str
    document: Mapping[str, Any]
    owner: str | None
    archived_at: str | None
    revision: str
    created_at: str
    updated_at: str

    def position(self, sort_by: str) -> tuple[str, str]:
        """Its place in a sorted list, for `Selection.after`."""
        value = _folded(self.document["name"]) if sort_by == "name" else getattr(self, sort_by)
        return value, self.id


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which agents to list. A filter that is None takes all."""

    name: str | None = None
    ids: tuple[str, ...] | None = None
    archived: bool | None = None
    owner: str | None = None
    visibility: str | None = None
    sort_by: str = "updated_at"
    descending: bool = True
    after: tuple[str, str] | None = None
    limit: int | None = None


class AgentStore:
    """Each method is atomic. To make several so, call them inside `database.write()`."""

    def __init__(self, database: Database, actor: str | None = None) -> None:
        """`actor` is the key that writes are recorded under."""
        self.database = database
        self.actor = actor

    def select(self, selection: Selection) -> list[Record]:
        column = SORT_COLUMNS[selection.sort_by]
        order, beyond = ("DESC", "<") if selection.descending else ("ASC", ">")
        filters: list[tuple[str, Sequence[object]]] = [("TRUE", ())]
        if selection.name:
            filters.append((_HOLDS.format("folded_name"), [_pattern(_folded(selection.name))]))
        if selection.archived is not None:
            filters.append((f"archived_at IS {'NOT ' * selection.archived}NULL", ()))
        if selection.ids:
            filters.append((f"id IN ({', '.join('?' * len(selection.ids))})", selection.ids))
        for name, value in (("owner", selection.owner), ("visibility", selection.visibility)):
            if value is not None:
                filters.append((f"{name} = ?", [value]))
        if selection.after:
            filters.append((f"({column}, id) {beyond} (?, ?)", selection.after))
        limit = "" if selection.limit is None else f" LIMIT {selection.limit:d}"
        with self.database.read() as db:
            rows = db.execute(
                f"SELECT * FROM agents WHERE {' AND '.join(test for test, _ in filters)}"
                f" ORDER BY {column} {order}, id {order}{limit}",
                [value for _, values in filters for value in values],
            ).fetchall()
        return [_record(row) for row in rows]

    def record(self, agent_id: str) -> Record:
        with self.database.read() as db:
            return _find(db, agent_id)

    def read(self, agent_id: str, commit: str | None = None) -> tuple[Record, Tree]:
        with self.database.read() as db:
            return _find(db, agent_id), history.read_tree(db, agent_id, commit)

    def commits(self, agent_id: str, *, limit: int, offset: int = 0) -> tuple[list[Commit], int]:
        """A page of commits, newest first, and how many there are in all."""
        with self.database.read() as db:
            _find(db, agent_id)
            return history.list_commits(db, agent_id, limit, offset), history.head(db, agent_id)[0]

    def create(self, document: Mapping[str, Any], files: Changes) -> tuple[Record, Tree]:
        agent_id = str(uuid.uuid4())
        with self.database.write() as db:
            now = timestamp(db)
            db.execute(
                "INSERT INTO agents (folded_name, visibility, document, id, owner, revision,"
                " created_at, updated_at) VALUES (?,?,?,?,?,?,?,?)",
                (*_columns(document), agent_id, LOCAL_USER, _new_revision(), now, now),
            )
            history.write_commit(db, agent_id, files, at=now, author=self.actor)
            audit.record(db, self.actor, "create-agent", agent_id, document["name"])
            return self.read(agent_id)

    def create_once(self, document: Mapping[str, Any], files: Changes) -> tuple[Record, Tree]:
        """Raises ConflictError if an agent has the document's identity already."""
        with self.database.write() as db:
            if carrier := _carrier(db, document):
                raise ConflictError(_TAKEN.format(carrier.id), code="agent_exists", status=412)
            return self.create(document, files)

    def update(
        self,
        agent_id: str,
        document: Mapping[str, Any],
        files: Changes,
        *,
        if_revision: str | None = None,
    ) -> tuple[Record, Tree]:
        """Replace the settings, and commit the files if there are any.

        With `if_revision`, the agent must be unchanged since it had that revision, or
        ConflictError is raised; and it cannot take an identity that another agent has.
        """
        with self.database.write() as db:
            if if_revision is not None:
                _require_revision(record := _find(db, agent_id), if_revision)
                _require_own_identity(db, record, document)
            now = _touch(db, agent_id)
            db.execute(
                "UPDATE agents SET folded_name = ?, visibility = ?, document = ? WHERE id = ?",
                (*_columns(document), agent_id),
            )
            if files:
                history.write_commit(db, agent_id, files, at=now, author=self.actor)
            audit.record(db, self.actor, "update-agent", agent_id, document["name"])
            return self.read(agent_id)

    def modify(
        self,
        agent_id: str,
        change: Callable[[Record, Tree], tuple[Mapping[str, Any], Changes]],
        *,
        if_revision: str | None = None,
    ) -> tuple[Record, Tree]:
        """`update` with what `change` makes of the agent, with no other write in between."""
        with self.database.write():
            return self.update(agent_id, *change(*self.read(agent_id)), if_revision=if_revision)

    def commit(
        self, agent_id: str, files: Changes, *, parent: str | None, author: str | None = None
    ) -> Commit:
        """Without a `parent`, the commit goes on top of whatever is there."""
        with self.database.write() as db:
            now = _touch(db, agent_id)
            if parent is not None and parent != history.head(db, agent_id)[1]:
                raise ConflictError(
                    f"Agent {agent_id} was changed after commit {parent[:12]}.", status=409
                )
            audit.record(db, self.actor, "update-agent", agent_id, _name(db, agent_id))
            return history.write_commit(db, agent_id, files, at=now, author=author or self.actor)

    def set_archived(self, agent_id: str, archived: bool) -> None:
        with self.database.write() as db:
            now = _touch(db, agent_id)
            db.execute(
                "UPDATE agents SET archived_at = ? WHERE id = ?",
                (now if archived else None, agent_id),
            )

    def delete(self, agent_id: str, *, threads: bool, if_revision: str | None = None) -> None:
        with self.database.write() as db:
            if name := _name(db, agent_id):
                if if_revision is not None:
                    _require_revision(_find(db, agent_id), if_revision)
                audit.record(db, self.actor, "delete-agent", agent_id, name)
            runs.cancel(db, "agent_id", agent_id, by=self.actor)
            if threads:
                delete_threads(db, "agent_id", agent_id, by=self.actor)
            history.erase(db, agent_id)
            db.execute("DELETE FROM agents WHERE id = ?", (agent_id,))
        self.database.scrub()


def _find(db: Connection, agent_id: str) -> Record:
    row = db.execute("SELECT * FROM agents WHERE id = ?", (agent_id,)).fetchone()
    if row is None:
        raise NotFoundError(f"The workspace has no agent {agent_id}.", status=404)
    return _record(row)


def _name(db: Connection, agent_id: str) -> str | None:
    row = db.execute("SELECT * FROM agents WHERE id = ?", (agent_id,)).fetchone()
    return _record(row).document["name"] if row else None


def _identity(document: Mapping[str, Any]) -> tuple[object, object]:
    settings = flatten(document)
    return settings.get(DEPLOYMENT_ID), settings.get(ENVIRONMENT) or None


def _carrier(db: Connection, document: Mapping[str, Any]) -> Record | None:
    """The oldest agent with the same deployment id and environment that is not archived."""
    identity = _identity(document)
    if not identity[0]:
        return None
    rows = db.execute(
        f"SELECT * FROM agents WHERE archived_at IS NULL AND {_HOLDS.format('document')}"
        " ORDER BY created_at",
        (_pattern(json.dumps(identity[0])),),
    ).fetchall()
    return next((r for r in map(_record, rows) if _identity(r.document) == identity), None)


def _require_revision(record: Record, revision: str) -> None:
    if record.revision != revision:
        raise ConflictError(f"Agent {record.id} was changed after it was read.", status=412)


def _require_own_identity(db: Connection, record: Record, document: Mapping[str, Any]) -> None:
    if _identity(document) != _identity(record.document) and (other := _carrier(db, document)):
        raise WorkspaceError(_TAKEN.format(other.id), code="identity_taken", status=422)


def _pattern(text: str) -> str:
    """For `_HOLDS`."""
    return "%" + re.sub("[!%_]", r"!\g<0>", text) + "%"


def _touch(db: Connection, agent_id: str) -> str:
    _find(db, agent_id)
    now = timestamp(db)
    db.execute(
        "UPDATE agents SET revision = ?, updated_at = ? WHERE id = ?",
        (_new_revision(), now, agent_id),
    )
    return now


def _record(row: Row) -> Record:
    return Record(
        id=row["id"],
        document=json.loads(row["document"]),
        owner=row["owner"],
        archived_at=row["archived_at"],
        revision=row["revision"],
        created_at=row["created_at"],
        updated_at=row["updated_at"],
    )


def _columns(document: Mapping[str, Any]) -> tuple[str, str, str]:
    name = document.get("name")
    if not isinstance(name, str) or not name.strip():
        raise WorkspaceError("An agent needs a name.", code="invalid_request", status=400)
    visibility = document.get("permissions", {}).get("visibility")
    return _folded(name), visibility or DEFAULTS["permissions.visibility"], json.dumps(document)


def _folded(name: str) -> str:
    return name.casefold().replace("\0", " ")  # PostgreSQL's text cannot hold a NUL


def _new_revision() -> str:
    return os.urandom(8).hex()
