"""Which revision a run gets: the live one, or a candidate."""

from __future__ import annotations

from typing import Any

from dago_cli.service.engine.setup import live_revision
from dago_cli.service.store import history, rollouts
from dago_cli.service.store.agents import AgentStore
from dago_cli.service.store.threads import ThreadRow, conflict


def revision_for(store: AgentStore, thread: ThreadRow) -> dict[str, Any]:
    """The revision of the thread's next run. While its rollout runs, `rollout` names that.

    A thread was given its side when it was made, in `access.new_thread`.
    """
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
