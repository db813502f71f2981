"""The agent routes of both APIs."""

from __future__ import annotations

import base64
import json
from dataclasses import replace
from typing import Any

from dago_cli.core.errors import MissingExtraError
from dago_cli.providers.local.agents import file_map
from dago_cli.server import agent_files, agent_settings
from dago_cli.server.messages import read_json
from dago_cli.server.routing import Request, Response, Route, invalid
from dago_cli.server.shapes import checked
from dago_cli.store.agents import LOCAL_USER, SORT_COLUMNS, Record, Selection
from dago_cli.store.history import Tree

MAX_PAGE = 100
MAX_FLEET_RESULTS = 500


def list_agents(request: Request) -> Response:
    size = min(request.number("page_size", default=20, least=1), MAX_PAGE)
    seen, after = _read_cursor(request.query.get("cursor"))
    # One more than the page is read, to tell whether another page follows.
    limit = size + 1
    if request.api == "fleet":
        limit = min(limit, max(MAX_FLEET_RESULTS - seen, 0))
    selection = replace(_selection(request), after=after, limit=limit)
    records = request.workspace.store.select(selection)
    page: dict[str, Any] = {
        "items": [agent_settings.summary(record, request.api) for record in records[:size]]
    }
    if len(records) > size:
        place = [seen + size, *records[size - 1].position(selection.sort_by)]
        page["next_cursor"] = base64.urlsafe_b64encode(json.dumps(place).encode()).decode()
    elif request.api == "deepagents":
        page["next_cursor"] = None
    return Response(page)


def create_agent(request: Request) -> Response:
    body = _checked_body(request)
    document = agent_settings.requested_document(body, request.api, None)
    files = agent_files.requested_changes(body, request.api, None)
    return Response(_view(request, *request.workspace.store.create(document, files)), 201)


def get_agent(request: Request) -> Response:
    return Response(_view(request, *request.workspace.store.read(request.params["agent_id"])))


def update_agent(request: Request) -> Response:
    body, store = _checked_body(request), request.workspace.store
    with store.database.write():
        record, tree = store.read(request.params["agent_id"])
        document = agent_settings.requested_document(body, request.api, record.document)
        files = agent_files.requested_changes(body, request.api, tree)
        record, tree = store.update(record.id, document, files)
    return Response(_view(request, record, tree))


def delete_agent(request: Request) -> Response:
    request.workspace.store.delete(request.params["agent_id"], threads=request.api == "fleet")
    return Response(status=204)


def get_health(request: Request) -> Response:
    agent_id = request.params["agent_id"]
    health = request.workspace.agents.health(agent_id)
    if health is None:
        raise MissingExtraError("Checking MCP servers", "local")
    servers = [
        {"url": server.url, "ok": server.ok} | ({"error": server.error} if server.error else {})
        for server in health.servers
    ]
    return Response({"agent_id": agent_id, "mcp_check": {"ok": health.ok, "servers": servers}})


def _checked_body(request: Request) -> dict[str, Any]:
    shape = {**agent_settings.SHAPES[request.api], **agent_files.SHAPES[request.api]}
    body: dict[str, Any] = checked(request.body, shape)
    return body


def _view(request: Request, record: Record, tree: Tree) -> dict[str, Any]:
    view = agent_settings.summary(record, request.api) | {"revision": record.revision}
    view |= agent_files.typed_fields(tree, request.api)
    included = request.query.get("include", "").split(",") if request.api == "fleet" else ()
    if request.flag("include_files") or "files" in included:
        view["files"] = file_map(tree)
    return view


def _selection(request: Request) -> Selection:
    selection = Selection(
        name=request.query.get("name"),
        owner=LOCAL_USER,
        sort_by=request.choice("sort_by", SORT_COLUMNS, default="updated_at"),
        descending=request.choice("sort_order", ("asc", "desc"), default="desc") == "desc",
    )
    if request.api == "deepagents":
        return selection
    if request.choice("audience", ("user", "tenant"), default="user") == "tenant":
        selection = replace(selection, owner=None, visibility="tenant")
    if ids := request.query.get("id"):
        selection = replace(selection, ids=tuple(ids.split(",")))
    if ids and "is_archived" not in request.query:
        return selection
    return replace(selection, archived=request.flag("is_archived"))


def _read_cursor(cursor: str | None) -> tuple[int, tuple[str, str] | None]:
    """How many agents the earlier pages held, and the position of the last."""
    if not cursor:
        return 0, None
    try:
        place = read_json(base64.urlsafe_b64decode(cursor))
    except ValueError:
        place = None
    match place:
        case [int(seen), str(value), str(agent_id)]:
            return seen, (value, agent_id)
    raise invalid("cursor is not one that this server gave out.")


ROUTES = (
    Route("GET", "/agents", list_agents),
    Route("POST", "/agents", create_agent),
    Route("GET", "/agents/{agent_id}", get_agent),
    Route("PATCH", "/agents/{agent_id}", update_agent),
    Route("DELETE", "/agents/{agent_id}", delete_agent),
    Route("GET", "/agents/{agent_id}/health", get_health),
)
