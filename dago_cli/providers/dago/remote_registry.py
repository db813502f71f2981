"""The MCP servers that are registered on a dago server."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dago_cli.core.errors import NotFoundError
from dago_cli.core.mcp import HEADERS, Headers, McpServer, McpTool, secrets_of
from dago_cli.core.oauth import SignInRequest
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
        self,
        *,
        name: str,
        url: str,
        headers: Headers | None = None,
        auth_type: str = HEADERS,
        forward_user: bool = False,
    ) -> McpServer:
        # The server refuses a URL that is taken, so a request that is sent again adds nothing.
        body = {"name": name, "forward_user": forward_user, **_fields(url, headers, auth_type)}
        options = {"body": body, "idempotent": True, "secrets": secrets_of(url, headers)}
        return wire.read_server(self.session.request("POST", _SERVERS, **options))

    def update(
        self,
        server: McpServer,
        *,
        name: str | None = None,
        url: str | None = None,
        headers: Headers | None = None,
        auth_type: str | None = None,
        forward_user: bool | None = None,
    ) -> McpServer:
        secrets = server.secrets | secrets_of(url, headers)
        body = {"name": name, "forward_user": forward_user, **_fields(url, headers, auth_type)}
        options = {"body": body, "idempotent": True, "secrets": secrets}
        return wire.read_server(self.session.request("PATCH", _SERVERS, server.id, **options))

    def delete(self, server: McpServer) -> None:
        with suppress(NotFoundError):
            self.session.request("DELETE", _SERVERS, server.id)

    def tools(self, server: McpServer) -> Sequence[McpTool]:
        return wire.read_tools(self.session.request("GET", _SERVERS, server.id, "tools"))

    @property
    def sign_ins(self) -> RemoteSignIns:
        return RemoteSignIns(self.session)


@dataclass(frozen=True)
class RemoteSignIns:
    session: Session

    can_finish_later = True

    def start(self, server: McpServer, request: SignInRequest) -> str | None:
        secret = request.client_secret.value if request.client_secret else None
        body = request._asdict() | {"scopes": [*request.scopes], "client_secret": secret}
        options = {"body": body, "idempotent": True, "secrets": [secret] if secret else []}
        reply = self.session.request("POST", _SERVERS, server.id, "sign-ins", **options)
        return str(reply["url"]) if reply["url"] else None

    def finish(self, server: McpServer, callback_url: str) -> McpServer:
        body = {"url": callback_url}
        return wire.read_server(
            self.session.request("POST", _SERVERS, server.id, "login", body=body)
        )

    def end(self, server: McpServer) -> bool:
        return bool(self.session.request("DELETE", _SERVERS, server.id, "login")["revoked"])


def _fields(url: str | None, headers: Headers | None, auth_type: str | None) -> dict[str, Any]:
    listed = None if headers is None else wire.write_headers(headers)
    return {"url": url, "headers": listed, "auth_type": auth_type}
