"""What every workspace can do with MCP servers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from dago_cli.core.mcp import HEADERS, AuthSession, Headers, McpServer, McpTool
from dago_cli.core.oauth import SignInRequest
from dago_cli.core.stdio import StdioCommand


class Registry(Protocol):
    """A workspace's MCP servers. No error or tool holds a server's secrets.

    It is safe to call from several threads.
    """

    def list(self) -> Sequence[McpServer]: ...

    def get(self, server_id: str) -> McpServer:
        """Raises NotFoundError."""

    def create(
        self,
        *,
        name: str,
        url: str,
        headers: Headers | None = None,
        auth_type: str = HEADERS,
        forward_user: bool = False,
    ) -> McpServer:
        """Register a server. Only dago's own workspace refuses a URL that is taken, with a 409.

        A request that got no answer is settled by reading, and is never resent.
        """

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
        """Change what is not None. `headers` replaces all the stored ones."""

    def delete(self, server: McpServer) -> None:
        """Delete the server, if it exists."""

    def tools(self, server: McpServer) -> Sequence[McpTool]:
        """The tools that the server offers now, past any cache."""

    @property
    def sign_ins(self) -> LoopbackSignIns | HostedSignIns: ...


@runtime_checkable
class CommandRegistry(Registry, Protocol):
    """A registry that is on this machine, and so takes stdio servers."""

    def put_command(self, name: str, command: StdioCommand, url: str) -> McpServer:
        """Register the server, or replace the command of the one that has this stdio:// URL."""


class LoopbackSignIns(Protocol):
    """OAuth where the browser comes back to the user's machine, which hands the address on."""

    @property
    def can_finish_later(self) -> bool:
        """Whether another process can finish a sign-in that this one started."""

    def start(self, server: McpServer, request: SignInRequest) -> str | None:
        """The URL to sign in at, or None if the workspace is signed in without a browser."""

    def finish(self, server: McpServer, callback_url: str) -> McpServer:
        """Store the login. A server that had no credentials uses OAuth from then on."""

    def end(self, server: McpServer) -> bool:
        """Forget the login. Says whether the authorization server also revoked it."""


@runtime_checkable
class HostedSignIns(Protocol):
    """OAuth where the browser comes back to the workspace, which is then asked how it went."""

    def oauth_provider(self, server: McpServer) -> str:
        """Register the caller's OAuth provider for the server, and return its id."""

    def start_auth(self, provider: str, *, scopes: Sequence[str], force_new: bool) -> AuthSession:
        """Start a sign-in. It comes back completed if an earlier one still holds."""

    def poll_auth(self, session_id: str, *, wait_seconds: int) -> AuthSession:
        """Wait up to 25 seconds for the sign-in to change."""
