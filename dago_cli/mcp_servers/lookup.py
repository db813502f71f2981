"""Finding the server that a user or a document means."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from dago_cli.core.errors import DagoError, NotFoundError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import McpServer, shown_url
from dago_cli.core.stdio import is_stdio, stdio_url
from dago_cli.core.urls import hide_url_secrets, url_key
from dago_cli.workspace.registry import Registry


def find_server(servers: Sequence[McpServer], text: str) -> McpServer:
    """By id, unique name or URL. A URL may be given as dago shows it, with its secrets masked."""
    key = url_key(text)
    found = (
        [server for server in servers if server.id == text]
        or [server for server in servers if server.name == text or url_key(server.url) == key]
        or [server for server in servers if server.is_at(text)]
    )
    if not found:
        raise NotFoundError(
            f"No MCP server has the id, name or URL {shown_url(text)}.",
            hint=f"`{suggest('mcp-servers list')}` shows the registered ones.",
        )
    if len(found) > 1:
        raise ambiguous(shown_url(text), found, hint="Name one by its id.")
    return found[0]


def stdio_url_for(name: str, servers: Sequence[McpServer]) -> str | None:
    """The URL of the stdio server that has this name or would get it. None if the name is taken."""
    named = next((server for server in servers if server.name == name), None)
    if named is None:
        return stdio_url(name)
    return named.url if is_stdio(named.url) else None


def with_public_urls(document: Mapping[str, Any], registry: Registry) -> Mapping[str, Any]:
    """A service's document without the secrets that a deploy filled into its MCP URLs."""
    text = json.dumps(document, ensure_ascii=False)
    if hide_url_secrets(text) == text:
        return document
    for server in sorted(registry.list(), key=lambda server: -len(server.url)):
        text = text.replace(server.url, server.public_url)
    masked: Mapping[str, Any] = json.loads(text)
    return masked


def ambiguous(text: str, candidates: Sequence[McpServer], *, hint: str) -> DagoError:
    rows = [f"    {server.id}  {server.name}  {server.shown_url}" for server in candidates]
    return DagoError(
        "\n".join([f"{text} matches {len(candidates)} MCP servers:", *rows]),
        hint=hint,
        code="ambiguous",
        details={"candidates": [server.as_json() for server in candidates]},
    )
