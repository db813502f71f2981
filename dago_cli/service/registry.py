"""The workspace's MCP servers: rows in its database, and real MCP for their tools."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dago_cli.core import mcp_rules
from dago_cli.core.agent import ServerHealth
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.mcp import HEADERS, OAUTH, Headers, McpServer, McpTool, server_at
from dago_cli.core.oauth import SIGN_IN_NEEDED, Login
from dago_cli.core.roles import includes
from dago_cli.core.stdio import StdioCommand
from dago_cli.runtime.mcp.lazy import ask_server
from dago_cli.service.caller import Caller
from dago_cli.service.sign_ins import SignIns
from dago_cli.service.store.servers import ServerStore
from dago_cli.system.tasks import each


@dataclass(frozen=True)
class RegistryService:
    """The `Registry` protocol on dago's own database.

    `allowed_hosts`, unless empty, are the only ones that may be registered or connected to.
    """

    store: ServerStore
    allowed_hosts: tuple[str, ...] = ()

    def for_caller(self, caller: Caller) -> RegistryService:
        """The registry as this caller of a server may change it."""
        is_admin = includes(caller.role, "admin")
        store = replace(self.store, actor=caller.name, may_redirect=is_admin, used_by="server")
        return replace(self, store=store)

    def list(self) -> Sequence[McpServer]:
        return [replace(server, allowed_hosts=self.allowed_hosts) for server in self.store.all()]

    def get(self, server_id: str) -> McpServer:
        return replace(self.store.get(server_id), allowed_hosts=self.allowed_hosts)

    def create(
        self,
        *,
        name: str,
        url: str,
        headers: Headers | None = None,
        auth_type: str = HEADERS,
        forward_user: bool = False,
    ) -> McpServer:
        _refuse("name", mcp_rules.name_fault(name))
        self._check(url, headers, auth_type)
        return self.store.create(name, url, headers or {}, auth_type, forward_user)

    def put_command(self, name: str, command: StdioCommand, url: str) -> McpServer:
        _refuse("name", mcp_rules.name_fault(name))
        _refuse("command", command.fault)
        return self.store.put_command(name, command, url)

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
        if name is not None:
            _refuse("name", mcp_rules.name_fault(name))
        self._check(url, headers, auth_type)
        with self.sign_ins.revoking(server):
            return self.store.update(
                server.id, url, headers, name=name, auth_type=auth_type, forward_user=forward_user
            )

    def delete(self, server: McpServer) -> None:
        with self.sign_ins.revoking(server):
            self.store.delete(server.id)

    def tools(self, server: McpServer) -> Sequence[McpTool]:
        return ask_server(self.get(server.id))

    def check(self, urls: Sequence[str]) -> tuple[ServerHealth, ...]:
        """Whether each URL is registered and answers. Raises MissingExtraError."""
        servers = self.list()

        def health(url: str) -> ServerHealth:
            if (server := server_at(servers, url)) is None:
                return ServerHealth(url, False, "No MCP server is registered at this URL.")
            try:
                ask_server(server)
            except WorkspaceError as error:
                hint = error.hint if error.code == SIGN_IN_NEEDED else None
                return ServerHealth(
                    url, False, f"{error.message} {hint or ''}".strip(), self._login(server)
                )
            return ServerHealth(url, True, login=self._login(server))

        return tuple(each(health, urls))

    @property
    def sign_ins(self) -> SignIns:
        return SignIns(self.store, self.allowed_hosts)

    def _login(self, server: McpServer) -> Login | None:
        """Read anew, since asking the server may have shown that it has lapsed."""
        return server.login and self.get(server.id).login

    def _check(self, url: str | None, headers: Headers | None, auth_type: str | None) -> None:
        if auth_type not in (None, HEADERS, OAUTH):
            _refuse("auth type", "must be `headers` or `oauth`")
        if url is not None:
            _refuse("URL", mcp_rules.url_fault(url))
            _refuse("host", mcp_rules.host_fault(url, self.allowed_hosts))
        for key, secret in (headers or {}).items():
            _refuse("header names", mcp_rules.header_name_fault(key))
            _refuse(f"header {key}", mcp_rules.header_value_fault(secret.value))


def shown_server(caller: Caller, server: McpServer) -> McpServer:
    """The server, without the secrets that this caller may not read."""
    if server.headers and not includes(caller.role, "admin"):
        server = replace(server, headers=None)
    return server if includes(caller.role, "deploy") else replace(server, url=server.public_url)


def _refuse(subject: str, fault: str | None) -> None:
    if fault:
        raise WorkspaceError(
            f"The MCP server's {subject} {fault}.", code="invalid_request", status=400
        )
