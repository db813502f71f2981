"""Adding a server at most once, and working out what a change to one would do."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from urllib.parse import urlsplit

from dago_cli.core.errors import DagoError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import Headers, McpServer, server_at, shown_url
from dago_cli.core.mcp_rules import origin
from dago_cli.core.urls import url_key
from dago_cli.workspace.registry import Registry


@dataclass(frozen=True)
class Edit:
    """A change to a server. None leaves that part alone."""

    server: McpServer
    url: str | None = field(default=None, repr=False)
    headers: Headers | None = None
    auth_type: str | None = None
    name: str | None = None
    forward_user: bool | None = None

    @property
    def moves(self) -> bool:
        """Whether the URL by which agents know the server goes away."""
        return self.url is not None and not self.server.is_at(self.url)

    @property
    def breaks_references(self) -> bool:
        """Agents know a server whose URL holds a secret by its name too."""
        renamed = replace(self.server, name=self.name or self.server.name)
        return self.moves or renamed.public_url != self.server.public_url

    @property
    def changes_origin(self) -> bool:
        return self.url is not None and origin(self.url) != origin(self.server.url)

    @property
    def moved(self) -> McpServer:
        return replace(
            self.server, name=self.name or self.server.name, url=self.url or self.server.url
        )

    @property
    def risks(self) -> list[str]:
        """What the user has to agree to."""
        server = self.server
        signed_in = server.login is not None and server.login.state == "signed_in"
        stays = self.url in (None, server.url) and self.auth_type in (None, server.auth_type)
        ends_login = [f"end the login to {server.name}"] if signed_in and not stays else []
        return [*self._header_risks, *ends_login]

    @property
    def _header_risks(self) -> list[str]:
        """A stored header is lost, or goes to another origin."""
        server = self.server
        stored = server.hidden_headers if server.headers is None else tuple(server.headers)

        def headers(names: Sequence[str] | None) -> str:
            which = "that the workspace hides" if names is None else f"({', '.join(names)})"
            return f"the stored headers of {server.name} {which}"

        if self.headers is None:
            follows = self.changes_origin and stored != ()
            return [f"send {headers(stored)} to {origin(self.url or '')}"] if follows else []
        kept = {key.lower() for key in self.headers}
        lost = None if stored is None else [key for key in stored if key.lower() not in kept]
        return [] if lost == [] else [f"remove {headers(lost)}"]

    @property
    def differences(self) -> list[str]:
        """What changes, in words that hold no secret. Empty if nothing does."""
        server, found = self.server, []
        if self.name not in (None, server.name):
            found.append(f"name: {server.name} -> {self.name}")
        if self.url not in (None, server.url):
            before, after = server.shown_url, shown_url(self.url or "")
            found.append("url: a hidden value" if before == after else f"url: {before} -> {after}")
        if self.auth_type not in (None, server.auth_type):
            found.append(f"auth type: {server.auth_type} -> {self.auth_type}")
        if self.forward_user not in (None, server.forward_user):
            found.append(f"forward user: {'off -> on' if self.forward_user else 'on -> off'}")
        if self.headers is not None:
            found += _header_differences(server.headers, self.headers)
        return found

    def apply(self, registry: Registry) -> McpServer:
        return registry.update(
            self.server,
            name=self.name,
            url=self.url,
            headers=self.headers,
            auth_type=self.auth_type,
            forward_user=self.forward_user,
        )


def question_about(steps: Sequence[str]) -> str | None:
    text = "; ".join(dict.fromkeys(steps))
    return f"{text[0].upper()}{text[1:]}?" if text else None


def default_name(url: str) -> str:
    return urlsplit(url).hostname or shown_url(url)


def free_name(url: str, servers: Sequence[McpServer]) -> str:
    """The host. If that is taken, the port or the path is added, and at last a number."""
    taken, host = {server.name for server in servers}, default_name(url)
    parts = urlsplit(shown_url(url))  # so that a key in the path stays out of the name
    words = [w for w in re.findall(r"[\w.]+", parts.path) if w not in ("mcp", "sse")][:3]
    closer = "-".join([host, *([str(parts.port)] if parts.port else []), *words])[:200]
    numbered = (f"{closer}-{number}" for number in count(2))
    return next(name for name in chain([host, closer], numbered) if name not in taken)


def add_server(
    registry: Registry,
    *,
    name: str | None,
    url: str,
    headers: Headers,
    auth_type: str,
    forward_user: bool = False,
) -> tuple[McpServer, bool]:
    """The server, and whether this call registered it."""

    def among(servers: Sequence[McpServer]) -> McpServer | None:
        return _same_server(servers, name, url, headers, auth_type, forward_user)

    if server := among(servers := registry.list()):
        return server, False
    try:
        created = registry.create(
            name=name or free_name(url, servers),
            url=url,
            headers=headers,
            auth_type=auth_type,
            forward_user=forward_user,
        )
        return created, True
    except WorkspaceError as error:
        if error.status == 409 and (server := among(registry.list())):  # someone was quicker
            return server, False
        raise


def require_free_url(servers: Sequence[McpServer], edit: Edit) -> None:
    """Refuse to move a server to a URL that another has.

    Two servers at one URL would leave it to chance whose headers an agent gets.
    """
    if edit.moves and (other := server_at(servers, edit.url or "")):
        raise DagoError(
            f"The MCP server {other.name} ({other.id}) already has the URL {other.shown_url}.",
            hint="Update that server instead, or delete it first.",
            code="server_exists",
        )


def require_free_name(servers: Sequence[McpServer], edit: Edit) -> None:
    if any(other.name == edit.name != edit.server.name for other in servers):
        raise DagoError(f"Another MCP server has the name {edit.name}.", code="server_exists")


def _same_server(
    servers: Sequence[McpServer],
    name: str | None,
    url: str,
    headers: Headers,
    auth_type: str,
    forward_user: bool,
) -> McpServer | None:
    """The server that is already what was asked for. Raises if another is in its way."""
    rivals = [server for server in servers if url_key(server.url) == url_key(url)]
    rivals = rivals or [server for server in servers if server.name == name]
    clashes = []
    for server in rivals:
        other_url = None if url_key(server.url) == url_key(url) else url
        # `connect` makes an OAuth server of one that was added without credentials.
        wanted = None if server.login and not headers else auth_type
        comparable = None if server.headers is None else headers
        differences = Edit(
            server, other_url, comparable, wanted, name, forward_user or None
        ).differences
        if not differences:
            return server
        clashes.append((server, differences))
    if not clashes:
        return None
    server, differences = min(clashes, key=lambda clash: len(clash[1]))
    raise DagoError(
        f"The MCP server {server.name} already exists and was left alone. What you gave differs:"
        + "".join(f"\n  {difference}" for difference in differences),
        hint=f"Change it with `{suggest('mcp-servers update', server.id)}`"
        + (
            ". A URL is registered once."
            if url_key(server.url) == url_key(url)
            else ", or give the new server another --name."
        ),
        code="server_exists",
        details={"server": server.as_json(), "differences": differences},
    )


def _header_differences(stored: Headers | None, wanted: Headers) -> list[str]:
    if stored is None:
        return [f"headers: replaced by {', '.join(wanted) or 'none'} (the stored ones are hidden)"]
    before = {key.lower(): secret.value.strip() for key, secret in stored.items()}
    found = [
        f"header {key}: {'new value' if key.lower() in before else 'added'}"
        for key, secret in wanted.items()
        if before.get(key.lower()) != secret.value
    ]
    kept = {key.lower() for key in wanted}
    return found + [f"header {key}: removed" for key in stored if key.lower() not in kept]
