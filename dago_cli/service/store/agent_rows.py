"""The rows of the agents table. Every function runs inside its caller's transaction."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.core.fields import DEFAULTS, DEPLOYMENT_ID, ENVIRONMENT, flatten
from dago_cli.service.store.database import Connection, Row

# The databases name their functions for a search differently, and SQLite limits a LIKE pattern.
_HOLDS = "replace({0}, ?, '') <> {0}"


@dataclass(frozen=True)
class Record:
    """An agent's row. `document` is shaped like agent.json, with `model` as a string."""

    id: str
    document: Mapping[str, Any]
    owner: str | None
    archived_at: str | None
    revision: str
    created_at: str
    updated_at: str


def select(
    db: Connection, name: str | None = None, *, archived: bool = False, by_name: bool = False
) -> list[Record]:
    """The live agents whose name holds `name` in any case, by default the last changed first."""
    named = f" AND {_HOLDS.format('folded_name')}" if name else ""
    rows = db.execute(
        f"SELECT * FROM agents WHERE live = 1 AND archived_at IS {'NOT ' if archived else ''}NULL"
        f"{named} ORDER BY {'folded_name, id' if by_name else 'updated_at DESC, id DESC'}",
        [_folded(name)] if name else [],
    ).fetchall()
    return [_record(row) for row in rows]


def find(db: Connection, agent_id: str, *, live: bool = True) -> Record | None:
    """Without `live`, it also finds an agent whose first deploy is only a candidate."""
    query = "SELECT * FROM agents WHERE id = ? AND live >= ?"
    row = db.execute(query, (agent_id, int(live))).fetchone()
    return _record(row) if row else None


def get(db: Connection, agent_id: str, *, live: bool = True) -> Record:
    if record := find(db, agent_id, live=live):
        return record
    raise NotFoundError(f"The workspace has no agent {agent_id}.", status=404)


def identity_of(document: Mapping[str, Any]) -> tuple[object, object]:
    settings = flatten(document)
    return settings.get(DEPLOYMENT_ID), settings.get(ENVIRONMENT) or None


def carrier(db: Connection, document: Mapping[str, Any], *, live: bool = True) -> Record | None:
    """The oldest agent with the same deployment id and environment that is not archived."""
    identity = identity_of(document)
    if not identity[0]:
        return None
    rows = db.execute(
        f"SELECT * FROM agents WHERE archived_at IS NULL AND {_HOLDS.format('document')}"
        " AND live = ? ORDER BY created_at",
        (json.dumps(identity[0]), int(live)),
    ).fetchall()
    return next((r for r in map(_record, rows) if identity_of(r.document) == identity), None)


def _record(row: Row) -> Record:
    plain = {column.name: row[column.name] for column in fields(Record)}
    return Record(**plain | {"document": json.loads(row["document"])})


def columns(document: Mapping[str, Any]) -> tuple[str, str, str]:
    name = document.get("name")
    if not isinstance(name, str) or not name.strip():
        raise WorkspaceError("An agent needs a name.", code="invalid_request", status=400)
    visibility = document.get("permissions", {}).get("visibility")
    return _folded(name), visibility or DEFAULTS["permissions.visibility"], json.dumps(document)


def _folded(name: str) -> str:
    return name.casefold().replace("\0", " ")  # PostgreSQL's text cannot hold a NUL
