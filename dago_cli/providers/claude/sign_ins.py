"""OAuth on Claude: the sign-in happens on this machine, and the vault gets its tokens."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Protocol

from dago_cli.core.documents import Json
from dago_cli.core.errors import UnsupportedError
from dago_cli.core.mcp import McpServer
from dago_cli.core.oauth import MemoryRecords, SignInRequest, is_private_key
from dago_cli.runtime.mcp.lazy import sign_in_to

if TYPE_CHECKING:
    from mcp.client.oauth import Tokens


class Logins(Protocol):
    """The part of the vault that holds logins."""

    def store_login(self, server: McpServer, auth: Json, secrets: Sequence[str]) -> McpServer: ...

    def drop_login(self, server: McpServer) -> McpServer: ...


class VaultSignIns:
    """Only the vault ever refreshes a token, so nothing of a login stays on this machine."""

    can_finish_later = False

    def __init__(self, vault: Logins) -> None:
        self._vault = vault
        self._records = MemoryRecords()
        self._client_secret: str | None = None

    def start(self, server: McpServer, request: SignInRequest) -> str | None:
        self._client_secret = request.client_secret.value if request.client_secret else None
        if request.client_credentials or is_private_key(self._client_secret):
            raise UnsupportedError(
                "A vault takes neither the client-credentials grant nor a client's private key.",
                instead="Sign in with a browser, or give the server a token with --header.",
            )
        login = server.login
        if login and login.state == "signed_in" and not (request.force_new or request.client_id):
            if set(request.scopes) <= set(login.scopes):
                return None
            request = request._replace(scopes=(*login.scopes, *request.scopes))
        return sign_in_to(server, self._records).start(request)

    def finish(self, server: McpServer, callback_url: str) -> McpServer:
        sign_in = sign_in_to(server, self._records)
        sign_in.finish(callback_url)
        auth = _credential_auth(server.url, sign_in.tokens(), self._client_secret)
        return self._vault.store_login(server, auth, [server.url, *self._records.secrets])

    def end(self, server: McpServer) -> bool:
        """A vault gives no token back, so none can be revoked."""
        if server.login and server.login.state != "signed_out":
            self._vault.drop_login(server)
        return False


def _credential_auth(url: str, tokens: Tokens, client_secret: str | None) -> Json:
    auth: dict[str, Any] = {
        "type": "mcp_oauth",
        "mcp_server_url": url,
        "access_token": tokens.access_token,
    }
    if tokens.expires_at:
        auth["expires_at"] = datetime.fromtimestamp(tokens.expires_at, UTC).isoformat()
    if tokens.refresh_token and (client := tokens.client):
        method = {"type": client.token_endpoint_auth_method or "none"}
        if method["type"] != "none":
            method["client_secret"] = client.client_secret or client_secret or ""
        auth["refresh"] = {
            "client_id": client.client_id,
            "refresh_token": tokens.refresh_token,
            "token_endpoint": tokens.authorization_server.token_endpoint,
            "token_endpoint_auth": method,
            "resource": tokens.resource,
            "scope": " ".join(tokens.scopes) or None,
        }
    return auth
