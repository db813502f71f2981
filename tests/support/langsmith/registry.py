"""The MCP routes, as both APIs have them.

Only a key that may change a server gets its whole URL, and only an admin key its header values.
"""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NoReturn

from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.core.mcp import HEADERS, Headers, McpServer, header_value, server_at
from dago_cli.service.registry import RegistryService
from dago_cli.wire import registry as wire
from tests.support.langsmith.bodies import Body
from tests.support.langsmith.calls import Call, Endpoint, Reply

# The tools of each version of a server, and when they were fetched.
_TOOLS: dict[Any, Any] = {}


class _Header(Body):
    key: str
    value: str


class _ServerBody(Body):
    name: str = ""
    url: str | None = None
    headers: list[_Header] | None = None
    auth_type: str | None = None

    def secrets(self) -> Headers | None:
        if self.headers is None:
            return None
        return {header.key: header_value(header.key, header.value) for header in self.headers}


def list_servers(call: Call) -> object:
    return [_view(call, server) for server in call.workspace.registry.list()]


def create_server(call: Call) -> object:
    body = call.body(_ServerBody)
    server = _registry(call).create(
        name=body.name,
        url=body.url or "",
        headers=body.secrets(),
        auth_type=body.auth_type or HEADERS,
    )
    return Reply(_view(call, server), 201)


def get_server(call: Call) -> object:
    return _view(call, call.workspace.registry.get(call.params["server_id"]))


def update_server(call: Call) -> object:
    registry = _registry(call)
    server, body = registry.get(call.params["server_id"]), call.body(_ServerBody)
    server = registry.update(server, url=body.url, headers=body.secrets(), auth_type=body.auth_type)
    return _view(call, server)


def delete_server(call: Call) -> None:
    registry = _registry(call)
    try:
        registry.delete(registry.get(call.params["server_id"]))
    except NotFoundError:
        if call.api == "fleet":  # only deepagents promises that a repeated delete succeeds
            raise


def list_tools(call: Call) -> object:
    registry = call.workspace.registry
    if (server := server_at(registry.list(), call.required("url"))) is None:
        raise NotFoundError("No MCP server is registered at this URL.", status=404)
    version = server.id, server.updated_at
    cached = version in _TOOLS and not call.flag("force_refresh")
    if not cached:
        _TOOLS[version] = registry.tools(server), datetime.now(UTC)
    tools, fetched_at = _TOOLS[version]
    listed = [wire.write_tool(tool) for tool in tools]
    return {"tools": listed, "cached": cached, "fetched_at": fetched_at.isoformat()}


def refuse_oauth(call: Call) -> NoReturn:
    raise WorkspaceError("The stand-in does not support OAuth sign-ins.", status=400)


def _view(call: Call, server: McpServer) -> dict[str, Any]:
    view = wire.write_server(server)
    if server.headers and not call.may("admin"):
        del view["headers"]  # which clients take for unknown
    if not call.may("deploy"):
        view["url"] = server.public_url
    return view


def _registry(call: Call) -> RegistryService:
    """The registry as this caller may change it."""
    registry = call.workspace.registry
    store = replace(registry.store, actor=call.actor, unique=False, may_redirect=call.may("admin"))
    return replace(registry, store=store)


ROUTES = (
    Endpoint("GET", "/mcp-servers", list_servers, "read"),
    Endpoint("POST", "/mcp-servers", create_server, "deploy"),
    Endpoint("GET", "/mcp-servers/{server_id}", get_server, "read"),
    Endpoint("PATCH", "/mcp-servers/{server_id}", update_server, "deploy"),
    Endpoint("DELETE", "/mcp-servers/{server_id}", delete_server, "deploy"),
    Endpoint("POST", "/mcp-servers/{server_id}/oauth-provider", refuse_oauth, "deploy"),
    Endpoint("GET", "/mcp/tools", list_tools, "read"),
    Endpoint("POST", "/auth-sessions", refuse_oauth, "deploy"),
    Endpoint("GET", "/auth-sessions/{session_id}", refuse_oauth, "deploy"),
)
