"""Writing agents to the database, and reading them whole."""

from __future__ import annotations

import os
import uuid
from collections.abc import Mapping
from typing import Any

from dago_cli.core.errors import ConflictError, WorkspaceError
from dago_cli.core.fields import Settings, overlay
from dago_cli.service.store import agent_rows, audit, history, runs
from dago_cli.service.store.agent_rows import Record
from dago_cli.service.store.database import Connection, Database, timestamp, without_time_limit
from dago_cli.service.store.history import Changes, Tree
from dago_cli.service.store.threads import delete as delete_threads

LOCAL_USER = "00000000-0000-4000-8000-000000000001"  # the one user that a local workspace has

_TAKEN = "Agent {} already has this deployment id and environment."


class AgentStore:
    """The agents in the database.

    Each method is atomic. To make several so, call them inside `database.write()`.
    """

    def __init__(self, database: Database, actor: str | None = None) -> None:
        """`actor` is the key that writes are recorded under."""
        self.database = database
        self.actor = actor

    def record(self, agent_id: str) -> Record:
        with self.database.read() as db:
            return agent_rows.get(db, agent_id)

    def read(self, agent_id: str, commit: str | None = None) -> tuple[Record, Tree]:
        with self.database.read() as db:
            return agent_rows.get(db, agent_id), history.read_tree(db, agent_id, commit)

    def create(self, document: Mapping[str, Any], files: Changes) -> tuple[Record, Tree]:
        return self.read(self._insert(document, files))

    def _insert(self, document: Mapping[str, Any], files: Changes) -> str:
        with self.database.write() as db:
            agent_id, now = _put_row(db, document, live=True)
            history.write_commit(db, agent_id, files, at=now, author=self.actor)
            audit.record(db, self.actor, "create-agent", agent_id, document["name"])
            return agent_id

    def create_once(self, document: Mapping[str, Any], files: Changes) -> str:
        """The new agent's id. Raises ConflictError if one has this identity already."""
        with self.database.write() as db:
            _require_untaken(db, document)
            return self._insert(document, files)

    def revise(self, agent_id: str, settings: Settings, files: Changes) -> None:
        """Change settings and files in one commit. It cannot take another agent's identity."""
        with self.database.write() as db:
            record = agent_rows.get(db, agent_id)
            document = overlay(record.document, settings)
            _require_own_identity(db, record, document)
            now = _touch(db, agent_id)
            db.execute(
                "UPDATE agents SET folded_name = ?, visibility = ?, document = ? WHERE id = ?",
                (*agent_rows.columns(document), agent_id),
            )
            history.write_commit(db, agent_id, files, at=now, author=self.actor)
            audit.record(db, self.actor, "update-agent", agent_id, document["name"])

    def stage(self, agent_id: str, settings: Settings, files: Changes) -> str:
        """Store what `revise` would make of the agent, without making it live. Gives the commit."""
        with self.database.write() as db:
            *_, document = agent_rows.columns(overlay(self.record(agent_id).document, settings))
            now = timestamp(db)
            return history.stage_commit(
                db, agent_id, document, files, at=now, author=self.actor
            ).hash

    def stage_first(self, document: Mapping[str, Any], files: Changes) -> tuple[str, str]:
        """As `stage`, for an agent that is not live yet. Gives its id too, which it will keep."""
        with self.database.write() as db:
            _require_untaken(db, document)
            agent_id, now = _put_row(db, document, live=False)
            *_, text = agent_rows.columns(document)
            commit = history.stage_commit(db, agent_id, text, files, at=now, author=self.actor)
            return agent_id, commit.hash

    def delete(self, agent_id: str, *, threads: bool, if_revision: str | None = None) -> None:
        with without_time_limit(), self.database.write() as db:
            if record := agent_rows.find(db, agent_id):
                if if_revision is not None:
                    _require_revision(record, if_revision)
                audit.record(db, self.actor, "delete-agent", agent_id, record.document["name"])
            runs.cancel(db, "agent_id", agent_id, by=self.actor)
            if threads:
                delete_threads(db, "agent_id", agent_id, by=self.actor)
            history.erase(db, agent_id)
            db.execute("DELETE FROM agents WHERE id = ?", (agent_id,))
        self.database.scrub()


def _put_row(db: Connection, document: Mapping[str, Any], *, live: bool) -> tuple[str, str]:
    """Add an agent's row, or take over that of its candidates. Gives its id and the time."""
    earlier = agent_rows.carrier(db, document, live=False)
    agent_id, now = earlier.id if earlier else str(uuid.uuid4()), timestamp(db)
    db.execute(
        "INSERT INTO agents (folded_name, visibility, document, id, owner, revision, created_at,"
        " updated_at, live) VALUES (?,?,?,?,?,?,?,?,?) ON CONFLICT (id) DO UPDATE SET"
        " folded_name = excluded.folded_name, visibility = excluded.visibility,"
        " document = excluded.document, created_at = excluded.created_at,"
        " updated_at = excluded.updated_at, live = excluded.live",
        (*agent_rows.columns(document), agent_id, LOCAL_USER, _new_revision(), now, now, int(live)),
    )
    return agent_id, now


def _require_untaken(db: Connection, document: Mapping[str, Any]) -> None:
    if carrier := agent_rows.carrier(db, document):
        raise ConflictError(_TAKEN.format(carrier.id), code="agent_exists", status=412)


def _require_revision(record: Record, revision: str) -> None:
    if record.revision != revision:
        raise ConflictError(f"Agent {record.id} was changed after it was read.", status=412)


def _require_own_identity(db: Connection, record: Record, document: Mapping[str, Any]) -> None:
    is_new = agent_rows.identity_of(document) != agent_rows.identity_of(record.document)
    if is_new and (other := agent_rows.carrier(db, document)):
        raise WorkspaceError(_TAKEN.format(other.id), code="identity_taken", status=422)


def _touch(db: Connection, agent_id: str) -> str:
    now = timestamp(db)
    db.execute(
        "UPDATE agents SET revision = ?, updated_at = ? WHERE id = ?",
        (_new_revision(), now, agent_id),
    )
    return now


def _new_revision() -> str:
    return os.urandom(8).hex()
