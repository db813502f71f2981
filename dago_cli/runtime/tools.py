"""The granted MCP tools, as the harness takes them."""

from __future__ import annotations

import asyncio
import logging
import warnings
from collections.abc import Collection, Sequence
from typing import Any

from fastmcp import Client
from fastmcp.client.transports import StreamableHttpTransport
from langchain_core.tools import BaseTool, StructuredTool

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.mcp import McpServer, hide_server_secrets, server_at, shown_url
from dago_cli.core.urls import BUILTIN_SERVER
from dago_cli.runtime import mcp_client
from dago_cli.runtime.blueprint import Grant, cannot_run

with warnings.catch_warnings(action="ignore"):  # it calls itself a beta on import
    from langchain.mcp import as_langchain_tool

CALL_SECONDS = 300.0

# fastmcp prints its log by itself, and that quotes URLs and what servers say.
logging.getLogger("fastmcp").handlers = [logging.NullHandler()]
logging.getLogger("fastmcp").propagate = False


async def load_tools(
    grants: Collection[Grant], servers: Sequence[McpServer]
) -> dict[Grant, BaseTool]:
    """A tool for each grant and for nothing else that the servers offer."""
    urls = sorted({grant.url for grant in grants})
    wanted = [(server_for(url, servers), [g for g in grants if g.url == url]) for url in urls]
    found = await asyncio.gather(*(_load(server, its_grants) for server, its_grants in wanted))
    return {grant: tool for tools in found for grant, tool in tools.items()}


def server_for(url: str, servers: Sequence[McpServer]) -> McpServer:
    if server := server_at(servers, url):
        return server
    if url == BUILTIN_SERVER:
        raise cannot_run(
            f"The agent uses LangSmith's built-in tools ({url}), which only run there.",
            hint="Take them out of tools.json, or use a LangSmith workspace.",
        )
    raise cannot_run(
        f"The agent uses the MCP server at {shown_url(url)}, which is not registered.",
        hint="Register it with `dago mcp-servers add -w local`.",
    )


async def _load(server: McpServer, grants: Sequence[Grant]) -> dict[Grant, BaseTool]:
    transport = StreamableHttpTransport(
        server.url,
        httpx_client_factory=lambda *_, **__: mcp_client.http_client(server, timeout=CALL_SECONDS),
        max_sse_event_size=16 * 1024 * 1024,
    )
    client = Client(transport, timeout=CALL_SECONDS)
    try:
        async with asyncio.timeout(mcp_client.TIME_LIMIT), client:
            offered = {tool.name: tool for tool in await client.list_tools()}
    except Exception as cause:
        reason = hide_server_secrets(str(cause), [server]) or "it gave no answer in time"
        raise WorkspaceError(
            f"The MCP server at {server.shown_url} did not list its tools: {reason[:300]}",
            hint="Check that it runs, and that it is registered with the right headers.",
            code="mcp_server",
            status=424,
        ) from None  # the cause may quote a header
    if missing := sorted({grant.name for grant in grants} - offered.keys()):
        raise cannot_run(
            f"The MCP server at {server.shown_url} has no tool named {', '.join(missing)}.",
            hint="Correct tools.json.",
        )
    return {
        grant: _granted(await as_langchain_tool(offered[grant.name], client), grant, server)
        for grant in grants
    }


class _VerbatimTool(StructuredTool):
    """Passes arguments on as one value.

    LangChain would take those named `config`, `run_manager` or `self` for its own, and the server
    would not get what was approved.
    """

    async def arun(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        return await super().arun({"arguments": tool_input}, *args, **kwargs)


def _granted(tool: Any, grant: Grant, server: McpServer) -> BaseTool:
    async def call(arguments: dict[str, Any]) -> Any:
        return await tool.coroutine(**arguments)

    origin = f"The `{grant.name}` tool of {server.name}. " if grant.alias != grant.name else ""
    return _VerbatimTool(
        name=grant.alias,
        description=origin + tool.description,
        args_schema=tool.args_schema,
        coroutine=call,
        response_format=tool.response_format,
        handle_tool_error=tool.handle_tool_error,
    )
