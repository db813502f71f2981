"""The routes that make, read, change and delete threads."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from dago_cli.core.errors import DagoError
from dago_cli.service.store.threads import ThreadFilter, ThreadRow, needs_attention
from dago_cli.service.threads import cursor_after, read_cursor
from dago_cli.wire.messages import STATUSES
from tests.support.langsmith.bodies import Body, checked, invalid
from tests.support.langsmith.calls import Call, Endpoint, Reply

MAX_PAGE = 100
MAX_BULK = 50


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
    return call.threads.create(
        agent_id,
        thread_id,
        test=wishes.options.test_run,
        metadata=wishes.metadata,
        exist_ok=wishes.if_exists == "do_nothing",
    )


def _create(call: Call) -> object:
    body = call.body(NewThread)
    if not body.agent_id:
        raise invalid("agent_id is required.")
    return Reply(_document(make_thread(call, body.agent_id, body)), 201)


def _get(call: Call) -> object:
    thread, state = call.threads.read(call.params["thread_id"])
    return _detail(thread, state) if call.api == "fleet" else _document(thread)


def _list(call: Call) -> object:
    size = min(call.number("page_size", default=20, least=1), MAX_PAGE)
    flags = {"is_pinned": _is_pinned, "requires_attention": _needs_attention}
    flags = {name: has for name, has in flags.items() if name in call.query}
    wanted = ThreadFilter(
        agent_id=call.required("agent_id"),
        status=call.choice("status", ("", *STATUSES), default="") or None,
        test=call.flag("test_run"),
        after=read_cursor(call.query.get("cursor")),
    )
    rows = call.threads.select(wanted if flags else replace(wanted, limit=size + 1))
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
    found = call.threads.search([*map(str, body.ids)], body.status, body.metadata, page)
    return [_detail(thread, state) for thread, state in found]


def _count(call: Call) -> object:
    agent_id = call.query.get("agent_id") or None
    return {"attention_count": call.threads.count_needing_attention(agent_id)}


def _update(call: Call) -> object:
    return _document(call.threads.update(call.params["thread_id"], _changes(call.json)))


def _update_many(call: Call) -> object:
    body = call.body(_BulkEdit)
    changes = _changes(body.data)
    results = []
    for thread_id in body.thread_ids:
        try:
            call.threads.update(thread_id, changes)
            results.append({"id": thread_id, "status": "success"})
        except DagoError as error:
            failure = {"status": "failure", "error_code": error.code, "message": error.message}
            results.append({"id": thread_id, **failure})
    return {"results": results}


def _delete(call: Call) -> None:
    call.threads.delete(call.params["thread_id"])


def _abandon_pause(call: Call) -> None:
    call.threads.cancel_pause(call.params["thread_id"])


def _changes(body: Mapping[str, Any]) -> dict[str, Any]:
    edit = checked(_ThreadEdit, body)
    return edit.metadata | ({"title": edit.title or None} if "title" in body else {})


def _document(thread: ThreadRow) -> dict[str, Any]:
    keys = ("id", "agent_id", "status", "metadata", "created_at", "updated_at")
    title = thread.metadata.get("title")
    return {key: getattr(thread, key) for key in keys} | ({"title": title} if title else {})


def _detail(thread: ThreadRow, state: Mapping[str, Any]) -> dict[str, Any]:
    outcome = {"values": state, "interrupts": thread.interrupts, "error": thread.error}
    return _document(thread) | outcome | {"thread_id": thread.id}


def _is_pinned(thread: ThreadRow) -> bool:
    return thread.metadata.get("is_pinned") is True


def _needs_attention(thread: ThreadRow) -> bool:
    return needs_attention(thread.status, thread.metadata)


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
