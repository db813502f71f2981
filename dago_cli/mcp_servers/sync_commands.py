"""The part of a sync that concerns stdio servers."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from dago_cli.core.mcp import McpServer, server_at, shown_url
from dago_cli.core.stdio import WAY_ROUND, is_stdio, stdio_url
from dago_cli.core.urls import url_key
from dago_cli.mcp_servers.file_commands import WantedCommand
from dago_cli.mcp_servers.lookup import stdio_url_for
from dago_cli.mcp_servers.mcp_file import McpFile, invalid_file
from dago_cli.mcp_servers.sync_plan import Action, SyncPlan, deletion
from dago_cli.workspace.base import Workspace
from dago_cli.workspace.registry import CommandRegistry, Registry


def commands_left(
    file: McpFile,
    workspace: Workspace,
    servers: Sequence[McpServer],
    urls: Mapping[str, str],
    allowed: bool,
) -> dict[str, str]:
    """The stdio entries that this sync does not register, each with the reason."""
    own = {url_key(shared): url for shared, url in urls.items()}

    def reason(name: str) -> str | None:
        url = stdio_url_for(name, servers)
        if url_key(other := own.get(stdio_url(name), stdio_url(name))) != stdio_url(name):
            return f"this environment uses {shown_url(other)} in its place"
        if not workspace.agents.capabilities.starts_commands:
            return f"this workspace cannot start a stdio server. {WAY_ROUND.rstrip('.')}"
        if url is None:
            return "a server with a URL has that name"
        server = server_at(servers, url)
        is_operators = server and server.command and server.command.sandbox
        if is_operators or not isinstance(workspace.registry, CommandRegistry):
            return "under `dago serve`, only `dago admin mcp-server add` registers a command"
        return None if allowed else "the Action never registers a command"

    return {entry.name: why for entry in file.commands if (why := reason(entry.name))}


def with_commands(
    plan: SyncPlan,
    label: str,
    wanted: Sequence[WantedCommand],
    servers: Sequence[McpServer],
    *,
    prune: bool,
    skipped: Collection[str],
) -> SyncPlan:
    """The plan with the stdio servers too. Those of a server's operator are never pruned."""
    by_url: dict[str, WantedCommand] = {}
    for want in wanted:
        url = stdio_url_for(want.name, servers) or ""
        if (other := by_url.setdefault(url, want)) is not want:
            raise invalid_file(label, [f"{want.name}: {other.name} is also {url}."], hint=None)
    puts = {w.name: _put_command(w, url, server_at(servers, url)) for url, w in by_url.items()}
    deletes, kept = [], []
    for server in (s for s in servers if is_stdio(s.url) and s.url not in by_url):
        is_own = server.command is not None and server.command.sandbox is None
        if prune and is_own and server.name not in skipped and server.url not in skipped:
            deletes.append(deletion(server))
        else:
            kept.append(server.name)
    return replace(
        plan,
        actions=(*filter(None, puts.values()), *plan.actions, *deletes),
        unchanged=(*plan.unchanged, *(name for name, put in puts.items() if put is None)),
        kept=(*plan.kept, *kept),
    )


def _put_command(want: WantedCommand, url: str, server: McpServer | None) -> Action | None:
    command, before = want.command, server.command if server else None
    # A stored key never follows its name to another command.
    if before and (before.argv, before.folder) == (command.argv, command.folder):
        stored = {name: value for name, value in before.variables.items() if name in want.blank}
        command = replace(command, variables={**stored, **command.variables})
    if before == command:
        return None

    def apply(registry: Registry) -> McpServer:
        assert isinstance(registry, CommandRegistry)
        return registry.put_command(want.name, command, url)

    given = f" with {', '.join(want.settings)}" if want.settings else ""
    changes = [f"folder: {command.folder}", *(f"variable {text}" for text in want.settings)]
    return Action(
        kind="update" if before else "create",
        name=want.name,
        url=url,
        command=command,
        changes=(*changes, *(command.differences(before) if before else ())),
        variables=want.variables,
        risks=(f"let agents run `{command.shown}` as you in {command.folder}{given}",),
        apply=apply,
    )
