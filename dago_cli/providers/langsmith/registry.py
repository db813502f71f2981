"""The MCP servers of a workspace behind either HTTP API."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from time import sleep
from typing import Any

from dago_cli.core.agent import Health
from dago_cli.core.documents import dig
from dago_cli.core.errors import (
    NotFoundError,
    OutcomeUnknownError,
    UnsupportedError,
    WorkspaceError,
)
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import (
    HEADERS,
    OAUTH,
    AuthSession,
    Headers,
    McpServer,
    McpTool,
    hide_server_secrets,
    secrets_of,
    server_at,
)
from dago_cli.core.owners import no_owners
from dago_cli.core.urls import segment
from dago_cli.providers.langsmith.session import Session
from dago_cli.wire import registry as wire
from dago_cli.workspace.registry import HostedSignIns

_OAUTH_MODE = {"oauth_mode": "per_user_dynamic_client"}
_SETTLE_WAITS = (0.0, 0.5, 2.0)  # a write can land after its connection broke


class RemoteRegistry:
    def __init__(self, session: Session) -> None:
        self._session = session

    def list(self) -> Sequence[McpServer]:
        reply = self._session.request("GET", "/mcp-servers")
        if isinstance(reply, dict) and reply.keys() & {"servers", "items"}:
            reply = reply.get("servers") or reply.get("items")
        if not isinstance(reply, list | None):
            raise _unexpected("a list of MCP servers")
        return [_server(item) for item in reply or ()]

    def get(self, server_id: str) -> McpServer:
        return _server(self._session.request("GET", _path(server_id)))

    def create(
        self,
        *,
        name: str,
        url: str,
        headers: Headers | None = None,
        auth_type: str = HEADERS,
        forward_user: bool = False,
    ) -> McpServer:
        if forward_user:
            raise no_owners()
        body: dict[str, Any] = {"name": name, "url": url, "auth_type": auth_type}
        if headers:
            body["headers"] = wire.write_headers(headers)
        if auth_type == OAUTH:
            body |= _OAUTH_MODE
        try:
            secrets = secrets_of(url, headers)
            return _server(
                self._session.request("POST", "/mcp-servers", body=body, secrets=secrets)
            )
        except OutcomeUnknownError as cause:
            if created := self._settle(name, url):
                return created
            raise OutcomeUnknownError(
                f"The MCP server {name} may not have been registered. {cause.message}",
                hint="Run the same command again: it looks before it adds.",
                status=cause.status,
            ) from cause

    def _settle(self, name: str, url: str) -> McpServer | None:
        for wait in _SETTLE_WAITS:
            sleep(wait)
            try:
                named = [server for server in self.list() if server.name == name]
            except WorkspaceError:
                return None
            if found := server_at(named, url):
                return found
        return None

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
        if forward_user:
            raise no_owners()
        if name not in (None, server.name):
            raise UnsupportedError(
                "LangSmith cannot rename an MCP server.",
                instead="Delete it with --force, and add it again under the new name.",
            )
        body: dict[str, Any] = {}
        if url is not None:
            body["url"] = url
        if headers is not None:
            body["headers"] = wire.write_headers(headers)
        if auth_type is not None:
            body["auth_type"] = auth_type
        if auth_type == OAUTH and self._session.api == "deepagents":
            body |= _OAUTH_MODE  # fleet takes the mode on create only
        secrets = server.secrets | secrets_of(url, headers)
        return _server(
            self._session.request(
                "PATCH", _path(server.id), body=body, idempotent=True, secrets=secrets
            )
        )

    def delete(self, server: McpServer) -> None:
        path = _path(server.id)
        with suppress(NotFoundError):
            self._session.request("DELETE", path, idempotent=True, secrets=server.secrets)

    def tools(self, server: McpServer) -> Sequence[McpTool]:
        params = {"url": server.url, "force_refresh": "true"}
        if server.oauth_provider_id:
            params["oauth_provider_id"] = server.oauth_provider_id
        secrets = server.secrets
        try:
            # A 5xx here is mostly the MCP server's own failure, and each try may wait for it.
            reply = self._session.request(
                "GET", "/mcp/tools", params=params, secrets=secrets, tries=2
            )
        except WorkspaceError as error:
            if error.status == 502:  # how both APIs pass on a failure of the MCP server itself
                error.hint = "Check that the MCP server is up, and its registered URL and headers."
            raise
        if not (isinstance(reply, dict) and isinstance(reply.get("tools"), list | None)):
            raise _unexpected("a list of tools")
        return tuple(tool.without(secrets) for tool in wire.read_tools(reply.get("tools") or []))

    @property
    def sign_ins(self) -> HostedSignIns:
        return self

    def oauth_provider(self, server: McpServer) -> str:
        path = _path(server.id) + "/oauth-provider"
        reply = self._session.request(
            "POST", path, body={}, idempotent=True, secrets=server.secrets
        )
        if provider := dig(reply, "oauth_provider_id") or dig(reply, "provider_slug"):
            return str(provider)
        raise _unexpected("an OAuth provider")

    def start_auth(self, provider: str, *, scopes: Sequence[str], force_new: bool) -> AuthSession:
        def start(key: str) -> AuthSession:
            strategy = "CREATE" if force_new else "REUSE"
            body = {key: provider, "scopes": [*scopes], "strategy": strategy}
            return _auth_session(self._session.request("POST", "/auth-sessions", body=body))

        if self._session.api == "fleet":
            # Fleet's clients send `provider_slug`, while its published spec has `provider_id`.
            try:
                return start("provider_slug")
            except WorkspaceError as error:
                if error.status not in (400, 422):
                    raise
        return start("provider_id")

    def poll_auth(self, session_id: str, *, wait_seconds: int) -> AuthSession:
        reply = self._session.request(
            "GET",
            f"/auth-sessions/{segment(session_id)}",
            params={"wait_seconds": str(wait_seconds)},
            timeout=wait_seconds + 10,
        )
        return _auth_session(reply)


def safe_health(session: Session, health: Health | None) -> Health | None:
    """The report without the secrets that its errors may echo. Asks nothing if it has no errors."""
    if health is None or not any(server.error for server in health.servers):
        return health
    try:
        registered = RemoteRegistry(session).list()
        errors = [s.error and hide_server_secrets(s.error, registered) for s in health.servers]
    except WorkspaceError:
        errors = [
            s.error and "Its error is withheld, as it may hold a secret." for s in health.servers
        ]
    servers = (s._replace(error=error) for s, error in zip(health.servers, errors, strict=True))
    return replace(health, servers=tuple(servers))


def _path(server_id: str) -> str:
    return f"/mcp-servers/{segment(server_id)}"


def _server(reply: object) -> McpServer:
    if not (isinstance(reply, dict) and reply.get("id")):
        raise _unexpected("an MCP server")
    return wire.read_server(reply)


def _auth_session(reply: object) -> AuthSession:
    """A sign-in from a reply. Its `token` is a secret that dago has no use for, and is dropped."""
    if not (isinstance(reply, dict) and reply.get("status")):
        raise _unexpected("a sign-in")
    url = str(reply.get("verification_url") or "") or None
    return AuthSession(str(reply.get("id") or ""), str(reply["status"]).upper(), url)


def _unexpected(what: str) -> WorkspaceError:
    return WorkspaceError(
        f"The workspace's answer is not {what}.",
        hint=f"Check the endpoint with `{suggest('doctor --online')}`.",
    )
