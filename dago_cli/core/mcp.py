"""Registered MCP servers and their tools, and what about them must stay secret."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote_plus

from dago_cli.core.oauth import Login, LoginRecords
from dago_cli.core.owners import Owner
from dago_cli.core.secret import MASK, Secret, api_key, scrub, suggests_credential
from dago_cli.core.stdio import StdioCommand
from dago_cli.core.urls import hide_path_keys, hide_url_secrets, is_masked, path_keys, url_key

Headers = Mapping[str, Secret]

HEADERS = "headers"
OAUTH = "oauth"

FORWARDED_HEADERS = ("Dago-Thread", "Dago-App", "Dago-User")

_PLAIN = re.compile(r"[A-Z]?[a-z_]{1,12}|[A-Z_]{1,12}|\d{1,5}")


@dataclass(frozen=True, kw_only=True)
class McpServer:
    """A registered MCP server.

    `headers` is None when the workspace withholds them: unknown, not empty.

    `allowed_hosts` is the limit of the workspace that connects to it; see `mcp_rules.host_fault`.
    `hidden_headers` names the withheld headers, where that much is known. `takes_public_url` means
    that the workspace itself finds the server by its `public_url`.

    `login` is None unless the server uses OAuth and the workspace tells. `login_records` holds its
    tokens, and is set only in the process that has them.

    With `forward_user`, a run tells the server whose thread it is on, in the headers `forwarded`.

    `command` starts a stdio server. It is set only in a process that may run it.
    """

    id: str
    name: str
    url: str = field(repr=False)
    auth_type: str = HEADERS
    headers: Headers | None = None
    can_invoke: bool = True
    oauth_provider_id: str | None = None
    command: StdioCommand | None = None
    forward_user: bool = False
    forwarded: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    created_at: datetime | None = None
    updated_at: datetime | None = None
    allowed_hosts: tuple[str, ...] = field(default=(), compare=False)
    hidden_headers: tuple[str, ...] | None = field(default=None, compare=False)
    takes_public_url: bool = field(default=False, compare=False)
    login: Login | None = field(default=None, compare=False)
    login_records: LoginRecords | None = field(default=None, compare=False, repr=False)

    @property
    def shown_url(self) -> str:
        return shown_url(self.url)

    @property
    def public_url(self) -> str:
        """The URL as files and output show it. If it is masked, the name tells servers apart."""
        if not is_masked(shown := self.shown_url):
            return self.url
        return f"{shown.partition('#')[0]}#{quote(self.name, safe='')}"

    def for_thread(self, thread_id: str, owner: Owner) -> McpServer:
        """The server as a run on this thread connects to it."""
        if not self.forward_user:
            return self
        pairs = zip(FORWARDED_HEADERS, (thread_id, *owner), strict=True)
        return replace(self, forwarded={name: value for name, value in pairs if value})

    def is_at(self, url: str) -> bool:
        """Whether the URL can mean this server. Either one may be masked."""
        if not (is_masked(url) or is_masked(self.url)):
            return url_key(url) == url_key(self.url)
        address, _, name = shown_url(url).partition("#")
        own, _, own_name = self.public_url.partition("#")
        return url_key(address) == url_key(own) and name in ("", own_name)

    @property
    def secrets(self) -> frozenset[str]:
        """All that is masked in an error."""
        values = self.command.variables if self.command else self.headers
        credentials = self.command.credentials if self.command else ()
        return secrets_of(self.url, values).union(self.tokens, credentials)

    @property
    def tokens(self) -> frozenset[str]:
        """What is masked even in a tool's result: OAuth's secrets, or a command's credentials.

        A credential that is a plain word or number, such as the password `postgres`, is left out.
        Masking it would garble results that only happen to hold it.
        """
        if self.command:
            found = {each for each in self.command.credentials if not _PLAIN.fullmatch(each)}
            return frozenset(found | {json.dumps(value)[1:-1] for value in found})
        return frozenset(self.login_records.secrets if self.login_records else ())

    def as_json(self) -> dict[str, Any]:
        """The server without its secrets."""
        hidden = [{"key": key, "value": MASK} for key in self.headers or ()]
        return {
            "id": self.id,
            "name": self.name,
            "url": self.shown_url,
            "auth_type": self.auth_type,
            "headers": None if self.headers is None else hidden,
            "command": self.command.as_json() if self.command else None,
            "forward_user": self.forward_user,
            "can_invoke": self.can_invoke,
            "oauth_provider_id": self.oauth_provider_id,
            "login": self.login.as_json() if self.login else None,
            "created_at": self.created_at,
            "updated_at": self.updated_at,
        }


@dataclass(frozen=True)
class McpTool:
    name: str
    description: str = ""
    input_schema: Mapping[str, Any] = field(default_factory=dict)
    annotations: Mapping[str, Any] = field(default_factory=dict)

    @property
    def read_only(self) -> bool:
        return self.annotations.get("readOnlyHint") is True

    def without(self, secrets: frozenset[str]) -> McpTool:
        """The tool with the secrets masked, should its server have echoed one."""
        # The name stays: agents call the tool by it, and `?tools=search` is no secret.
        return replace(
            self,
            description=scrub(self.description, secrets),
            input_schema=_scrub_json(self.input_schema, secrets),
            annotations=_scrub_json(self.annotations, secrets),
        )


@dataclass(frozen=True)
class AuthSession:
    """An OAuth sign-in. `status` is in upper case."""

    id: str
    status: str
    verification_url: str | None = field(default=None, repr=False)


def server_at(servers: Iterable[McpServer], url: str) -> McpServer | None:
    """The server that an agent means by this URL, preferring one that may be invoked."""
    found = [server for server in servers if server.is_at(url)]
    if is_masked(url) and len({url_key(server.url) for server in found}) > 1:
        return None  # a guess could call another account's server
    return max(found, key=lambda server: (server.can_invoke, server.url == url), default=None)


def shown_url(url: str) -> str:
    """Like `hide_url_secrets`, for one whole URL, whatever characters its query holds."""
    address, _, name = url.partition("#") if is_masked(url) else (url, "", "")
    base, mark, query = address.partition("?")
    parts = [part.partition("=") for part in query.split("&") if part]
    masked = "&".join(f"{key}={MASK}" if value.strip("=") else MASK for key, _, value in parts)
    return hide_url_secrets(hide_path_keys(base)) + mark + masked + (name and f"#{name}")


def header_value(key: str, value: str) -> Secret:
    """Wrap a header's value. A credential is also masked in all output from now on."""
    if suggests_credential(key):
        for part in _parts(value):
            api_key(part)
    return Secret(value)


def secrets_of(url: str | None, headers: Headers | None) -> frozenset[str]:
    """The header values and the URL's secrets, in each form in which a server may echo them."""
    pairs = [(key, secret.value) for key, secret in (headers or {}).items()]
    url = "" if url is None or is_masked(url) else url
    pairs += [("", key) for key in path_keys(url) if len(key) >= 12]
    for item in url.partition("?")[2].split("&"):
        key, _, value = item.partition("=")
        pairs += [(key, value or key), (key, unquote_plus(value or key))]
    # Masking a short value such as `true` or `eu` would garble ordinary words.
    return frozenset(
        form
        for key, value in pairs
        for part in _parts(value)
        if len(part) >= (4 if suggests_credential(key) else 8)
        for form in (part, quote(part, safe=""), json.dumps(part)[1:-1], repr(part)[1:-1])
    )


def hide_server_secrets(text: str, servers: Iterable[McpServer]) -> str:
    """Make a message about these servers, such as a health report, safe to show."""
    return hide_url_secrets(scrub(text, {s for server in servers for s in server.secrets}))


def _parts(value: str) -> set[str]:
    """The whole value, and the token alone of `Bearer TOKEN` or `name=TOKEN; other=...`."""
    tokens = {re.split(r"[ =](?=[^=])", piece.strip())[-1] for piece in value.split(";")}
    return {value, *tokens}


def _scrub_json(value: Any, secrets: frozenset[str]) -> Any:
    if isinstance(value, str):
        return scrub(value, secrets)
    if isinstance(value, Mapping):
        return {scrub(key, secrets): _scrub_json(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrub_json(item, secrets) for item in value]
    return value
