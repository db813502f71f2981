"""The routes that make, read, change and delete threads."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from dago_cli.core.errors import DagoError
from dago_cli.service.store import threads, transcripts
from dago_cli.service.store.database import Connection, timestamp
from dago_cli.service.store.run_locks import read_settled
from dago_cli.service.store.threads import ThreadFilter, ThreadRow
from dago_cli.service.threads import cursor_after, read_cursor
from tests.support.langsmith.bodies import Body, checked, invalid
from tests.support.langsmith.calls import Call, Endpoint, Reply

MAX_PAGE = 100
MAX_BULK = 50

_STATUSES = {"running": "busy", "paused": "interrupted", "failed": "error", "idle": "idle"}


class _ThreadOptions(Body):
    test_run: bool = False


class NewThread(Body):
    agent_id: str = ""
    thread_id: str = ""
    if_exists: Literal["", "raise", "do_nothing"] = "raise"
    options: _ThreadOptions = Field(default_factory=_ThreadOptions)
    metadata: dict[str, Any] = Field(default={})


class _Search(Body):
    ids: list[Any] = Field(default=[])
    status: str = ""
    metadata: dict[str, Any] = Field(default={})
    offset: int = Field(default=0, ge=0)
    limit: int = Field(default=0, ge=0)


class _ThreadEdit(Body):
    title: str = ""
    metadata: dict[str, Any] = Field(default={})


class _BulkEdit(Body):
    thread_ids: list[str] = Field(min_length=1, max_length=MAX_BULK)
    data: dict[str, Any] = Field(min_length=1)


def make_thread(call: Call, agent_id: str, wishes: NewThread) -> ThreadRow:
    try:
        thread_id = str(uuid.UUID(wishes.thread_id) if wishes.thread_id else uuid.uuid4())
    except ValueError:
        raise invalid("thread_id must be a UUID.") from None
    test = wishes.options.test_run or wishes.metadata.get("is_test_run") is True
    with call.workspace.database.write() as db:
        if wishes.if_exists == "do_nothing" and (thread := threads.find(db, thread_id)):
            return thread
        return threads.create(
            db, agent_id, thread_id=thread_id, test=test, metadata=wishes.metadata
        )


def _create(call: Call) -> object:
    body = call.body(NewThread)
    if not body.agent_id:
        raise invalid("agent_id is required.")
    return Reply(_document(make_thread(call, body.agent_id, body)), 201)


def _get(call: Call) -> object:
    with read_settled(call.workspace.database) as db:
        thread = threads.get(db, call.params["thread_id"])
        return _detail(db, thread) if call.api == "fleet" else _document(thread)


def _list(call: Call) -> object:
    size = min(call.number("page_size", default=20, least=1), MAX_PAGE)
    flags = {"is_pinned": _is_pinned, "requires_attention": _needs_attention}
    flags = {name: has for name, has in flags.items() if name in call.query}
    status = call.choice("status", ("", *_STATUSES.values()), default="")
    wanted = ThreadFilter(
        agent_id=call.required("agent_id"),
        status=next((ours for ours, theirs in _STATUSES.items() if theirs == status), None),
        test=call.flag("test_run"),
        after=read_cursor(call.query.get("cursor")),
    )
    with read_settled(call.workspace.database) as db:
        rows = threads.select(db, wanted if flags else replace(wanted, limit=size + 1))
    rows = [row for row in rows if all(has(row) == call.flag(n) for n, has in flags.items())]
    items = [
        {"title": row.prompt} | _document(row) | {"has_interrupts": bool(row.interrupts)}
        for row in rows[:size]
    ]
    cursor = cursor_after(rows[size - 1]) if len(rows) > size else None
    return {"items" if call.api == "fleet" else "threads": items, "next_cursor": cursor}


def _search(call: Call) -> object:
    body = call.body(_Search)
    page = slice(body.offset, body.offset + min(body.limit or 10, MAX_PAGE))
    with read_settled(call.workspace.database) as db:
        named = filter(None, (threads.find(db, str(thread_id)) for thread_id in body.ids))
        found = [
            thread
            for thread in (named if body.ids else threads.select(db, ThreadFilter()))
            if body.status in ("", _STATUSES[thread.status])
            and body.metadata.items() <= _metadata(thread).items()
        ]
        found.sort(key=lambda thread: thread.updated_at, reverse=True)
        return [_detail(db, thread) for thread in found[page]]


def _count(call: Call) -> object:
    wanted = ThreadFilter(agent_id=call.query.get("agent_id") or None, test=False)
    with read_settled(call.workspace.database) as db:
        return {"attention_count": sum(map(_needs_attention, threads.select(db, wanted)))}


def _edit(call: Call, thread_id: str, changes: Mapping[str, Any]) -> ThreadRow:
    """Add to the metadata. None removes a key."""
    with call.workspace.database.write() as db:
        merged = {**threads.get(db, thread_id).metadata, **changes}
        kept = {key: value for key, value in merged.items() if value is not None}
        db.execute(
            "UPDATE threads SET metadata = ?, updated_at = ? WHERE id = ?",
            (json.dumps(kept), timestamp(db), thread_id),
        )
        return threads.get(db, thread_id)


def _update(call: Call) -> object:
    return _document(_edit(call, call.params["thread_id"], _changes(call.json)))


def _update_many(call: Call) -> object:
    body = call.body(_BulkEdit)
    changes = _changes(body.data)
    results = []
    for thread_id in body.thread_ids:
        try:
            _edit(call, thread_id, changes)
            results.append({"id": thread_id, "status": "success"})
        except DagoError as error:
            failure = {"status": "failure", "error_code": error.code, "message": error.message}
            results.append({"id": thread_id, **failure})
    return {"results": results}


def _delete(call: Call) -> None:
    call.threads.delete(call.params["thread_id"])


def _abandon_pause(call: Call) -> None:
    thread_id = call.params["thread_id"]
    with call.workspace.database.write() as db:
        if threads.get(db, thread_id).status != "paused":
            raise threads.conflict(f"Thread {thread_id} is not paused.", "not_paused")
        call.threads.cancel(thread_id)


def _changes(body: Mapping[str, Any]) -> dict[str, Any]:
    edit = checked(_ThreadEdit, body)
    return edit.metadata | ({"title": edit.title or None} if "title" in body else {})


def _document(thread: ThreadRow) -> dict[str, Any]:
    document = {key: getattr(thread, key) for key in ("id", "agent_id", "created_at", "updated_at")}
    document |= {"status": _STATUSES[thread.status], "metadata": _metadata(thread)}
    return document | ({"title": title} if (title := thread.metadata.get("title")) else {})


def _metadata(thread: ThreadRow) -> dict[str, Any]:
    return {**thread.metadata, **({"is_test_run": True} if thread.test else {})}


def _detail(db: Connection, thread: ThreadRow) -> dict[str, Any]:
    messages = [item.content for item in transcripts.read(db, thread.id) if item.kind == "message"]
    for (pause,) in thread.interrupts.values():
        for request in pause["value"].get("action_requests", ()):
            request.pop("id", None)  # which dago adds
    values = {"messages": messages} if messages else {}
    outcome = {"values": values, "interrupts": thread.interrupts, "error": thread.error}
    return _document(thread) | outcome | {"thread_id": thread.id}


def _is_pinned(thread: ThreadRow) -> bool:
    return thread.metadata.get("is_pinned") is True


def _needs_attention(thread: ThreadRow) -> bool:
    unread = thread.status == "idle" and thread.metadata.get("read_status") is False
    return unread or thread.status in ("paused", "failed")


ROUTES = (
    Endpoint("GET", "/threads", _list, "read"),
    Endpoint("POST", "/threads", _create, "run"),
    Endpoint("POST", "/threads/search", _search, "read"),
    Endpoint("GET", "/threads/count", _count, "read"),
    Endpoint("POST", "/threads/bulk-modify", _update_many, "run"),
    Endpoint("GET", "/threads/{thread_id}", _get, "read"),
    Endpoint("PATCH", "/threads/{thread_id}", _update, "run"),
    Endpoint("DELETE", "/threads/{thread_id}", _delete, "deploy"),
    Endpoint("POST", "/threads/{thread_id}/resolve-interrupt", _abandon_pause, "run"),
)
