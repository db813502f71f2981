"""Which revision a new thread and each of its runs get: the live one, or a candidate."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from dago_cli.core.owners import Owner
from dago_cli.core.rollouts import is_chosen
from dago_cli.manifest.view import AgentView
from dago_cli.service.store import history, rollouts
from dago_cli.service.store.agents import AgentStore
from dago_cli.service.store.database import Connection
from dago_cli.service.store.threads import ThreadRow, conflict
from dago_cli.service.store.trees import StoredTrees


def side_of_new_thread(
    db: Connection, agent_id: str, thread_id: str, owner: Owner
) -> tuple[str | None, bool]:
    """The agent's running rollout, if it has one, and whether the thread gets its candidate."""
    if not (running := rollouts.running(db, agent_id)):
        return None, False
    return running.revision, is_chosen(running, owner if owner.user else (thread_id,))


def revision_for(store: AgentStore, thread: ThreadRow) -> dict[str, Any]:
    """The revision of the thread's next run. While its rollout runs, `rollout` names that."""
    with store.database.read() as db:
        row = rollouts.find(db, thread.agent_id, thread.rollout) if thread.rollout else None
        if thread.is_check and (row is None or row.state == "aborted"):
            message = f"Thread {thread.id} checked a candidate that was never made live."
            raise conflict(message, "candidate_gone", "Start a new thread.")
        if row is None or row.state in ("promoted", "aborted"):
            return live_revision(store, thread.agent_id)
        counted = {} if thread.test else {"rollout": row.revision}
        if not thread.on_candidate:
            return live_revision(store, thread.agent_id) | counted
        document = history.read_document(db, thread.agent_id, row.commit)
        return {"id": row.revision, "commit": row.commit, "document": document, **counted}


def live_revision(store: AgentStore, agent_id: str) -> dict[str, Any]:
    """The live revision as JSON. A run's row keeps it, so that no deploy changes that run."""
    with store.database.read() as db:
        document = store.record(agent_id).document
        commit = str(history.head(db, agent_id)[1])
        return {"id": _revision_id(store, agent_id, commit), "commit": commit, "document": document}


@lru_cache(maxsize=256)
def _revision_id(store: AgentStore, agent_id: str, commit: str) -> str:
    """As `dago history` lists it: the deploy's id, or the commit after an outside edit."""
    return AgentView(StoredTrees(store.database).get(agent_id, commit)).revision_id
