"""Asking an MCP server for its tools from this machine, where the workspace cannot."""

from __future__ import annotations

from collections.abc import Sequence

from dago_cli.core.errors import MissingExtraError
from dago_cli.core.mcp import McpServer, McpTool


def ask_server(server: McpServer) -> Sequence[McpTool]:
    try:
        from dago_cli.runtime.mcp_client import list_tools
    except ImportError as cause:
        raise MissingExtraError("Speaking MCP from this machine", "local") from cause
    return list_tools(server)
