"""The routes that make, read, change and delete threads."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from dago_cli.core.errors import DagoError, WorkspaceError
from dago_cli.server.bodies import Body, checked, invalid
from dago_cli.server.calls import Call, Endpoint, Reply

if TYPE_CHECKING:
    from dago_cli.store.threads import Threads

MAX_PAGE = 100
MAX_BULK = 50

_STATUSES = ("idle", "busy", "interrupted", "error")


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


def make_thread(call: Call, agent_id: str, wishes: NewThread) -> dict[str, Any]:
    try:
        thread_id = str(uuid.UUID(wishes.thread_id) if wishes.thread_id else uuid.uuid4())
    except ValueError:
        raise invalid("thread_id must be a UUID.") from None
    test, metadata = wishes.options.test_run, wishes.metadata
    try:
        return _threads(call).create(agent_id, thread_id=thread_id, test=test, metadata=metadata)
    except WorkspaceError as error:
        if error.code == "thread_exists" and wishes.if_exists == "do_nothing":
            return _threads(call).get(thread_id)
        raise


def _create(call: Call) -> object:
    body = call.body(NewThread)
    if not body.agent_id:
        raise invalid("agent_id is required.")
    return Reply(make_thread(call, body.agent_id, body), 201)


def _get(call: Call) -> object:
    thread_id = call.params["thread_id"]
    if call.api == "fleet":
        return _detail(call, thread_id)
    return _titled(_threads(call).get(thread_id))


def _list(call: Call) -> object:
    agent_id = call.required("agent_id")
    status = call.choice("status", ("", *_STATUSES), default="")
    size = min(call.number("page_size", default=20, least=1), MAX_PAGE)
    start = call.number("cursor", default=0)
    flags = {"is_pinned": _is_pinned, "requires_attention": _needs_attention}
    found = [
        _titled(thread) | {"has_interrupts": thread["status"] == "interrupted"}
        for thread in _threads(call).list(agent_id)
        if status in ("", thread["status"])
        and _is_test(thread) == call.flag("test_run")
        and all(has(thread) == call.flag(n) for n, has in flags.items() if n in call.query)
    ]
    cursor = str(start + size) if start + size < len(found) else None
    key = "items" if call.api == "fleet" else "threads"
    return {key: found[start : start + size], "next_cursor": cursor}


def _search(call: Call) -> object:
    body = call.body(_Search)
    found = [
        thread["id"]
        for thread in _threads(call).list()
        if (not body.ids or thread["id"] in body.ids)
        and body.status in ("", thread["status"])
        and body.metadata.items() <= thread["metadata"].items()
    ]
    return [_detail(call, id_) for id_ in found[body.offset :][: min(body.limit or 10, MAX_PAGE)]]


def _count(call: Call) -> object:
    threads = _threads(call).list(call.query.get("agent_id") or None)
    number = sum(_needs_attention(thread) and not _is_test(thread) for thread in threads)
    return {"attention_count": number}


def _update(call: Call) -> object:
    changes = _changes(call.json)
    return _titled(_threads(call).update(call.params["thread_id"], changes))


def _update_many(call: Call) -> object:
    body = call.body(_BulkEdit)
    changes = _changes(body.data)
    results = []
    for thread_id in body.thread_ids:
        try:
            _threads(call).update(thread_id, changes)
            results.append({"id": thread_id, "status": "success"})
        except DagoError as error:
            failure = {"status": "failure", "error_code": error.code, "message": error.message}
            results.append({"id": thread_id, **failure})
    return {"results": results}


def _delete(call: Call) -> None:
    _threads(call).delete(call.params["thread_id"])


def _abandon_pause(call: Call) -> None:
    _threads(call).abandon_pause(call.params["thread_id"])


def _changes(body: Mapping[str, Any]) -> dict[str, Any]:
    edit = checked(_ThreadEdit, body)
    return edit.metadata | ({"title": edit.title or None} if "title" in body else {})


def _detail(call: Call, thread_id: str) -> dict[str, Any]:
    return _titled(_threads(call).detail(thread_id)) | {"thread_id": thread_id}


def _titled(thread: dict[str, Any]) -> dict[str, Any]:
    title = thread["metadata"].get("title")
    return thread | {"title": title} if title else thread


def _is_test(thread: Mapping[str, Any]) -> bool:
    return thread["metadata"].get("is_test_run") is True


def _is_pinned(thread: Mapping[str, Any]) -> bool:
    return thread["metadata"].get("is_pinned") is True


def _needs_attention(thread: Mapping[str, Any]) -> bool:
    unread = thread["status"] == "idle" and thread["metadata"].get("read_status") is False
    return unread or thread["status"] in ("interrupted", "error")


def _threads(call: Call) -> Threads:
    return call.workspace.runs.threads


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
