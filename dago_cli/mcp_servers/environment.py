"""An environment's share of a registry, which other environments may use too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dago_cli.core.mcp import McpServer
from dago_cli.mcp_servers.expand import Wanted
from dago_cli.project.model import ProjectRef


def servers_of_others(
    home: ProjectRef, wanted: Sequence[Wanted], servers: Sequence[McpServer]
) -> list[McpServer]:
    """Those at a URL that this environment replaces, or that another puts in a shared one's place.

    They often have the name of an entry, and must not be taken for it and moved.
    """
    if home.environment is None:
        return []
    own = home.environment.mcp_urls
    urls = [*own, *(url for e in home.policy.environments.values() for url in e.mcp_urls.values())]
    used = [*own.values(), *(want.url for want in wanted)]
    return [s for s in servers if any(map(s.is_at, urls)) and not any(map(s.is_at, used))]


def named_apart(wanted: Sequence[Wanted], others: Sequence[McpServer], env: str) -> list[Wanted]:
    taken = {server.name for server in others}
    return [replace(w, name=f"{w.name}-{env}") if w.name in taken else w for w in wanted]
