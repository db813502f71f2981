"""Speaking MCP to a registered server, over streamable HTTP. Needs the `local` extra."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.mcp import McpServer, McpTool, hide_server_secrets
from dago_cli.system.tasks import Task

TIME_LIMIT = 20.0
MAX_TOOLS = 5000
_MAX_EVENT_BYTES = 16 * 1024 * 1024

_log = logging.getLogger(__name__)

# The SDK's log quotes URLs and replies, and Python would print its warnings unasked.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


def http_client(server: McpServer, *, timeout: float) -> httpx2.AsyncClient:
    """A client that sends the stored headers. The SDK follows redirects within the origin only."""
    return httpx2.AsyncClient(
        headers={key: secret.value.strip() for key, secret in (server.headers or {}).items()},
        timeout=timeout,
        # Plain HTTP means loopback, and a proxy would get the headers in the clear.
        trust_env=server.url.lower().startswith("https:"),
    )


@asynccontextmanager
async def connected(server: McpServer, http: httpx2.AsyncClient) -> AsyncIterator[Client]:
    """An MCP session over `http`, which is closed with it."""
    transport = streamable_http_client(
        server.url, http_client=http, max_sse_event_size=_MAX_EVENT_BYTES
    )
    async with http, Client(transport, cache=None) as client:
        yield client


def list_tools(server: McpServer) -> tuple[McpTool, ...]:
    """Ask the server for its tools. Raises WorkspaceError."""
    _log.debug("MCP tools/list %s", server.shown_url)
    # On a thread of its own, since the caller's may already run an event loop.
    return Task(lambda: anyio.run(_list_tools, server)).result()


async def _list_tools(server: McpServer) -> tuple[McpTool, ...]:
    statuses: list[int] = []

    async def note_status(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            statuses.append(response.status_code)

    try:
        http = http_client(server, timeout=TIME_LIMIT)
        http.event_hooks["response"].append(note_status)
        with anyio.fail_after(TIME_LIMIT):
            async with connected(server, http) as client:
                tools = await _every_page(client)
    except Exception as cause:
        status = statuses[-1] if statuses else 0
        reason = hide_server_secrets(_reason(cause, status, server), [server])
        raise WorkspaceError(
            f"The MCP server at {server.shown_url} did not list its tools: {reason[:300]}",
            code="mcp_server",
            status=502,
        ) from None  # the cause may quote a header
    secrets = server.secrets
    return tuple(tool.without(secrets) for tool in tools)


async def _every_page(client: Client) -> list[McpTool]:
    tools: list[McpTool] = []
    cursor = None
    while len(tools) <= MAX_TOOLS:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            hints = tool.annotations
            marks = hints.model_dump(by_alias=True, exclude_none=True) if hints else {}
            tools.append(McpTool(tool.name, tool.description or "", tool.input_schema, marks))
        if not (cursor := page.next_cursor):
            return tools
    raise WorkspaceError(f"it has more than {MAX_TOOLS:,}.")


def _reason(cause: BaseException, status: int, server: McpServer) -> str:
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    if isinstance(cause, TimeoutError | httpx2.TimeoutException):
        return f"it gave no answer within {TIME_LIMIT:g} seconds."
    if isinstance(cause, httpx2.ConnectError):
        return f"it cannot be reached ({cause})."
    if status in (401, 403) and not server.headers:
        return f"it wants a key (HTTP {status}), and no header is stored for it."
    if status in (401, 403):
        return f"it refused the stored headers (HTTP {status})."
    if 300 <= status < 400:
        return f"it redirects elsewhere (HTTP {status}), and stored headers do not follow."
    if status >= 400:
        return f"it answered HTTP {status} ({cause})."
    if isinstance(cause, MCPError | WorkspaceError) and "Failed to parse" not in str(cause):
        return str(cause)
    # A parser's message quotes a piece of the reply, and a piece of a secret cannot be masked.
    return f"its answer was cut off or is not MCP ({type(cause).__name__})."
