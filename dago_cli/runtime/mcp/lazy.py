"""Asking an MCP server for its tools, or signing in to it, with the SDK loaded only then."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dago_cli.core.errors import MissingExtraError
from dago_cli.core.mcp import McpServer, McpTool
from dago_cli.core.oauth import LoginRecords

if TYPE_CHECKING:
    from dago_cli.runtime.mcp.sign_in import SignIn


def ask_server(server: McpServer) -> Sequence[McpTool]:
    try:
        from dago_cli.runtime.mcp.client import list_tools
    except ImportError as cause:
        raise MissingExtraError("Speaking MCP from this machine", "local") from cause
    return list_tools(server)


def sign_in_to(server: McpServer, records: LoginRecords, caller: str | None = None) -> SignIn:
    try:
        from dago_cli.runtime.mcp.sign_in import SignIn
    except ImportError as cause:
        raise MissingExtraError("Signing in to an MCP server", "local") from cause
    return SignIn(server, records, caller)
