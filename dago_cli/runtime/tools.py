"""The granted MCP tools, as the harness takes them."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, StructuredTool

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.mcp import McpServer, McpTool, server_at, shown_url
from dago_cli.core.urls import BUILTIN_SERVER
from dago_cli.runtime.blueprint import Grant, cannot_run
from dago_cli.runtime.hooks import Hooks, McpCall
from dago_cli.runtime.mcp_session import McpSession


class Toolbox:
    """The tools of one run. All roles share one session with each server, until `close`."""

    def __init__(self, servers: Sequence[McpServer], hooks: Hooks) -> None:
        self._servers = servers
        self._hooks = hooks
        self._sessions: dict[str, McpSession] = {}

    async def load(self, grants: Collection[Grant]) -> dict[Grant, BaseTool]:
        """A tool for each grant and for nothing else that the servers offer."""
        known = dict(self._hooks.definitions)
        unknown = [grant for grant in grants if grant not in known]
        sessions = {url: self._session(url) for url in sorted({grant.url for grant in unknown})}
        asked = (_define(s, [g for g in unknown if g.url == url]) for url, s in sessions.items())
        for found in await asyncio.gather(*asked):
            known |= found
        return {grant: self._tool(grant, known[grant]) for grant in grants}

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions.values()))

    def _session(self, url: str) -> McpSession:
        if url not in self._sessions:
            self._sessions[url] = McpSession(server_for(url, self._servers))
        return self._sessions[url]

    def _tool(self, grant: Grant, definition: McpTool) -> BaseTool:
        repeatable = definition.read_only or definition.annotations.get("idempotentHint") is True

        async def call(arguments: dict[str, Any], call_id: str) -> ToolMessage:
            # A call's id alone may come again, in a later step or in a subagent.
            place = ensure_config()["metadata"].get("langgraph_checkpoint_ns")
            result = await self._hooks.around_call(
                McpCall(f"{place}:{call_id}", grant, arguments, repeatable),
                lambda: self._session(grant.url).call(grant.name, arguments),
            )
            content: Any = result.content
            status = "error" if result.failed else "success"
            return ToolMessage(content, name=grant.alias, tool_call_id=call_id, status=status)

        origin = ""
        if grant.alias != grant.name:
            server = server_at(self._servers, grant.url)
            origin = f"The `{grant.name}` tool of {server.name if server else 'an MCP server'}. "
        return _VerbatimTool(
            name=grant.alias,
            description=origin + definition.description,
            args_schema=_arguments(definition.input_schema),
            coroutine=call,
        )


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


async def _define(session: McpSession, grants: Sequence[Grant]) -> dict[Grant, McpTool]:
    try:
        offered = {tool.name: tool for tool in await session.tools()}
    except WorkspaceError as error:
        hint = "Check that it runs, and that it is registered with the right headers."
        raise WorkspaceError(error.message, hint=hint, code=error.code, status=424) from None
    if missing := sorted({grant.name for grant in grants} - offered.keys()):
        raise cannot_run(
            f"The MCP server at {session.server.shown_url} has no tool named {', '.join(missing)}.",
            hint="Correct tools.json.",
        )
    return {grant: offered[grant.name] for grant in grants}


def _arguments(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Spells out two defaults of JSON Schema that providers do not assume."""
    properties = dict(schema.get("properties") or {})
    for name, value in properties.items():
        kinds = value.get("type") if isinstance(value, dict) else None
        is_object = "object" in (kinds if isinstance(kinds, list) else [kinds])
        if is_object and not (value.get("properties") or "unevaluatedProperties" in value):
            properties[name] = {"additionalProperties": True, **value}
    return {"type": "object", **schema, "properties": properties}


class _VerbatimTool(StructuredTool):
    """Passes arguments on as one value.

    LangChain would take those named `config`, `run_manager` or `self` for its own, and the server
    would not get what was approved.
    """

    async def arun(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        whole = {"arguments": tool_input, "call_id": kwargs["tool_call_id"]}
        return await super().arun(whole, *args, **kwargs)
