"""Deciding whether a run may begin, and adding its row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.documents import Json
from dago_cli.core.hints import suggest
from dago_cli.core.runs import NOT_SENT_TO_A_PAUSE, Interrupt
from dago_cli.core.threads import PROMPT_LENGTH
from dago_cli.service import access
from dago_cli.service.caller import IN_PROCESS, Caller
from dago_cli.service.store import audit, runs, threads
from dago_cli.service.store.database import Connection, timestamp
from dago_cli.service.store.runs import RunRow
from dago_cli.service.store.threads import conflict
from dago_cli.service.threads import person
from dago_cli.wire import messages as wire


@dataclass(frozen=True, kw_only=True)
class Order:
    """A run that someone asks for: on `messages`, on the decisions in `resume`, or as a `retry`."""

    thread_id: str
    agent_id: str
    messages: Sequence[Json] = ()
    resume: Json | None = None
    retry: bool = False
    max_steps: int | None = None
    never_calls: Sequence[CallPattern] = ()
    caller: Caller = IN_PROCESS


def check(db: Connection, order: Order) -> threads.ThreadRow:
    thread = access.thread_for(db, order.caller, order.thread_id)
    if order.resume is not None:
        access.require_approver(order.caller)
    if thread.agent_id != order.agent_id:
        raise conflict(f"Thread {thread.id} belongs to agent {thread.agent_id}.", "wrong_agent")
    threads.require_runnable(db, order.agent_id)
    if thread.status == "busy":
        hint = f"Wait for it, or stop it with `{suggest('threads cancel', thread.id)}`."
        raise conflict(f"Thread {thread.id} is busy with another run.", "thread_busy", hint)
    if order.retry and thread.status != "error":
        raise conflict(f"Thread {thread.id} has no failed run to retry.", "not_failed")
    if thread.status == "interrupted" and order.resume is None:
        hint = f"Answer it first, or end the pause with `{suggest('threads cancel', thread.id)}`."
        raise conflict(NOT_SENT_TO_A_PAUSE, "thread_paused", hint)
    access.require_room(db, order.caller)
    return thread


def admit(db: Connection, order: Order, run_id: str, revision: Json, *, durable: bool) -> RunRow:
    """In an exclusive transaction, so that of two approvals only one finds the pause."""
    thread, actor = check(db, order), order.caller.name
    given: dict[str, Any] = {"revision": revision, "first_run": run_id}
    failed = _failed_run(db, thread) if order.retry else None
    if order.never_calls:
        given["never_calls"] = [pattern.as_json() for pattern in order.never_calls]
    if failed:
        # To the harness it is the same run, which goes on as it does after a lost replica.
        given = {**(failed.input or {}), "revision": revision, "decisions": []}
        audit.record(db, actor, "retry", thread.id, f"agent {order.agent_id}")
    elif order.resume is None:
        given["messages"] = order.messages
        audit.record(db, actor, "run", thread.id, f"agent {order.agent_id}")
    else:
        pauses = wire.read_interrupts(thread.interrupts)
        given["resume"] = resume = _matched(order.resume, thread.id, pauses)
        given["decisions"] = [
            {**decision, "call": {"name": call.name, "args": call.args}}
            for pause in pauses
            for call, decision in zip(pause.calls, resume[pause.id]["decisions"], strict=True)
        ]
        for decision in given["decisions"]:
            audit.record(db, actor, decision["type"], thread.id, decision["call"]["name"])
    run = RunRow(
        id=run_id,
        thread_id=thread.id,
        agent_id=order.agent_id,
        revision=revision["id"],
        model=str(revision["document"].get("model") or ""),
        durable=durable,
        max_steps=order.max_steps,
        started_by=person(actor),
        app=thread.owner.app,
        end_user=thread.owner.user,
        created_at=timestamp(db),
        input=given,
    )
    prompts = (wire.text_of(m) for m in order.messages if wire.role_of(m) == "human")
    runs.add(db, run, next(prompts, "")[:PROMPT_LENGTH])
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


def _matched(resume: Json, thread_id: str, pauses: Sequence[Interrupt]) -> dict[str, Any]:
    """The decisions by interrupt id, if they answer exactly what is waiting."""
    waiting = {pause.id: len(pause.calls) for pause in pauses}
    if not waiting:
        raise conflict(f"Nothing on thread {thread_id} is waiting for approval.", "not_paused")
    if isinstance(flat := resume.get("decisions"), list):
        rest, resume = list(flat), {}
        for key, number in waiting.items():
            resume[key], rest = {"decisions": rest[:number]}, rest[number:]
        if rest:
            resume = {}
    if not resume.keys() <= waiting.keys():
        raise conflict(
            f"The pause that this answers is over, and other calls wait on thread {thread_id} now. "
            "They were not answered.",
            "not_paused",
        )
    if {key: len(answer["decisions"]) for key, answer in resume.items()} != waiting:
        raise conflict(
            f"The decisions do not match the {sum(waiting.values())} waiting on thread "
            f"{thread_id}. It is still paused.",
            "wrong_decisions",
        )
    return dict(resume)
