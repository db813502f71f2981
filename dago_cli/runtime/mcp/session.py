"""The one session that a run keeps with an MCP server, and what a failed call tells the model."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Mapping
from typing import Any

import httpx2
from mcp import ConnectionClosedError, MCPError, SessionNotFoundError, types
from mcp.client.oauth import OAuthError

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.mcp import McpServer, McpTool
from dago_cli.core.secret import scrub
from dago_cli.runtime.blocks import text_block
from dago_cli.runtime.hooks import MAY_HAVE_RUN, OUTCOME_UNKNOWN, ToolResult
from dago_cli.runtime.mcp import client as mcp_client
from dago_cli.runtime.mcp.oauth import explain
from dago_cli.runtime.mcp.replies import TOO_LARGE
from dago_cli.runtime.mcp.results import read_result
from dago_cli.runtime.mcp.stdio import ServerProcess

CALL_SECONDS = 300.0
_CLOSE_SECONDS = 1.0

RESTARTED = "[The session with this server had ended. This is a new one, without its state.]"

# How the SDK's own errors begin when a request was taken and no reply can be read.
_NO_REPLY = ("SSE stream", "Unexpected content type", "server answered a request with 202")


class McpSession:
    """Opens on first use, and again if the server ends it."""

    def __init__(self, server: McpServer) -> None:
        self.server = server
        self._links: list[_Link] = []
        self._told: _Link | None = None  # the link that the model's last result came from

    async def tools(self) -> tuple[McpTool, ...]:
        """Raises WorkspaceError."""
        return (await self._link().opened())[1]

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        link = self._link()
        result, turned_away = await link.call(name, arguments)
        if turned_away:
            link = self._link()
            result, _ = await link.call(name, arguments)
        if not link.ended.is_set():
            before, self._told = self._told, link
            if before not in (None, link):
                return _with_note(result, RESTARTED)
        return result

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in self._links))

    def _link(self) -> _Link:
        if not self._links or self._links[-1].is_over:
            self._links.append(_Link(self.server))
        return self._links[-1]


class _Link:
    """A connection in a task of its own, because the SDK cancels the task whose transport fails."""

    def __init__(self, server: McpServer) -> None:
        self.ended = asyncio.Event()
        self._server = server
        self._process = ServerProcess(server)  # started only for a stdio server
        self._ready = asyncio.Event()
        self._opened: mcp_client.Opened | WorkspaceError = WorkspaceError("The run is over.")
        self._task = asyncio.create_task(self._hold(server))

    @property
    def is_over(self) -> bool:
        return self.ended.is_set() or self._process.has_ended

    async def _hold(self, server: McpServer) -> None:
        try:
            async with mcp_client.connected(server, self._process) as self._opened:
                self._ready.set()
                await self.ended.wait()
        except WorkspaceError as error:
            self._opened = error
        except Exception:
            pass  # the calls under way report it
        finally:
            self.ended.set()
            self._ready.set()

    async def opened(self) -> mcp_client.Opened:
        await self._ready.wait()
        if isinstance(self._opened, WorkspaceError):
            raise self._opened
        return self._opened

    async def call(self, name: str, arguments: Mapping[str, Any]) -> tuple[ToolResult, bool]:
        """The result, and whether the server refused the session, and so did not run the call."""
        try:
            client, _ = await self.opened()
        except WorkspaceError as error:
            return _not_sent(error), False
        with mcp_client.watching() as statuses:
            try:
                async with asyncio.timeout(CALL_SECONDS):
                    result = await client.call_tool(name, dict(arguments))
            except Exception as cause:
                if isinstance(refusal := mcp_client.root_cause(cause), OAuthError):
                    return _not_sent(explain(refusal, self._server)), False
                if self._process.has_ended:
                    self.ended.set()
                    said = f"The server's command ended. {MAY_HAVE_RUN}{self._process.last_words}"
                    return ToolResult(said, True), False
                status = statuses[-1] if statuses else 0
                if turned_away := _is_forgotten(cause, status):
                    self.ended.set()
                return _failure(cause, status), turned_away
        return _without(self._server.tokens, read_result(result)), False

    async def close(self) -> None:
        """Lets the server hear of the end, but holds up no run for that."""
        self.ended.set()
        try:
            if self._ready.is_set():
                await asyncio.wait([self._task], timeout=_CLOSE_SECONDS)
        finally:
            self._task.cancel()


def _is_forgotten(cause: Exception, status: int) -> bool:
    """The specification says 404. Servers built on its TypeScript examples say 400."""
    if status == 404:
        return isinstance(cause, SessionNotFoundError | ConnectionClosedError)
    return status == 400 and "session" in str(cause).lower()


def _not_sent(error: WorkspaceError) -> ToolResult:
    return ToolResult(f"The call was not sent. {error.message} {error.hint or ''}".strip(), True)


def _without(tokens: frozenset[str], result: ToolResult) -> ToolResult:
    """A server may echo the request's token, and a thread has more readers than a login."""
    if isinstance(result.content, str):
        return ToolResult(scrub(result.content, tokens), result.failed)
    blocks = [b | {"text": scrub(b["text"], tokens)} if "text" in b else b for b in result.content]
    return ToolResult(blocks, result.failed)


def _failure(cause: Exception, status: int) -> ToolResult:
    if isinstance(cause.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout) and not status:
        return ToolResult("The call was not sent, because the server cannot be reached.", True)
    if isinstance(cause, TimeoutError):
        return ToolResult(f"No reply came within {CALL_SECONDS:g} seconds. {MAY_HAVE_RUN}", True)
    if TOO_LARGE in str(cause):
        return ToolResult(f"The server took the call, but {TOO_LARGE}. {MAY_HAVE_RUN}", True)
    if status in (401, 403):
        return ToolResult(f"The server refused access (HTTP {status}). Do not try again.", True)
    # A parser's message quotes a piece of the reply, and a piece of a secret cannot be masked.
    if not isinstance(cause, MCPError) or cause.code == types.PARSE_ERROR:
        return OUTCOME_UNKNOWN
    if isinstance(cause, ConnectionClosedError) and not 400 <= status < 500:
        return OUTCOME_UNKNOWN
    where = f"HTTP {status}" if status >= 300 else f"error {cause.code}"
    said = f"The call failed ({where}): {cause.message}"
    if cause.data is not None:
        said += f"\nDetails: {json.dumps(cause.data, ensure_ascii=False)}"
    # A gateway answers 5xx for a server that still works.
    doubt = status >= 500 or cause.message.startswith(_NO_REPLY)
    return ToolResult(f"{said}\n{MAY_HAVE_RUN}" if doubt else said, True)


def _with_note(result: ToolResult, note: str) -> ToolResult:
    if isinstance(result.content, str):
        return ToolResult(f"{note}\n{result.content}", result.failed)
    return ToolResult([text_block(note), *result.content], result.failed)
