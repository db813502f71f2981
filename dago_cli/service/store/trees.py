"""Agents in the database as settings and a tree of files, which is how `manifest` reads them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from dago_cli.core import fields
from dago_cli.core.deploys import Commit
from dago_cli.core.errors import NotFoundError
from dago_cli.core.files import StoredFiles
from dago_cli.manifest.trees import RemoteAgent, Snapshot
from dago_cli.service.store import agent_rows, history
from dago_cli.service.store.agent_rows import Record
from dago_cli.service.store.database import Database

COMMIT_LENGTH = 16  # of a commit's hash, as users see it


class StoredTrees:
    """Reads an agent and its commits. A file's content is read when it is first used."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, agent_id: str, commit: str | None = None) -> RemoteAgent:
        """The agent as it is live, or with the settings and files of a commit."""
        with self._database.read() as db:
            agent = self.of(agent_rows.get(db, agent_id, live=commit is None), commit)
        return replace(agent, settings=agent.tree.settings or agent.settings) if commit else agent

    def of(self, record: Record, commit: str | None = None) -> RemoteAgent:
        tree = self.snapshot(record.id, commit)
        return RemoteAgent(
            id=record.id,
            settings=fields.flatten(record.document),
            created_at=datetime.fromisoformat(record.created_at),
            updated_at=datetime.fromisoformat(record.updated_at),
            archived=record.archived_at is not None,
            raw={"archived_at": record.archived_at},
            revision=str(tree.commit)[:COMMIT_LENGTH],
            tree=tree,
        )

    def snapshot(self, agent_id: str, commit: str | None = None) -> Snapshot:
        def fetch(hashes: list[str]) -> dict[str, bytes]:
            with self._database.read() as db:
                contents = history.read_contents(db, hashes)
            if len(contents) < len(hashes):
                raise NotFoundError(f"The workspace has no agent {agent_id}.", status=404)
            return contents

        with self._database.read() as db:
            index = history.read_index(db, agent_id, commit)
        settings = fields.flatten(index.document) if index.document else None
        return Snapshot(StoredFiles(index.files, fetch), index.links, index.commit, settings)

    def commits(self, agent_id: str, *, limit: int) -> Sequence[Commit]:
        with self._database.read() as db:
            return history.list_commits(db, agent_id, limit, 0)
