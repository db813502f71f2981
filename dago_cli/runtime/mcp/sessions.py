"""The MCP sessions of one run."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dago_cli.core.mcp import McpServer
from dago_cli.runtime.blueprint import server_for

if TYPE_CHECKING:
    from dago_cli.runtime.mcp.session import McpSession


class Sessions:
    """A run's sessions, by URL.

    All roles of a run share one session with each server, until `close`.
    """

    def __init__(self, servers: Sequence[McpServer]) -> None:
        self.servers = servers
        self._sessions: dict[str, McpSession] = {}

    def at(self, url: str) -> McpSession:
        from dago_cli.runtime.mcp.session import McpSession  # it loads the MCP SDK

        if url not in self._sessions:
            self._sessions[url] = McpSession(server_for(url, self.servers))
        return self._sessions[url]

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions.values()))
