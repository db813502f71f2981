"""A workspace's OAuth login to an MCP server, and what a sign-in asks for."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, Protocol

from dago_cli.core.secret import Secret

# The keys of the records that dago reads itself. The MCP SDK keeps others beside them.
SETTINGS = "settings"
TOKENS = "tokens"
GRANT_TOKENS = "grant_tokens"  # starts the key of the tokens that client credentials got

SIGN_IN_NEEDED = "sign_in_needed"  # the code of the error whose hint is a `connect` command

_SCOPE = re.compile(r"[!#-\[\]-~]{1,255}")


@dataclass(frozen=True)
class Login:
    """Whether a workspace is signed in to a server, as far as its stored tokens tell.

    `account` is whom the issuer named, and `connected_by` the API key that signed in. `port` is
    in the redirect URI of a client that the user registered, so the next sign-in needs it too.
    """

    state: Literal["signed_out", "signed_in", "lapsed"] = "signed_out"
    account: str | None = None
    connected_by: str | None = None
    issuer: str | None = None
    scopes: tuple[str, ...] = ()
    port: int | None = None

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"scopes": list(self.scopes)}

    def describe(self) -> str:
        if self.state == "signed_out":
            return "not signed in"
        words = "signed in" if self.state == "signed_in" else "lapsed, was signed in"
        if self.account:
            words += f" as {self.account}"
        if self.connected_by:
            words += f" by the key {self.connected_by}"
        return f"{words} (scopes: {' '.join(self.scopes)})" if self.scopes else words


class SignInRequest(NamedTuple):
    """What `connect` asks for. The browser is to come back to `port` on the user's loopback.

    Without a `client_id`, the client of the last sign-in is used, or else a new one is registered.
    `client_secret` may also be a private key in PEM form.
    """

    port: int
    scopes: tuple[str, ...] = ()
    force_new: bool = False
    client_id: str | None = None
    client_secret: Secret | None = None
    client_credentials: bool = False

    @property
    def fault(self) -> str | None:
        if not 0 <= self.port < 65536:
            return "A port is a number up to 65535."
        if not all(map(_SCOPE.fullmatch, self.scopes)):
            return "A scope is one word of up to 255 ASCII characters, with no quote or backslash."
        if self.client_secret and not self.client_id:
            return "A client secret needs a client id."
        if self.client_credentials and not self.client_secret:
            return "The client-credentials grant needs a client id and a secret."
        return None


class LoginRecords(Protocol):
    """Where one server's tokens and unfinished sign-ins are kept. Values are JSON objects.

    `secrets` gathers those that were read or written through this object, for masking.
    """

    secrets: set[str]

    def get(self, key: str) -> str | None: ...

    def swap(self, key: str, expected: str | None, value: str | None, ttl: int | None) -> bool:
        """Store `value` for `ttl` seconds, if the key still holds `expected`. None is no value."""


class MemoryRecords:
    """Records for one step in one thread, whose outcome is stored elsewhere or not at all."""

    def __init__(
        self, secrets: set[str] | None = None, values: Mapping[str, str] | None = None
    ) -> None:
        self.secrets = set() if secrets is None else secrets
        self._values: dict[str, str | None] = dict(values or {})

    def get(self, key: str) -> str | None:
        return self._values.get(key)

    def swap(self, key: str, expected: str | None, value: str | None, ttl: int | None) -> bool:
        if self.get(key) != expected:
            return False
        self._values[key] = value
        return True


def read_login(records: Mapping[str, str], now: float) -> Login:
    """The login that a server's records hold.

    It reads the public fields of the SDK's `StoredTokens`, so that a list need not load the SDK.
    """
    settings = json.loads(records.get(SETTINGS, "{}"))
    if settings.get("client_credentials"):
        granted = [json.loads(v) for key, v in records.items() if key.startswith(GRANT_TOKENS)]
        stored = granted[0] if granted else {}
        tokens = stored.get("tokens") or {"scopes": settings["scopes"] or ()}
        account, issuer, ran_out = settings["client_id"], settings["issuer"], False
    else:
        stored = json.loads(records.get(TOKENS, "{}"))
        if not (tokens := stored.get("tokens")):
            return Login()
        account, issuer = _account(tokens["extra"]), tokens["authorization_server"]["issuer"]
        ran_out = not tokens["refresh_token"] and (tokens["expires_at"] or now) < now
    refused = stored.get("failure") and stored["failure"]["kind"] != "unavailable"
    state: Literal["lapsed", "signed_in"] = "lapsed" if refused or ran_out else "signed_in"
    scopes = tuple(tokens["scopes"])
    return Login(state, account, settings.get("connected_by"), issuer, scopes, settings.get("port"))


def is_private_key(client_secret: str | None) -> bool:
    return (client_secret or "").startswith("-----BEGIN")


def secrets_in(record: Any) -> set[str]:
    """The tokens and client secrets anywhere in a record's JSON."""
    if not isinstance(record, dict):
        return set()
    found = set()
    for key, value in record.items():
        if isinstance(value, str) and key.endswith(("_token", "_secret")) and len(value) >= 4:
            found.add(value)
        found |= secrets_in(value)
    return found


def _account(token_response: Mapping[str, Any]) -> str | None:
    """Whom an OpenID Connect token names. It is only shown, so its signature does not matter."""
    try:
        claims = json.loads(
            base64.urlsafe_b64decode(token_response["id_token"].split(".")[1] + "==")
        )
        return str(claims.get("email") or claims.get("preferred_username") or claims["sub"])[:200]
    except (LookupError, ValueError, AttributeError, RecursionError):
        return None
