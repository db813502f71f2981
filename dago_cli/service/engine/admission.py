"""Deciding whether a run may begin, and adding its row."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

from dago_cli.core.documents import Json
from dago_cli.core.hints import suggest
from dago_cli.core.limits import Spent
from dago_cli.core.runs import NOT_SENT_TO_A_PAUSE, Decision, busy_error, kind_of, pause_id
from dago_cli.core.threads import preview_of
from dago_cli.service import access
from dago_cli.service.caller import Caller
from dago_cli.service.store import audit, runs, threads
from dago_cli.service.store.database import Connection, timestamp
from dago_cli.service.store.runs import RunRow
from dago_cli.service.store.threads import conflict
from dago_cli.service.threads import person
from dago_cli.wire import messages as wire
from dago_cli.wire.runs import RunRequest

_LONGEST_TRACEPARENT = 128


def check(db: Connection, request: RunRequest, caller: Caller) -> threads.ThreadRow:
    """The request's thread. Raises if the run cannot begin on it now."""
    thread = access.thread_for(db, caller, request.thread_id)
    if request.decisions is not None:
        access.require_approver(caller)
    if request.agent_id not in (None, thread.agent_id):
        raise conflict(f"Thread {thread.id} belongs to agent {thread.agent_id}.", "wrong_agent")
    if thread.is_check:
        access.require_deployer(caller)
    threads.require_runnable(db, thread.agent_id, live=not thread.is_check)
    if thread.status == "running":
        raise busy_error(thread.id)
    if request.retry and thread.status != "failed":
        raise conflict(f"Thread {thread.id} has no failed run to retry.", "not_failed")
    if thread.status == "paused" and request.decisions is None:
        hint = f"Answer it first, or end the pause with `{suggest('threads cancel', thread.id)}`."
        raise conflict(NOT_SENT_TO_A_PAUSE, "thread_paused", hint)
    access.require_room(db, caller)
    return thread


def admit(
    db: Connection,
    request: RunRequest,
    caller: Caller,
    run_id: str,
    revision: Json,
    *,
    durable: bool,
) -> RunRow:
    """Add the run.

    The transaction must be exclusive, so that of two approvals only one finds the pause.
    """
    thread, actor = check(db, request, caller), caller.name
    given: dict[str, Any] = {"revision": revision, "first_run": run_id}
    failed = _failed_run(db, thread) if request.retry else None
    if request.never_calls:
        given["never_calls"] = [pattern.as_json() for pattern in request.never_calls]
    if failed:
        # To the harness it is the same run, which goes on as it does after a lost replica.
        given = {**(failed.input or {}), "revision": revision, "decisions": []}
        audit.record(db, actor, "retry", thread.id, f"agent {thread.agent_id}")
    elif request.decisions is None:
        given["messages"] = [{"role": "user", "content": _content(request)}]
        audit.record(db, actor, "run", thread.id, f"agent {thread.agent_id}")
    else:
        given |= _answer(thread, request.pause_id, request.decisions)
        for decision in given["decisions"]:
            audit.record(db, actor, decision["type"], thread.id, decision["call"]["name"])
    given["traceparent"] = (request.traceparent or "")[:_LONGEST_TRACEPARENT]
    run = RunRow(
        id=run_id,
        thread_id=thread.id,
        agent_id=thread.agent_id,
        revision=revision["id"],
        model=str(revision["document"].get("model") or ""),
        durable=durable,
        max_steps=request.max_steps,
        spent=Spent() if request.decisions is None else runs.spent_so_far(db, thread.id),
        rollout=revision.get("rollout"),
        started_by=person(actor),
        app=thread.owner.app,
        end_user=thread.owner.user,
        created_at=timestamp(db),
        input=given,
    )
    runs.add(db, run, preview_of(request.prompt))
    if failed:
        runs.inherit_calls(db, run.id, failed.id)
    return run


def _failed_run(db: Connection, thread: threads.ThreadRow) -> RunRow:
    run = runs.last_failed(db, thread.id)
    if run is None or run.error != thread.error or "first_run" not in (run.input or {}):
        raise conflict(
            f"The run on thread {thread.id} cannot be retried. It is from an older dago or a "
            "backup, so it is not known which calls it had sent.",
            "cannot_retry",
            f"See how far it came with `{suggest('threads show', thread.id)}`, and send a prompt.",
        )
    return run


def _content(request: RunRequest) -> str | list[Json]:
    """The prompt as the content of LangChain's message."""
    if not request.images:
        return request.prompt
    text = [{"type": "text", "text": request.prompt}] if request.prompt else []
    return [*text, *({"type": "image", **image._asdict()} for image in request.images)]


def _answer(thread: threads.ThreadRow, meant_for: str | None, given: Sequence[Decision]) -> Json:
    """The decisions for the harness and for the transcript, if they answer exactly what waits."""
    pauses = wire.read_interrupts(thread.interrupts)
    if not pauses:
        raise conflict(f"Nothing on thread {thread.id} is waiting for approval.", "not_paused")
    if meant_for != pause_id(pauses):
        raise conflict(
            f"The pause that this answers is over, and other calls wait on thread {thread.id} now. "
            "They were not answered.",
            "not_paused",
        )
    waiting = [(pause, call) for pause in pauses for call in pause.calls]
    if len(given) != len(waiting) or any(
        kind_of(decision) not in pause.allows(call)
        for (pause, call), decision in zip(waiting, given, strict=True)
    ):
        raise conflict(
            f"The decisions do not match the {len(waiting)} waiting on thread {thread.id}. "
            "It is still paused.",
            "wrong_decisions",
        )
    rest = iter(given)
    answers = {pause.id: list(islice(rest, len(pause.calls))) for pause in pauses}
    noted = [
        wire.write_decision(decision)
        | {"call": {"name": call.name, "args": call.args, "id": call.id}}
        for (_, call), decision in zip(waiting, given, strict=True)
    ]
    return {"resume": wire.write_answers(answers), "decisions": noted}
