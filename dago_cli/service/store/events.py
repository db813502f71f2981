"""Events, queued for each webhook that wants them in the transaction of their cause."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from typing import Any, Literal, get_args

from dago_cli.service.store.database import Connection, as_text

EventType = Literal[
    "run.paused",
    "run.completed",
    "run.failed",
    "rollout.promoted",
    "rollout.aborted",
    "agent.limit_reached",
]
EVENT_TYPES: tuple[EventType, ...] = get_args(EventType)


def emit(db: Connection, kind: EventType, data: Mapping[str, Any]) -> None:
    """Queue an event, which gains the name of the agent that `data["agent_id"]` is.

    `data` holds ids, names and numbers, and nothing that a user, a model or a tool said.
    """
    if not (webhook_ids := subscribers(db, kind)):
        return
    agent = db.execute("SELECT document FROM agents WHERE id = ?", (data["agent_id"],)).fetchone()
    name = json.loads(agent["document"]).get("name") if agent else None
    event_id, now = new_event_id(), as_text()
    event = json.dumps({"type": kind, "timestamp": now, "data": {"agent": name, **data}})
    db.executemany(
        "INSERT INTO deliveries (webhook_id, event_id, event, due_at) VALUES (?, ?, ?, ?)",
        [(webhook_id, event_id, event, now) for webhook_id in webhook_ids],
    )


def subscribers(db: Connection, kind: EventType) -> list[str]:
    """The ids of the webhooks that are on and want this kind of event."""
    rows = db.execute("SELECT id, events FROM webhooks WHERE enabled = 1")
    return [webhook_id for webhook_id, wanted in rows if kind in (wanted.split() or EVENT_TYPES)]


def new_event_id() -> str:
    return f"msg_{uuid.uuid4().hex}"
