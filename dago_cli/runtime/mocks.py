"""Answering a check's tool calls with its mocks."""

from __future__ import annotations

from collections import defaultdict

from dago_cli.core.errors import DagoError
from dago_cli.core.mocks import NOT_MOCKED, Mocks, RealNames
from dago_cli.runtime.blueprint import EXECUTE, Blueprint
from dago_cli.runtime.hooks import McpCall, Send, ToolResult


class MockRouter:
    """Sends each MCP call and command of one thread, its subagents' too, to its mock if any.

    `answered` has the keys of the calls that each tool's mock has had, in their order.
    """

    def __init__(
        self, mocks: Mocks, sealed: bool, answered: dict[str, list[str]] | None = None
    ) -> None:
        self._mocks = mocks
        self._sealed = sealed
        self.answered = answered or {}

    async def answer(self, call: McpCall, send: Send) -> ToolResult:
        name = call.grant.name
        if (mock := self._mocks.get(name)) is None:
            if self._sealed:
                raise _unmade(f"The agent called {name}, which has no mock.")
            # A lock lets a run begin without its server. Going on without it would prove nothing.
            if call.grant != EXECUTE:
                await _reach(call.grant.url)
            return await send()
        if isinstance(mock, list):
            keys = self.answered.setdefault(name, [])
            if call.key not in keys:  # a recovered run comes to a call again
                keys.append(call.key)
            if (number := keys.index(call.key) + 1) > len(mock):
                raise _unmade(f"The mock of {name} has no result for call {number}.")
            mock = mock[number - 1]
        return ToolResult(mock.text, mock.failed)


def real_names(blueprint: Blueprint) -> RealNames:
    grants = {grant for role in blueprint.roles for grant in role.grants}
    names: defaultdict[str, set[str]] = defaultdict(set)
    for grant in grants | {EXECUTE} if blueprint.sandboxed else grants:
        names[grant.alias].add(grant.name)
    return dict(names)


async def _reach(url: str) -> None:
    """Raises if the run cannot connect to this MCP server."""
    from dago_cli.runtime.run_context import this_run

    await this_run().sessions.at(url).tools()


def _unmade(reason: str) -> DagoError:
    return DagoError(f"{reason} The call was not made.", code=NOT_MOCKED)
