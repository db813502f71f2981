"""The `Trees` protocol straight on a database, with which tests set up and inspect any agent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from dago_cli.core import fields
from dago_cli.core.agent import AgentSummary, Health, Listing
from dago_cli.core.deploys import Commit
from dago_cli.core.errors import ConflictError
from dago_cli.core.fields import Settings
from dago_cli.core.files import FileChanges, Files
from dago_cli.manifest.trees import RemoteAgent, Snapshot, file_entry
from dago_cli.providers.dago.agents import DagoAgents
from dago_cli.service.agents import AgentService
from dago_cli.service.store import agent_rows, history
from dago_cli.service.store.agent_rows import Record
from dago_cli.service.store.agents import _touch
from dago_cli.service.store.history import Tree
from dago_cli.workspace.agents import Capabilities
from tests.support.agent_lists import Selection, select


@dataclass(frozen=True, kw_only=True)
class _StoredAgent(RemoteAgent):
    record: Record = field(repr=False, compare=False)


class LocalTrees:
    guards_files = False  # `update` guards files and settings together
    capabilities = Capabilities(deletes_threads=True)

    def __init__(self, host) -> None:
        self._host, self._store = host, host.store

    def list(self, *, name: str | None = None, archived: bool = False) -> Listing:
        records = select(self._store, Selection(name=name, archived=archived))
        return Listing(AgentSummary(**_summary(record)) for record in records)

    def summary(self, agent_id: str) -> AgentSummary:
        return AgentSummary(**_summary(self._store.record(agent_id)))

    def get(self, agent_id: str) -> RemoteAgent:
        return _agent(*self._store.read(agent_id))

    def describe(self, agent_id: str, *, files: bool) -> Mapping[str, Any]:
        record, tree = self._store.read(agent_id)
        described = _json(record) | {"revision": _agent(record, tree).revision}
        return described | {"files": file_map(tree)} if files else described

    def create(self, settings: Settings, files: Files, *, idempotency_key: str) -> RemoteAgent:
        return self.get(self._store.create_once(fields.overlay({}, settings), files))

    def update(
        self, agent: RemoteAgent, settings: Settings, files: FileChanges | None = None
    ) -> RemoteAgent:
        read = _read_of(agent)
        with self._store.database.write():
            if self._store.record(agent.id).revision != read.revision:
                raise ConflictError(f"Agent {agent.id} was changed after it was read.")
            self._store.revise(agent.id, settings, files or {})
            return self.get(agent.id)

    def commit(self, agent_id: str, files: FileChanges, *, parent: str | None) -> str:
        return commit_files(self._store, agent_id, files, parent=parent).hash

    def delete(self, agent_id: str, as_read: RemoteAgent | None = None) -> None:
        revision = _read_of(as_read).revision if as_read else None
        self._store.delete(agent_id, threads=True, if_revision=revision)

    def health(self, agent_id: str) -> Health | None:
        return DagoAgents(AgentService(self._host)).health(agent_id)

    def snapshot(self, agent_id: str, commit: str | None = None) -> Snapshot:
        return _snapshot(self._store.read(agent_id, commit)[1])

    def commits(self, agent_id: str, *, limit: int) -> Sequence[Commit]:
        return commits_page(self._store, agent_id, limit=limit)[0]

    def link(self, agent_id: str) -> str | None:
        return None


def replace_agent(store, agent_id, document, files):
    """As LangSmith writes: nothing guards it, and only a change of files makes a commit."""
    with store.database.write() as db:
        now = _touch(db, agent_id)
        db.execute(
            "UPDATE agents SET folded_name = ?, visibility = ?, document = ? WHERE id = ?",
            (*agent_rows.columns(document), agent_id),
        )
        if files:
            history.write_commit(db, agent_id, files, at=now, author=store.actor)
        return store.read(agent_id)


def commit_files(store, agent_id, files, *, parent):
    """Without a `parent`, the commit goes on top of whatever is there."""
    with store.database.write() as db:
        agent_rows.get(db, agent_id)
        if parent is not None and parent != history.head(db, agent_id)[1]:
            message = f"Agent {agent_id} was changed after commit {parent[:12]}."
            raise ConflictError(message, status=409)
        now = _touch(db, agent_id)
        return history.write_commit(db, agent_id, files, at=now, author=store.actor)


def commits_page(store, agent_id, *, limit, offset=0):
    """A page of commits, newest first, and how many there are in all."""
    with store.database.read() as db:
        agent_rows.get(db, agent_id)
        return history.list_commits(db, agent_id, limit, offset), history.head(db, agent_id)[0]


def file_map(tree: Tree) -> dict[str, dict[str, str]]:
    """The files and links as JSON, in the form that both HTTP APIs use."""
    links = {path: {"type": "skill", "repo_handle": handle} for path, handle in tree.links.items()}
    return {path: file_entry(content) for path, content in tree.files.items()} | links


def _json(record: Record) -> dict[str, Any]:
    return {
        "id": record.id,
        **record.document,
        "archived_at": record.archived_at,
        "created_at": record.created_at,
        "updated_at": record.updated_at,
    }


def _summary(record: Record) -> dict[str, Any]:
    return {
        "id": record.id,
        "settings": fields.flatten(record.document),
        "created_at": datetime.fromisoformat(record.created_at),
        "updated_at": datetime.fromisoformat(record.updated_at),
        "archived": record.archived_at is not None,
        "raw": _json(record),
    }


def _snapshot(tree: Tree) -> Snapshot:
    return Snapshot(tree.files, frozenset(tree.links), tree.commit)


def _agent(record: Record, tree: Tree) -> RemoteAgent:
    revision = tree.commit[:16]
    return _StoredAgent(**_summary(record), revision=revision, tree=_snapshot(tree), record=record)


def _read_of(agent: RemoteAgent) -> Record:
    assert isinstance(agent, _StoredAgent)
    return agent.record
