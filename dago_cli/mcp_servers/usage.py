"""Which agents would lose tools if a server's URL went away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from dago_cli.core.agent import AgentSummary
from dago_cli.core.errors import NotFoundError, RefusedError, WorkspaceError
from dago_cli.core.mcp import McpServer
from dago_cli.core.tools import tools_by_file
from dago_cli.core.urls import is_masked, url_key
from dago_cli.system.tasks import each
from dago_cli.workspace.agents import Agents
from dago_cli.workspace.base import Workspace


@dataclass(frozen=True)
class ServerUsage:
    """Each agent with the URLs that it and its subagents name, and what could not be read."""

    agents: tuple[tuple[AgentSummary, frozenset[str]], ...] = ()
    unread: tuple[str, ...] = ()

    def users(self, server: McpServer) -> list[AgentSummary]:
        return [agent for agent, urls in self.agents if any(map(server.is_at, urls))]

    def after_moving(self, moved: Sequence[McpServer]) -> ServerUsage:
        """The usage that is still at risk once these servers have moved.

        Without the masked URLs that will still lead to a server, as when only its key is new.
        """

        def is_lost(url: str) -> bool:
            return not (is_masked(url) and any(server.is_at(url) for server in moved))

        agents = tuple((agent, frozenset(filter(is_lost, urls))) for agent, urls in self.agents)
        return replace(self, agents=agents)

    def as_json(self, server: McpServer) -> list[dict[str, object]]:
        return [{"id": a.id, "name": a.name, "archived": a.archived} for a in self.users(server)]

    def risks(self, servers: Sequence[McpServer]) -> str:
        """Why these URLs should stay as they are. Empty if nothing speaks against a change."""
        lines = []
        for server in servers:
            if users := self.users(server):
                lines.append(f"These agents use {server.name} ({server.shown_url}):")
                lines += [f"  {_label(agent)}" for agent in users]
        if servers and self.unread:
            lines.append("These could not be read, so they may use the server:")
            lines += [f"  {reason}" for reason in self.unread]
        return "\n".join(lines)

    def require_unused(self, servers: Sequence[McpServer]) -> None:
        if risks := self.risks(servers):
            raise RefusedError(
                risks,
                hint="Agents name a server by its URL, so they would lose its tools. Nothing was "
                "changed. Deploy them without that URL first, or pass --force.",
                code="server_in_use",
                details={"used_by": [user for s in servers for user in self.as_json(s)]},
            )


def read_usage(workspace: Workspace) -> ServerUsage:
    """Read every agent, archived ones included, several at a time."""
    unread: list[str] = []
    listings = each(partial(_listed, workspace.agents, unread), (False, True))
    listed = list({agent.id: agent for listing in listings for agent in listing}.values())
    urls = each(partial(_urls, workspace, unread), listed)
    return ServerUsage(tuple(zip(listed, urls, strict=True)), tuple(sorted(unread)))


def _listed(agents: Agents, unread: list[str], archived: bool) -> Sequence[AgentSummary]:
    try:
        return agents.list(archived=archived)
    except WorkspaceError as error:
        unread.append(f"the {'archived' if archived else 'active'} agents: {error.message}")
        return ()


def _urls(workspace: Workspace, unread: list[str], agent: AgentSummary) -> frozenset[str]:
    """Those of the live revision, and of a candidate that is being rolled out."""
    try:
        live = workspace.agents.observe(agent.id)
        listed = [*tools_by_file(live.files).values()]
        if live.running and (candidate := workspace.history.at(live, live.running.revision)):
            listed += tools_by_file(candidate.spec.files).values()
    except NotFoundError:
        return frozenset()  # deleted since it was listed
    except WorkspaceError as error:
        unread.append(f"{_label(agent)}: {error.message}")
        return frozenset()
    return frozenset(url_key(tool.url) for tools in listed for tool in tools)


def _label(agent: AgentSummary) -> str:
    return f"{agent.name} ({agent.id}{', archived' if agent.archived else ''})"
