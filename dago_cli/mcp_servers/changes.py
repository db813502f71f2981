"""Adding a server at most once, and working out what a change to one would do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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

    @property
    def moves(self) -> bool:
        """Whether the URL by which agents know the server goes away."""
        return self.url is not None and not self.server.is_at(self.url)

    @property
    def changes_origin(self) -> bool:
        return self.url is not None and origin(self.url) != origin(self.server.url)

    @property
    def moved(self) -> McpServer:
        return replace(self.server, url=self.url or self.server.url)

    @property
    def risks(self) -> list[str]:
        """What the user has to agree to: a stored header is lost, or goes to another origin."""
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
        if self.url not in (None, server.url):
            before, after = server.shown_url, shown_url(self.url or "")
            found.append("url: a hidden value" if before == after else f"url: {before} -> {after}")
        if self.auth_type not in (None, server.auth_type):
            found.append(f"auth type: {server.auth_type} -> {self.auth_type}")
        if self.headers is not None:
            found += _header_differences(server.headers, self.headers)
        return found

    def apply(self, registry: Registry) -> McpServer:
        return registry.update(
            self.server, url=self.url, headers=self.headers, auth_type=self.auth_type
        )


def question_about(steps: Sequence[str]) -> str | None:
    text = "; ".join(dict.fromkeys(steps))
    return f"{text[0].upper()}{text[1:]}?" if text else None


def default_name(url: str) -> str:
    return urlsplit(url).hostname or shown_url(url)


def add_server(
    registry: Registry, *, name: str | None, url: str, headers: Headers, auth_type: str
) -> tuple[McpServer, bool]:
    """The server, and whether this call registered it. The name defaults to the host."""

    def existing() -> McpServer | None:
        return _same_server(registry.list(), name, url, headers, auth_type)

    if server := existing():
        return server, False
    try:
        named = name or default_name(url)
        return registry.create(name=named, url=url, headers=headers, auth_type=auth_type), True
    except WorkspaceError as error:
        if error.status == 409 and (server := existing()):  # someone else was quicker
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


def _same_server(
    servers: Sequence[McpServer], name: str | None, url: str, headers: Headers, auth_type: str
) -> McpServer | None:
    """The server that is already what was asked for. Raises if another is in its way."""
    rivals = [server for server in servers if url_key(server.url) == url_key(url)]
    rivals = rivals or [server for server in servers if server.name == (name or default_name(url))]
    clashes = []
    for server in rivals:
        other_url = None if url_key(server.url) == url_key(url) else url
        comparable = None if server.headers is None else headers
        differences = Edit(server, other_url, comparable, auth_type).differences
        if name not in (None, server.name):
            differences.insert(0, f"name: {server.name} -> {name}")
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
            ". A server cannot be renamed, and a URL is registered once."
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
