"""The local workspace's MCP servers: rows in SQLite, and real MCP for their tools."""

from __future__ import annotations

import json
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from dago_cli.core import mcp_rules
from dago_cli.core.agent import ServerHealth
from dago_cli.core.errors import MissingExtraError, NotFoundError, WorkspaceError
from dago_cli.core.mcp import HEADERS, OAUTH, AuthSession, Headers, McpServer, McpTool, server_at
from dago_cli.providers.common import registry_wire as wire
from dago_cli.store.database import Connection, Row
from dago_cli.system.tasks import each

if TYPE_CHECKING:
    from dago_cli.store.database import Database

CACHE_LIFE = timedelta(minutes=5)


class LocalRegistry:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list(self) -> Sequence[McpServer]:
        with self._database.read() as db:
            return [_server(row) for row in db.execute("SELECT * FROM mcp_servers ORDER BY rowid")]

    def get(self, server_id: str) -> McpServer:
        with self._database.read() as db:
            return _get(db, server_id)

    def create(
        self, *, name: str, url: str, headers: Headers | None = None, auth_type: str = HEADERS
    ) -> McpServer:
        _refuse("name", mcp_rules.name_fault(name))
        _check(url, headers, auth_type)
        server_id, now = str(uuid.uuid4()), _now()
        with self._database.write() as db:
            db.execute(
                "INSERT INTO mcp_servers"
                " (id, name, url, auth_type, headers, created_at, updated_at)"
                " VALUES (?, ?, ?, ?, ?, ?, ?)",
                (server_id, name, url, auth_type, _stored(headers or {}), now, now),
            )
            return _get(db, server_id)

    def update(
        self,
        server: McpServer,
        *,
        url: str | None = None,
        headers: Headers | None = None,
        auth_type: str | None = None,
    ) -> McpServer:
        _check(url, headers, auth_type)
        with self._database.write() as db:
            db.execute(
                "UPDATE mcp_servers SET url = coalesce(?, url), headers = coalesce(?, headers),"
                " updated_at = ? WHERE id = ?",
                (url, None if headers is None else _stored(headers), _now(), server.id),
            )
            db.execute("DELETE FROM mcp_tool_cache WHERE server_id = ?", (server.id,))
            return _get(db, server.id)

    def delete(self, server: McpServer) -> None:
        with self._database.write() as db:
            db.execute("DELETE FROM mcp_servers WHERE id = ?", (server.id,))

    def tools(self, server: McpServer) -> Sequence[McpTool]:
        return _ask(self.get(server.id))

    def cached_tools(
        self, server: McpServer, *, refresh: bool
    ) -> tuple[Sequence[McpTool], datetime, bool]:
        """As the HTTP APIs answer: the tools, when they were fetched, and whether from a cache."""
        with self._database.read() as db:
            query = "SELECT * FROM mcp_tool_cache WHERE server_id = ?"
            row = db.execute(query, (server.id,)).fetchone()
        now = datetime.now(UTC)
        if row and not refresh:
            fetched_at = datetime.fromisoformat(row["fetched_at"])
            if now - CACHE_LIFE < fetched_at <= now:
                return wire.read_tools(json.loads(row["tools"])), fetched_at, True
        tools = _ask(server)
        with self._database.write() as db:
            # Stores nothing if the server was changed or deleted meanwhile.
            db.execute(
                "INSERT OR REPLACE INTO mcp_tool_cache (server_id, tools, fetched_at)"
                " SELECT id, ?, ? FROM mcp_servers WHERE id = ? AND url = ? AND headers = ?",
                (
                    json.dumps([wire.write_tool(tool) for tool in tools]),
                    now.isoformat(),
                    server.id,
                    server.url,
                    _stored(server.headers or {}),
                ),
            )
        return tools, now, False

    def check(self, urls: Sequence[str]) -> tuple[ServerHealth, ...]:
        """Whether each URL is registered and answers. Raises MissingExtraError."""
        servers = self.list()

        def health(url: str) -> ServerHealth:
            if (server := server_at(servers, url)) is None:
                return ServerHealth(url, False, "No MCP server is registered at this URL.")
            try:
                _ask(server)
            except WorkspaceError as error:
                return ServerHealth(url, False, error.message)
            return ServerHealth(url, True)

        return tuple(each(health, urls))

    def oauth_provider(self, server: McpServer) -> str:
        raise no_oauth()

    def start_auth(self, provider: str, *, scopes: Sequence[str], force_new: bool) -> AuthSession:
        raise no_oauth()

    def poll_auth(self, session_id: str, *, wait_seconds: int) -> AuthSession:
        raise no_oauth()


def no_oauth() -> WorkspaceError:
    return WorkspaceError(
        "The local workspace does not support OAuth MCP servers.",
        hint="Give the server a token with --header, or use a LangSmith workspace.",
        code="oauth_unsupported",
        status=400,
    )


def _ask(server: McpServer) -> Sequence[McpTool]:
    try:
        from dago_cli.runtime.mcp_client import list_tools
    except ImportError as cause:
        raise MissingExtraError("Speaking MCP from the local workspace", "local") from cause
    return list_tools(server)


def _check(url: str | None, headers: Headers | None, auth_type: str | None) -> None:
    if auth_type == OAUTH:
        raise no_oauth()
    if auth_type not in (None, HEADERS):
        _refuse("auth type", "must be `headers` or `oauth`")
    if url is not None:
        _refuse("URL", mcp_rules.url_fault(url))
    for key, secret in (headers or {}).items():
        _refuse("header names", mcp_rules.header_name_fault(key))
        _refuse(f"header {key}", mcp_rules.header_value_fault(secret.value))


def _refuse(subject: str, fault: str | None) -> None:
    if fault:
        raise WorkspaceError(
            f"The MCP server's {subject} {fault}.", code="invalid_request", status=400
        )


def _get(db: Connection, server_id: str) -> McpServer:
    row = db.execute("SELECT * FROM mcp_servers WHERE id = ?", (server_id,)).fetchone()
    if row is None:
        raise NotFoundError("There is no such MCP server.", status=404)
    return _server(row)


def _server(row: Row) -> McpServer:
    return wire.read_server({**dict(row), "headers": json.loads(row["headers"])})


def _stored(headers: Headers) -> str:
    return json.dumps(wire.write_headers(headers))


def _now() -> str:
    return datetime.now(UTC).isoformat()
