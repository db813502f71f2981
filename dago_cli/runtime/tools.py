"""The granted MCP tools, as the harness takes them."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool

from dago_cli.core.errors import WorkspaceError, cannot_run
from dago_cli.core.mcp import McpServer, McpTool, server_at
from dago_cli.runtime.blueprint import Grant
from dago_cli.runtime.hooks import McpCall, ToolResult
from dago_cli.runtime.mcp.sessions import Sessions
from dago_cli.runtime.models.tool_schemas import fit_schema
from dago_cli.runtime.run_context import call_key, this_run

if TYPE_CHECKING:
    from dago_cli.runtime.mcp.session import McpSession


class Unavailable(McpTool):
    """Stands for an optional tool whose server was down when the run began.

    The model is not offered it. A call that was approved before still tries the server.
    """


async def define_tools(
    grants: Collection[Grant], known: Mapping[Grant, McpTool], sessions: Sessions
) -> dict[Grant, McpTool]:
    """A definition for each grant and nothing else. Servers are asked for those not `known`."""
    found = {grant: known[grant] for grant in grants if grant in known}
    unknown = [grant for grant in grants if grant not in known]
    needed = {url: sessions.at(url) for url in sorted({grant.url for grant in unknown})}
    asked = (_define(s, [g for g in unknown if g.url == url]) for url, s in needed.items())
    for offered in await asyncio.gather(*asked):
        found |= offered
    return {grant: _placed(found[grant], grant, sessions.servers) for grant in grants}


def make_tool(grant: Grant, definition: McpTool) -> BaseTool:
    repeatable = definition.read_only or definition.annotations.get("idempotentHint") is True

    async def call(arguments: dict[str, Any], call_id: str) -> ToolMessage:
        run = this_run()
        result = await run.hooks.around_call(
            McpCall(call_key(call_id), grant, arguments, repeatable),
            lambda: run.sessions.at(grant.url).call(grant.name, arguments),
        )
        return tool_message(result, grant, call_id)

    schema, note = fit_schema(definition.input_schema)
    return _VerbatimTool(
        name=grant.alias,
        description=f"{definition.description}\n{note}".strip(),
        args_schema=schema,
        coroutine=call,
    )


def tool_message(result: ToolResult, grant: Grant, call_id: str | None) -> ToolMessage:
    """A call's result as the model gets it."""
    content: Any = result.content
    status = "error" if result.failed else "success"
    return ToolMessage(content, name=grant.alias, tool_call_id=call_id, status=status)


def _placed(tool: McpTool, grant: Grant, servers: Sequence[McpServer]) -> McpTool:
    """A numbered name does not tell the model which tool it is."""
    if grant.alias == grant.name:
        return tool
    server = server_at(servers, grant.url)
    origin = f"The `{grant.name}` tool of {server.name if server else 'an MCP server'}."
    return replace(tool, description=f"{origin} {tool.description}")


async def _define(session: McpSession, grants: Sequence[Grant]) -> dict[Grant, McpTool]:
    try:
        offered = {tool.name: tool for tool in await session.tools()}
    except WorkspaceError as error:
        if all(grant.optional for grant in grants):
            return {grant: Unavailable(grant.name, "Its server is down.") for grant in grants}
        hint = error.hint or "Check that it runs, and that it is registered with the right headers."
        raise type(error)(error.message, hint=hint, code=error.code, status=424) from None
    if missing := sorted({grant.name for grant in grants if not grant.optional} - offered.keys()):
        raise cannot_run(
            f"The MCP server at {session.server.shown_url} has no tool named {', '.join(missing)}.",
            hint="Correct tools.json.",
        )
    gone = "Its server does not offer it."
    return {grant: offered.get(grant.name) or Unavailable(grant.name, gone) for grant in grants}


class _VerbatimTool(StructuredTool):
    """Passes arguments on as one value.

    LangChain would take those named `config`, `run_manager` or `self` for its own, and the server
    would not get what was approved.
    """

    async def arun(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        whole = {"arguments": tool_input, "call_id": kwargs["tool_call_id"]}
        return await super().arun(whole, *args, **kwargs)
