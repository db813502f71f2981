"""The agents, threads and runs that a caller may reach. Every function runs inside a transaction.

What belongs to someone else gives the very error of what does not exist.
"""

from __future__ import annotations

import uuid

from dago_cli.core.errors import AuthError, NotFoundError, UsageError, WorkspaceError
from dago_cli.core.owners import OPERATORS
from dago_cli.core.roles import includes
from dago_cli.core.words import has_control_character
from dago_cli.service.caller import Caller
from dago_cli.service.engine.revisions import side_of_new_thread
from dago_cli.service.store import agent_rows, rollouts, runs, threads
from dago_cli.service.store.agent_rows import Record
from dago_cli.service.store.database import Connection
from dago_cli.service.store.runs import RunRow
from dago_cli.service.store.threads import ThreadRow
from dago_cli.wire.runs import Mocking
from dago_cli.wire.values import dump


class TooManyRunsError(WorkspaceError):
    """The key has as many unfinished runs as it may. Nothing was started."""

    code = "too_many_runs"
    retry_after = 2  # seconds


def agents_for(db: Connection, caller: Caller, name: str | None = None) -> list[Record]:
    """The agents that the caller may call, in the order of their names."""
    return [
        agent
        for agent in agent_rows.select(db, name, by_name=True)
        if name in (None, agent.document["name"])
        and caller.may_call(agent.id, agent.document["name"])
    ]


def agent_named(db: Connection, caller: Caller, name: str) -> Record:
    found = [] if has_control_character(name) else agents_for(db, caller, name)
    if not found:
        raise NotFoundError(f"This key can call no agent named {name!r:.200}.", status=404)
    if len(found) > 1:
        raise threads.conflict(
            f"Several agents are named {name!r}.",
            "ambiguous_agent",
            "Rename one, or give the key the id of the one that it should call.",
        )
    return found[0]


def new_thread(
    db: Connection,
    caller: Caller,
    agent_id: str,
    *,
    thread_id: str | None = None,
    test: bool = False,
    candidate: str | None = None,
    mocking: Mocking | None = None,
) -> ThreadRow:
    """Make a thread of the caller's. With a `candidate`, the thread is for a check of that."""
    if not _may_call(db, caller, agent_id):
        raise threads.no_such_agent(agent_id)
    require_room(db, caller)  # or each request that is turned away would leave an empty thread
    thread_id, owner = thread_id or str(uuid.uuid4()), caller.owner
    rollout, on_candidate = None, False
    if candidate is not None:
        require_deployer(caller)
        if rollouts.find(db, agent_id, candidate) is None:
            raise rollouts.no_such_candidate(agent_id, candidate)
        test, rollout, on_candidate = True, candidate, True
    elif mocking:
        raise UsageError("Only a thread that checks a candidate takes mocks.")
    elif not test:
        rollout, on_candidate = side_of_new_thread(db, agent_id, thread_id, owner)
    return threads.create(
        db,
        agent_id,
        thread_id=thread_id,
        test=test,
        metadata={"mocking": dump(mocking)} if mocking else None,
        owner=owner,
        rollout=rollout,
        on_candidate=on_candidate,
    )


def thread_for(db: Connection, caller: Caller, thread_id: str) -> ThreadRow:
    thread = threads.find(db, thread_id) if thread_id.isprintable() else None
    if thread is None or not _may_see(db, caller, thread):
        raise threads.no_such_thread(thread_id)
    return thread


def run_for(db: Connection, caller: Caller, run_id: str) -> RunRow:
    """A run outlives its thread only as a record of usage, which nobody asks for by id."""
    run = runs.get(db, run_id) if run_id.isprintable() else None
    thread = threads.find(db, run.thread_id) if run else None
    if run is None or thread is None or not _may_see(db, caller, thread):
        raise NotFoundError(f"The workspace has no run {run_id}.", status=404)
    return run


def require_operator(caller: Caller) -> None:
    if caller.owner != OPERATORS:
        raise AuthError("Only an operator may do this.", code="forbidden", status=403)


def require_deployer(caller: Caller) -> None:
    if not includes(caller.role, "deploy"):
        raise AuthError(
            "Only a key with the role deploy may check a candidate.", code="forbidden", status=403
        )


def require_approver(caller: Caller) -> None:
    if not caller.may_approve:
        raise AuthError(
            f"The key {caller.name} may not approve or reject calls.",
            hint="An operator can, and so can a key with --may-approve.",
            code="forbidden",
            status=403,
        )


def require_room(db: Connection, caller: Caller) -> None:
    """In an exclusive transaction, the limit holds across all replicas."""
    limit = caller.rights.max_runs
    if limit is not None and runs.count_unfinished(db, caller.name) >= limit:
        raise TooManyRunsError(
            f"The key {caller.name} is at its limit on runs at once, which is {limit}.",
            hint="Try again when one has ended.",
            status=429,
        )


def _may_see(db: Connection, caller: Caller, thread: ThreadRow) -> bool:
    return caller.may_see(thread.owner) and _may_call(db, caller, thread.agent_id)


def _may_call(db: Connection, caller: Caller, agent_id: str) -> bool:
    if not caller.is_app:
        return True
    agent = agent_rows.find(db, agent_id)
    return agent is not None and caller.may_call(agent.id, agent.document["name"])
