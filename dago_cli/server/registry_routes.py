"""The MCP routes, as both APIs have them. Like theirs, reads return header values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from dago_cli.core.errors import DagoError, NotFoundError, WorkspaceError
from dago_cli.core.mcp import HEADERS, Headers, server_at
from dago_cli.providers.common import registry_wire as wire
from dago_cli.providers.local.registry import LocalRegistry, no_oauth
from dago_cli.server.routing import Handler, Request, Response, Route, invalid

_Action = Callable[[Request, LocalRegistry], Response]


def _list(request: Request, registry: LocalRegistry) -> Response:
    return Response([wire.write_server(server) for server in registry.list()])


def _create(request: Request, registry: LocalRegistry) -> Response:
    server = registry.create(
        name=_text(request.body, "name") or "",
        url=_text(request.body, "url") or "",
        headers=_headers(request.body),
        auth_type=_text(request.body, "auth_type") or HEADERS,
    )
    return Response(wire.write_server(server), 201)


def _get(request: Request, registry: LocalRegistry) -> Response:
    return Response(wire.write_server(registry.get(request.params["server_id"])))


def _update(request: Request, registry: LocalRegistry) -> Response:
    server = registry.update(
        registry.get(request.params["server_id"]),
        url=_text(request.body, "url"),
        headers=_headers(request.body),
        auth_type=_text(request.body, "auth_type"),
    )
    return Response(wire.write_server(server))


def _delete(request: Request, registry: LocalRegistry) -> Response:
    try:
        registry.delete(registry.get(request.params["server_id"]))
    except NotFoundError:
        if request.api == "fleet":  # only deepagents promises that a repeated delete succeeds
            raise
    return Response(status=204)


def _tools(request: Request, registry: LocalRegistry) -> Response:
    if not (url := request.query.get("url")):
        raise invalid("url is required.")
    if (server := server_at(registry.list(), url)) is None:
        raise NotFoundError("No MCP server is registered at this URL.", status=404)
    tools, fetched_at, cached = registry.cached_tools(server, refresh=request.flag("force_refresh"))
    listed = [wire.write_tool(tool) for tool in tools]
    return Response({"tools": listed, "cached": cached, "fetched_at": fetched_at.isoformat()})


def _oauth(request: Request, registry: LocalRegistry) -> NoReturn:
    raise no_oauth()


def _text(body: dict[str, Any], key: str) -> str | None:
    value = body.get(key)
    if not isinstance(value, str | None):
        raise invalid(f"{key} must be a string.")
    return value


def _headers(body: dict[str, Any]) -> Headers | None:
    items = body.get("headers")
    if items is None:
        return None
    if not isinstance(items, list) or not all(
        isinstance(item, dict) and all(isinstance(item.get(k), str) for k in ("key", "value"))
        for item in items
    ):
        raise invalid("headers must be a list of objects, each with a key and a value.")
    return wire.read_headers(items)


def _handler(action: _Action) -> Handler:
    """These routes spell their errors differently from the rest of the API."""

    def handle(request: Request) -> Response:
        try:
            return action(request, request.workspace.registry)
        except DagoError as error:
            status = error.status if isinstance(error, WorkspaceError) else None
            return Response({"error": error.code, "detail": error.message}, status or 503)

    return handle


ROUTES = (
    Route("GET", "/mcp-servers", _handler(_list)),
    Route("POST", "/mcp-servers", _handler(_create)),
    Route("GET", "/mcp-servers/{server_id}", _handler(_get)),
    Route("PATCH", "/mcp-servers/{server_id}", _handler(_update)),
    Route("DELETE", "/mcp-servers/{server_id}", _handler(_delete)),
    Route("POST", "/mcp-servers/{server_id}/oauth-provider", _handler(_oauth)),
    Route("GET", "/mcp/tools", _handler(_tools)),
    Route("POST", "/auth-sessions", _handler(_oauth)),
    Route("GET", "/auth-sessions/{session_id}", _handler(_oauth)),
)
