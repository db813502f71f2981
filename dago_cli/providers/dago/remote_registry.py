"""The MCP servers that are registered on a dago server."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dago_cli.core.errors import NotFoundError, UnsupportedError
from dago_cli.core.mcp import HEADERS, AuthSession, Headers, McpServer, McpTool, secrets_of
from dago_cli.providers.dago.session import Session
from dago_cli.wire import registry as wire

_SERVERS = "mcp-servers"


@dataclass(frozen=True)
class RemoteRegistry:
    session: Session

    def list(self) -> Sequence[McpServer]:
        return [wire.read_server(server) for server in self.session.request("GET", _SERVERS)]

    def get(self, server_id: str) -> McpServer:
        return wire.read_server(self.session.request("GET", _SERVERS, server_id))

    def create(
        self, *, name: str, url: str, headers: Headers | None = None, auth_type: str = HEADERS
    ) -> McpServer:
        # The server refuses a URL that is taken, so a request that is sent again adds nothing.
        body = {"name": name, **_fields(url, headers, auth_type)}
        options = {"body": body, "idempotent": True, "secrets": secrets_of(url, headers)}
        return wire.read_server(self.session.request("POST", _SERVERS, **options))

    def update(
        self,
        server: McpServer,
        *,
        url: str | None = None,
        headers: Headers | None = None,
        auth_type: str | None = None,
    ) -> McpServer:
        secrets = server.secrets | secrets_of(url, headers)
        options = {"body": _fields(url, headers, auth_type), "idempotent": True, "secrets": secrets}
        return wire.read_server(self.session.request("PATCH", _SERVERS, server.id, **options))

    def delete(self, server: McpServer) -> None:
        with suppress(NotFoundError):
            self.session.request("DELETE", _SERVERS, server.id)

    def tools(self, server: McpServer) -> Sequence[McpTool]:
        return wire.read_tools(self.session.request("GET", _SERVERS, server.id, "tools"))

    def oauth_provider(self, server: McpServer) -> str:
        raise _no_oauth()

    def start_auth(self, provider: str, *, scopes: Sequence[str], force_new: bool) -> AuthSession:
        raise _no_oauth()

    def poll_auth(self, session_id: str, *, wait_seconds: int) -> AuthSession:
        raise _no_oauth()


def _fields(url: str | None, headers: Headers | None, auth_type: str | None) -> dict[str, Any]:
    listed = None if headers is None else wire.write_headers(headers)
    return {"url": url, "headers": listed, "auth_type": auth_type}


def _no_oauth() -> UnsupportedError:
    return UnsupportedError(
        "A dago server does not support OAuth MCP servers.",
        instead="Give the server a token with --header.",
    )
