"""The routes that make, read, change and delete threads."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dago_cli.core.errors import DagoError, WorkspaceError
from dago_cli.server.routing import Request, Response, Route, invalid

if TYPE_CHECKING:
    from dago_cli.store.threads import Threads

MAX_PAGE = 100
MAX_BULK = 50

_STATUSES = ("idle", "busy", "interrupted", "error")
_KINDS = {
    str: "a string",
    dict: "an object",
    list: "a list",
    bool: "true or false",
    int: "a number",
}


def field(body: Mapping[str, Any], name: str, kind: type, *, required: bool = False) -> Any:
    """A field of the right kind, or that kind's empty value."""
    value = body.get(name)
    if required and not value:
        raise invalid(f"{name} is required.")
    if value is not None and not isinstance(value, kind):
        raise invalid(f"{name} must be {_KINDS[kind]}.")
    return kind() if value is None else value


def make_thread(request: Request, agent_id: str, wishes: Mapping[str, Any]) -> dict[str, Any]:
    if_exists = field(wishes, "if_exists", str) or "raise"
    if if_exists not in ("raise", "do_nothing"):
        raise invalid("if_exists must be raise or do_nothing.")
    try:
        wanted = field(wishes, "thread_id", str)
        thread_id = str(uuid.UUID(wanted) if wanted else uuid.uuid4())
    except ValueError:
        raise invalid("thread_id must be a UUID.") from None
    test = field(field(wishes, "options", dict), "test_run", bool)
    metadata = field(wishes, "metadata", dict)
    try:
        return _threads(request).create(agent_id, thread_id=thread_id, test=test, metadata=metadata)
    except WorkspaceError as error:
        if error.code == "thread_exists" and if_exists == "do_nothing":
            return _threads(request).get(thread_id)
        raise


def _create(request: Request) -> Response:
    agent_id = field(request.body, "agent_id", str, required=True)
    return Response(make_thread(request, agent_id, request.body), 201)


def _get(request: Request) -> Response:
    thread_id = request.params["thread_id"]
    if request.api == "fleet":
        return Response(_detail(request, thread_id))
    return Response(_titled(_threads(request).get(thread_id)))


def _list(request: Request) -> Response:
    agent_id = field(request.query, "agent_id", str, required=True)
    status = request.choice("status", ("", *_STATUSES), default="")
    size = min(request.number("page_size", default=20, least=1), MAX_PAGE)
    start = request.number("cursor", default=0)
    flags = {"is_pinned": _is_pinned, "requires_attention": _needs_attention}
    found = [
        _titled(thread) | {"has_interrupts": thread["status"] == "interrupted"}
        for thread in _threads(request).list(agent_id)
        if status in ("", thread["status"])
        and _is_test(thread) == request.flag("test_run")
        and all(has(thread) == request.flag(n) for n, has in flags.items() if n in request.query)
    ]
    cursor = str(start + size) if start + size < len(found) else None
    key = "items" if request.api == "fleet" else "threads"
    return Response({key: found[start : start + size], "next_cursor": cursor})


def _search(request: Request) -> Response:
    body = request.body
    ids, status = field(body, "ids", list), field(body, "status", str)
    metadata = field(body, "metadata", dict)
    offset, limit = field(body, "offset", int), field(body, "limit", int) or 10
    if min(offset, limit) < 0:
        raise invalid("offset and limit cannot be negative.")
    found = [
        thread["id"]
        for thread in _threads(request).list()
        if (not ids or thread["id"] in ids)
        and status in ("", thread["status"])
        and metadata.items() <= thread["metadata"].items()
    ]
    return Response([_detail(request, id_) for id_ in found[offset:][: min(limit, MAX_PAGE)]])


def _count(request: Request) -> Response:
    threads = _threads(request).list(request.query.get("agent_id") or None)
    number = sum(_needs_attention(thread) and not _is_test(thread) for thread in threads)
    return Response({"attention_count": number})


def _update(request: Request) -> Response:
    changes = _changes(request.body)
    return Response(_titled(_threads(request).update(request.params["thread_id"], changes)))


def _update_many(request: Request) -> Response:
    ids = field(request.body, "thread_ids", list, required=True)
    if len(ids) > MAX_BULK or not all(isinstance(thread_id, str) for thread_id in ids):
        raise invalid(f"thread_ids must be at most {MAX_BULK} strings.")
    changes = _changes(field(request.body, "data", dict, required=True))
    results = []
    for thread_id in ids:
        try:
            _threads(request).update(thread_id, changes)
            results.append({"id": thread_id, "status": "success"})
        except DagoError as error:
            failure = {"status": "failure", "error_code": error.code, "message": error.message}
            results.append({"id": thread_id, **failure})
    return Response({"results": results})


def _delete(request: Request) -> Response:
    _threads(request).delete(request.params["thread_id"])
    return Response(status=204)


def _abandon_pause(request: Request) -> Response:
    _threads(request).abandon_pause(request.params["thread_id"])
    return Response(status=204)


def _changes(body: Mapping[str, Any]) -> dict[str, Any]:
    title = {"title": field(body, "title", str) or None} if "title" in body else {}
    return {**field(body, "metadata", dict), **title}


def _detail(request: Request, thread_id: str) -> dict[str, Any]:
    return _titled(_threads(request).detail(thread_id)) | {"thread_id": thread_id}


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


def _threads(request: Request) -> Threads:
    return request.workspace.runs.threads


ROUTES = (
    Route("GET", "/threads", _list),
    Route("POST", "/threads", _create),
    Route("POST", "/threads/search", _search),
    Route("GET", "/threads/count", _count),
    Route("POST", "/threads/bulk-modify", _update_many),
    Route("GET", "/threads/{thread_id}", _get),
    Route("PATCH", "/threads/{thread_id}", _update),
    Route("DELETE", "/threads/{thread_id}", _delete),
    Route("POST", "/threads/{thread_id}/resolve-interrupt", _abandon_pause),
)
