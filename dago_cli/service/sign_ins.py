"""OAuth sign-ins of dago's own workspace, whose tokens never leave its database."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dago_cli.core.errors import MissingExtraError, WorkspaceError
from dago_cli.core.mcp import OAUTH, McpServer
from dago_cli.core.oauth import MemoryRecords, SignInRequest
from dago_cli.runtime.mcp.lazy import sign_in_to
from dago_cli.service.store.servers import ServerStore, not_over_http

if TYPE_CHECKING:
    from dago_cli.runtime.mcp.sign_in import SignIn


@dataclass(frozen=True)
class SignIns:
    store: ServerStore
    allowed_hosts: tuple[str, ...]

    can_finish_later = True

    def start(self, server: McpServer, request: SignInRequest) -> str | None:
        if request.fault:
            raise WorkspaceError(request.fault, code="invalid_request", status=400)
        url = self._sign_in(server.id).start(request)
        if url is None and request.client_credentials:
            self.store.note_sign_in(server.id)
        return url

    def finish(self, server: McpServer, callback_url: str) -> McpServer:
        self._sign_in(server.id).finish(callback_url)
        return self.store.note_sign_in(server.id)

    def end(self, server: McpServer) -> bool:
        revoked = self._sign_in(server.id).end()
        self.store.forget_login(server.id)
        return revoked

    @contextmanager
    def revoking(self, server: McpServer) -> Iterator[None]:
        """Revokes the server's tokens if the block deletes them, as a move or a deletion does.

        That comes last, so a change that is refused spoils no login, and an issuer that is down
        holds up no change.
        """
        records = self.store.login_records(server.id, server.url)
        before = records.all()
        yield
        if before and not records.all():
            server = replace(server, allowed_hosts=self.allowed_hosts)
            with suppress(WorkspaceError, MissingExtraError):
                sign_in_to(server, MemoryRecords(values=before)).end()

    def _sign_in(self, server_id: str) -> SignIn:
        server = replace(self.store.get(server_id), allowed_hosts=self.allowed_hosts)
        if server.command:
            raise not_over_http(server.name)
        if server.auth_type != OAUTH and server.headers:
            message = f"The MCP server {server.name} uses headers, not OAuth."
            raise WorkspaceError(message, code="not_oauth", status=400)
        return sign_in_to(server, self.store.login_records(server.id, server.url), self.store.actor)
