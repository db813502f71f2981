"""The MCP SDK's OAuth client, set up for one registered server. Needs the `local` extra."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import lru_cache

import anyio.to_thread
import httpx2
import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from mcp.client import oauth

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import McpServer, hide_server_secrets
from dago_cli.core.oauth import (
    SETTINGS,
    SIGN_IN_NEEDED,
    TOKENS,
    LoginRecords,
    is_private_key,
    secrets_in,
)
from dago_cli.core.target import LOCAL

_USER = "workspace"  # all agents of a workspace share its login

# The SDK's own words for these name settings that dago does not offer, since they weaken a check.
_REASONS = {
    "pkce_not_advertised": "its authorization server does not offer PKCE with S256",
    "resource_mismatch": "its OAuth metadata describes another URL",
    "issuer_not_listed": "it no longer names the authorization server that the client is for",
}


@dataclass(frozen=True)
class Settings:
    """How a login was made. A client's secret goes to `issuer` alone, whatever a server names."""

    issuer: str | None = None
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    client_credentials: bool = False
    scopes: list[str] | None = None
    connected_by: str | None = None
    port: int | None = None

    @classmethod
    def read(cls, record: str | None) -> Settings:
        return cls(**json.loads(record or "{}"))

    def as_record(self) -> str:
        return json.dumps(asdict(self))

    def for_sdk(self) -> oauth.ServerSettings:
        client = None
        if self.client_id and self.issuer:
            secret, signer = self.client_secret, None
            if secret and is_private_key(secret):
                secret, signer = None, _signer(self.client_id, secret)
            client = oauth.RegisteredClient(
                issuer=self.issuer,
                client_id=self.client_id,
                client_secret=secret,
                assertion_provider=signer,
            )
        if not self.client_credentials:
            return oauth.ServerSettings(client=client, scopes=self.scopes)
        grant = oauth.client_credentials
        return oauth.ServerSettings(client=client, scopes=self.scopes or [], grant=grant)


class SignInNeededError(WorkspaceError):
    """The workspace has no login that the server accepts."""

    code = SIGN_IN_NEEDED
    challenge: oauth.Challenge | None = None


def make_auth(
    url: str,
    records: LoginRecords,
    http_client: Callable[[], httpx2.AsyncClient],
    settings: Settings | None = None,
) -> oauth.UserAuth:
    """What adds the token to a request, and renews it. `settings` default to the stored ones.

    It has no handler that could ask a user, so a run never waits for a sign-in.
    """
    store = _Store(records)

    async def current_settings(_: oauth.AuthContext) -> oauth.ServerSettings:
        return (settings or Settings.read(await store.read(SETTINGS))).for_sdk()

    app = oauth.OAuthApp(
        "dago",
        store=store,
        server_settings=current_settings,
        steps=_Steps(),
        http_client_factory=http_client,
    )
    return app.auth(url, user_id=_USER)


def sign_in_needed(server: McpServer, why: str, scopes: tuple[str, ...] = ()) -> SignInNeededError:
    command = suggest("mcp-servers connect", server.name)
    if scopes:
        command = suggest("mcp-servers connect", server.name, "--scope", " ".join(scopes))
    if not server.id:  # a draft calls servers that nobody has registered
        add = "mcp-servers add --auth-type oauth --connect"
        command = suggest(add, server.shown_url, workspace=LOCAL)
    message = f"The MCP server {server.name} {why}."
    return SignInNeededError(message, hint=f"Sign in with `{command}`.", status=502)


def explain(cause: oauth.OAuthError, server: McpServer) -> WorkspaceError:
    """The SDK's error in dago's terms, without secrets."""
    if isinstance(cause, oauth.AuthorizationRequiredError):
        if cause.challenge and cause.challenge.insufficient_scope:
            why = "wants scopes that its login lacks"
            needed = sign_in_needed(server, why, cause.challenge.scopes[:20])
        elif cause.reason == "no_tokens":
            needed = sign_in_needed(server, "wants an OAuth sign-in")
        else:
            needed = sign_in_needed(server, "wants a new sign-in, because its login has lapsed")
        needed.challenge = cause.challenge
        return needed
    reason, hint = _REASONS.get(cause.reason) or str(cause).rstrip("."), None
    if isinstance(cause, oauth.PreRegistrationRequiredError):
        port = str(httpx2.URL(cause.redirect_uri).port)
        again = suggest("mcp-servers connect", server.name, "--port", port)
        reason = f"{cause.issuer} registers no clients by itself"
        hint = (
            f"Register an application there with the redirect URI\n    {cause.redirect_uri}\n"
            f"and then run:\n    {again} --client-id ID --client-secret-env VAR"
        )
    elif isinstance(cause.__cause__, httpx2.ConnectError):
        reason += f" ({cause.__cause__})"
    elif cause.description:
        reason += f" ({hide_server_secrets(cause.description, [server])[:200]})"
    message = hide_server_secrets(
        f"OAuth with the MCP server {server.name} failed: {reason}.", [server]
    )
    return WorkspaceError(message, hint=hint, code="oauth_failed", status=502)


class _Store:
    """A server's records, as the SDK's `OAuthStore`."""

    def __init__(self, records: LoginRecords) -> None:
        self._records = records

    async def read(self, key: str) -> str | None:
        value = await anyio.to_thread.run_sync(self._records.get, key)
        self._records.secrets |= secrets_in(json.loads(value or "{}"))
        return value

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        return await self.read(_name(key))

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        self._records.secrets |= secrets_in(json.loads(value or "{}"))
        return await anyio.to_thread.run_sync(self._records.swap, _name(key), expected, value, ttl)


def _name(key: oauth.StoreKey) -> str:
    return TOKENS if key.kind == TOKENS else f"{key.kind}:{key}"


class _Steps(oauth.OAuthSteps):
    async def select_scopes(
        self, ctx: oauth.StepContext, discovery: oauth.Discovery, /
    ) -> list[str]:
        """Agents work while nobody is there, so chosen scopes ask for a refresh token too."""
        scopes = await super().select_scopes(ctx, discovery)
        offered = "offline_access" in discovery.authorization_server.scopes_supported
        if scopes and offered and not ctx.settings.grant and "offline_access" not in scopes:
            scopes.append("offline_access")
        return scopes


@lru_cache(maxsize=16)  # the SDK asks for the settings at each request, and RSA keys load slowly
def _signer(client_id: str, pem: str) -> oauth.AssertionProvider:
    """Proves that a client has its private key, as `private_key_jwt` asks."""
    try:
        key = load_pem_private_key(pem.encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if isinstance(key, rsa.RSAPrivateKey):
        algorithm = "RS256"
    elif isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name == "secp256r1":
        algorithm = "ES256"
    else:
        raise oauth.OAuthError("the client's private key is not an unencrypted RSA or P-256 key")

    async def sign(audience: str) -> str:
        now = int(time.time())
        claims = {"iss": client_id, "sub": client_id, "aud": audience, "jti": str(uuid.uuid4())}
        return jwt.encode(claims | {"iat": now, "exp": now + 300}, pem, algorithm)

    return sign
