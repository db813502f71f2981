"""The routes of the registry of MCP servers."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from dago_cli.core.mcp import HEADERS, Headers, McpServer, header_value
from dago_cli.core.oauth import Login, SignInRequest
from dago_cli.core.secret import Secret
from dago_cli.server.bodies import Body, Name
from dago_cli.server.routing import Router, TheCaller, TheWorkspace
from dago_cli.service.caller import Caller
from dago_cli.service.registry import shown_server
from dago_cli.wire import registry as wire

router = Router("mcp-servers")


class Header(Body):
    key: str
    value: str


class NewServer(Body):
    name: Name
    url: Name
    headers: list[Header] | None = None
    auth_type: str = HEADERS
    forward_user: bool = False


class ServerChange(Body):
    """What is null stays as it is. `headers` replaces all the stored ones."""

    name: Name | None = None
    url: Name | None = None
    headers: list[Header] | None = None
    auth_type: str | None = None
    forward_user: bool | None = None


class NewSignIn(Body):
    """The browser will come back to `port` on the caller's own loopback address."""

    port: int = Field(ge=1, le=65535)
    scopes: list[str] = Field(default=[], max_length=100)
    force_new: bool = False
    client_id: str | None = Field(default=None, max_length=2048)
    client_secret: str | None = Field(default=None, max_length=16384)
    client_credentials: bool = False


class Callback(Body):
    url: str = Field(max_length=16384)


class Server(BaseModel):
    """A registered server. `headers` is left out if the key may not read their values."""

    id: str
    name: str
    url: str
    public_url: str = Field(description="The URL as a project names it, without secrets.")
    auth_type: str
    headers: list[Header] = []
    login: Login | None
    created_at: datetime
    updated_at: datetime


class Tool(BaseModel):
    """A tool, as MCP spells it."""

    name: str
    description: str
    input_schema: dict[str, Any] = Field(alias="inputSchema")
    annotations: dict[str, Any]


@router.add("GET", "/mcp-servers", "read", response_model=list[Server])
def list_servers(workspace: TheWorkspace, caller: TheCaller) -> list[dict[str, Any]]:
    """Only a deploy key gets a URL's secrets, and only an admin key the values of headers."""
    return [_shown(server, caller) for server in workspace.registry.list()]


@router.add("POST", "/mcp-servers", "deploy", status_code=201, response_model=Server)
def create_server(workspace: TheWorkspace, caller: TheCaller, body: NewServer) -> dict[str, Any]:
    """409 if another server has the URL."""
    server = workspace.registry.for_caller(caller).create(
        name=body.name,
        url=body.url,
        headers=_secrets(body.headers),
        auth_type=body.auth_type,
        forward_user=body.forward_user,
    )
    return _shown(server, caller)


@router.add("GET", "/mcp-servers/{server_id}", "read", response_model=Server)
def read_server(workspace: TheWorkspace, caller: TheCaller, server_id: str) -> dict[str, Any]:
    return _shown(workspace.registry.get(server_id), caller)


@router.add("PATCH", "/mcp-servers/{server_id}", "deploy", response_model=Server)
def update_server(
    workspace: TheWorkspace, caller: TheCaller, server_id: str, body: ServerChange
) -> dict[str, Any]:
    """Only an admin key may move a server to another origin and keep its stored headers."""
    registry, headers = workspace.registry.for_caller(caller), _secrets(body.headers)
    server = registry.update(
        registry.get(server_id),
        name=body.name,
        url=body.url,
        headers=headers,
        auth_type=body.auth_type,
        forward_user=body.forward_user,
    )
    return _shown(server, caller)


@router.add("DELETE", "/mcp-servers/{server_id}", "deploy")
def delete_server(workspace: TheWorkspace, caller: TheCaller, server_id: str) -> None:
    registry = workspace.registry.for_caller(caller)
    registry.delete(registry.get(server_id))


@router.add("GET", "/mcp-servers/{server_id}/tools", "read", response_model=list[Tool])
def list_tools(workspace: TheWorkspace, server_id: str) -> list[dict[str, Any]]:
    """The tools that the MCP server offers now. 424 if it fails."""
    registry = workspace.registry
    return [wire.write_tool(tool) for tool in registry.tools(registry.get(server_id))]


@router.add("POST", "/mcp-servers/{server_id}/sign-ins", "deploy")
def start_sign_in(
    workspace: TheWorkspace, caller: TheCaller, server_id: str, body: NewSignIn
) -> dict[str, str | None]:
    """Gives the `url` to sign in at. It is null if the workspace is signed in without a browser."""
    registry = workspace.registry.for_caller(caller)
    request = SignInRequest(
        port=body.port,
        scopes=tuple(body.scopes),
        force_new=body.force_new,
        client_id=body.client_id,
        client_secret=Secret(body.client_secret) if body.client_secret else None,
        client_credentials=body.client_credentials,
    )
    return {"url": registry.sign_ins.start(registry.get(server_id), request)}


@router.add("POST", "/mcp-servers/{server_id}/login", "deploy", response_model=Server)
def finish_sign_in(
    workspace: TheWorkspace, caller: TheCaller, server_id: str, body: Callback
) -> dict[str, Any]:
    """Takes the address that the browser came back to, from the key that started the sign-in."""
    registry = workspace.registry.for_caller(caller)
    return _shown(registry.sign_ins.finish(registry.get(server_id), body.url), caller)


@router.add("DELETE", "/mcp-servers/{server_id}/login", "deploy")
def end_login(workspace: TheWorkspace, caller: TheCaller, server_id: str) -> dict[str, bool]:
    """Deletes the tokens. `revoked` says whether their issuer also withdrew them."""
    registry = workspace.registry.for_caller(caller)
    return {"revoked": registry.sign_ins.end(registry.get(server_id))}


def _secrets(headers: list[Header] | None) -> Headers | None:
    if headers is None:
        return None
    return {header.key: header_value(header.key, header.value) for header in headers}


def _shown(server: McpServer, caller: Caller) -> dict[str, Any]:
    server = shown_server(caller, server)
    shown = wire.write_server(server) | {"public_url": server.public_url}
    shown["forward_user"] = server.forward_user
    shown["login"] = server.login.as_json() if server.login else None
    if server.headers is None:
        del shown["headers"]  # which clients take for unknown
    return shown
