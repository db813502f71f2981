"""The MCP servers for a folder that runs without being deployed."""

from __future__ import annotations

from collections.abc import Iterable

from dago_cli.core.mcp import McpServer, server_at
from dago_cli.core.mcp_rules import origin, url_fault
from dago_cli.core.stdio import is_stdio
from dago_cli.core.target import LOCAL, Target
from dago_cli.core.urls import BUILTIN_SERVER, is_masked
from dago_cli.providers.table import connect


def local_servers(urls: Iterable[str]) -> list[McpServer]:
    """A server for each URL, with the headers that the local workspace stores for it, if any.

    A stdio server is there only if the user has registered its command.
    """
    named = sorted(set(urls) - {BUILTIN_SERVER})
    wanted = [url for url in named if is_masked(url) or is_stdio(url) or not url_fault(url)]
    if not wanted:
        return []
    with connect(Target(LOCAL, name=LOCAL)) as workspace:
        known = workspace.registry.list()
    usable = [url for url in wanted if not is_stdio(url) or server_at(known, url)]
    return [server_at(known, url) or McpServer(id="", name=origin(url), url=url) for url in usable]
