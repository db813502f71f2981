"""The agent routes of both APIs."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dago_cli.core.errors import MissingExtraError
from dago_cli.providers.langsmith.fleet import is_provided
from dago_cli.service.store.agent_rows import Record
from dago_cli.service.store.agents import LOCAL_USER
from dago_cli.service.store.history import Changes, Tree
from tests.support.agent_lists import SORT_COLUMNS, Selection, position, select
from tests.support.langsmith import files, settings
from tests.support.langsmith.bodies import invalid, read_json
from tests.support.langsmith.calls import Call, Endpoint, Reply
from tests.support.langsmith.models import AGENT_BODIES
from tests.support.local_trees import file_map, replace_agent

MAX_PAGE = 100
MAX_FLEET_RESULTS = 500
MAX_IDS = 10_000  # each is a value in one statement, and the databases limit those


def list_agents(call: Call) -> object:
    size = min(call.number("page_size", default=20, least=1), MAX_PAGE)
    seen, after = _read_cursor(call.query.get("cursor"))
    # One more than the page is read, to tell whether another page follows.
    limit = size + 1
    if call.api == "fleet":
        limit = min(limit, max(MAX_FLEET_RESULTS - seen, 0))
    selection = replace(_selection(call), after=after, limit=limit)
    records = select(call.workspace.store, selection)
    page: dict[str, Any] = {
        "items": [settings.summary(record, call.api) for record in records[:size]]
    }
    if len(records) > size:
        place = [seen + size, *position(records[size - 1], selection.sort_by)]
        page["next_cursor"] = base64.urlsafe_b64encode(json.dumps(place).encode()).decode()
    elif call.api == "deepagents":
        page["next_cursor"] = None
    return page


def create_agent(call: Call) -> object:
    body = _sent(call)
    document = settings.requested_document(body, call.api, None)
    changes = files.requested_changes(body, call.api, None)
    return Reply(_view(call, *call.agents.create(document, changes)), 201)


def get_agent(call: Call) -> object:
    return _view(call, *call.workspace.store.read(call.params["agent_id"]))


def update_agent(call: Call) -> object:
    body = _sent(call)

    def change(record: Record, tree: Tree) -> tuple[Mapping[str, Any], Changes]:
        document = settings.requested_document(body, call.api, record.document)
        return document, files.requested_changes(body, call.api, tree)

    agent_id, store = call.params["agent_id"], call.agents
    with store.database.write():
        return _view(call, *replace_agent(store, agent_id, *change(*store.read(agent_id))))


def delete_agent(call: Call) -> None:
    call.agents.delete(call.params["agent_id"], threads=call.api == "fleet")


def get_health(call: Call) -> object:
    agent_id = call.params["agent_id"]
    health = call.workspace.agents.health(agent_id)
    if health is None:
        raise MissingExtraError("Checking MCP servers", "local")
    # Fleet needs no registration for its own tools, so its stand-in finds no fault in them.
    is_fleet, endpoint = call.api == "fleet", f"https://{call.request.url.netloc}"
    judged = [s for s in health.servers if not (is_fleet and is_provided(s.url, endpoint))]
    servers = [{"url": s.url, "ok": s.ok} | ({"error": s.error} if s.error else {}) for s in judged]
    ok = health.ok or all(server.ok for server in judged)
    return {"agent_id": agent_id, "mcp_check": {"ok": ok, "servers": servers}}


def _sent(call: Call) -> dict[str, Any]:
    return call.body(AGENT_BODIES[call.api]).sent()


def _view(call: Call, record: Record, tree: Tree) -> dict[str, Any]:
    view = settings.summary(record, call.api) | {"revision": record.revision}
    view |= files.typed_fields(tree, call.api)
    included = call.query.get("include", "").split(",") if call.api == "fleet" else ()
    if call.flag("include_files") or "files" in included:
        view["files"] = file_map(tree)
    return view


def _selection(call: Call) -> Selection:
    selection = Selection(
        name=call.query.get("name"),
        owner=LOCAL_USER,
        sort_by=call.choice("sort_by", SORT_COLUMNS, default="updated_at"),
        descending=call.choice("sort_order", ("asc", "desc"), default="desc") == "desc",
    )
    if call.api == "deepagents":
        return selection
    audience = call.choice("audience", ("user", "tenant", "workspace_admin"), default="user")
    if audience == "workspace_admin" and not call.may("admin"):
        raise invalid("This audience needs the role admin.", status=403, code="forbidden")
    if audience != "user":
        visibility = "tenant" if audience == "tenant" else None
        selection = replace(selection, owner=None, visibility=visibility)
    if ids := call.query.get("id"):
        if ids.count(",") >= MAX_IDS:
            raise invalid(f"id may name at most {MAX_IDS:,} agents.")
        selection = replace(selection, ids=tuple(ids.split(",")))
    if ids and "is_archived" not in call.query:
        return selection
    return replace(selection, archived=call.flag("is_archived"))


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
    Endpoint("GET", "/agents", list_agents, "read"),
    Endpoint("POST", "/agents", create_agent, "deploy"),
    Endpoint("GET", "/agents/{agent_id}", get_agent, "read"),
    Endpoint("PATCH", "/agents/{agent_id}", update_agent, "deploy"),
    Endpoint("DELETE", "/agents/{agent_id}", delete_agent, "deploy"),
    Endpoint("GET", "/agents/{agent_id}/health", get_health, "read"),
)
