"""Whether each MCP server that the project uses is registered, answers and has its tools."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import McpServer, server_at
from dago_cli.core.oauth import SIGN_IN_NEEDED
from dago_cli.core.stdio import WAY_ROUND, how_to_register, is_stdio
from dago_cli.core.tools import tools_by_file
from dago_cli.core.urls import url_key
from dago_cli.doctor.finding import Finding, fail, ok, run_check, warn
from dago_cli.doctor.redact import origin, path_secrets, redacted
from dago_cli.project.model import Project
from dago_cli.system.tasks import each
from dago_cli.workspace.base import Workspace


@dataclass
class _Use:
    url: str
    file: str
    tools: list[str] = field(default_factory=list)


def check_servers(project: Project, workspace: Workspace) -> list[Finding]:
    uses: dict[str, _Use] = {}
    for path, tools in tools_by_file(project.spec.files).items():
        for tool in tools:
            uses.setdefault(url_key(tool.url), _Use(tool.url, path)).tools.append(tool.name)
    if not uses:
        return [ok("mcp", "The project uses no MCP server.")]
    servers: list[McpServer] = []

    def read_registry() -> Sequence[Finding]:
        servers.extend(workspace.registry.list())
        return ()

    if failed := run_check("mcp", read_registry):
        return failed

    def check(use: _Use) -> list[Finding]:
        server = server_at(servers, use.url)
        secrets = path_secrets(use.url)
        if server:
            values = (header.value for header in (server.headers or {}).values())
            secrets |= {*server.secrets, *(value for value in values if len(value) >= 4)}
        # The URL is cut to its host, so a tool and its file tell two servers there apart.
        label = f"{origin(use.url)} ({use.tools[0]} in {use.file})"
        found = run_check("mcp", partial(_check_server, use, server, workspace))
        clean = (redacted(finding, secrets) for finding in found)
        return [replace(finding, message=f"{label}: {finding.message}") for finding in clean]

    return [finding for found in each(check, uses.values(), jobs=32) for finding in found]


def _check_server(use: _Use, server: McpServer | None, workspace: Workspace) -> Iterator[Finding]:
    if server and server.login:
        status = f"OAuth: {server.login.describe()}."
        if server.login.state != "signed_in":
            yield fail(
                "mcp", status, f"Sign in:\n    {suggest('mcp-servers connect', server.name)}"
            )
            return
        yield ok("mcp", status)
    if is_stdio(use.url) and not workspace.agents.capabilities.starts_commands:
        yield fail("mcp", "This workspace cannot start a stdio server.", WAY_ROUND)
    elif is_stdio(use.url) and server is None:
        yield fail("mcp", "It is not registered.", how_to_register(use.url))
    elif workspace.agents.capabilities.calls_unregistered:
        # Such a workspace lists no tools, and never gives a token back for dago to ask with.
        add = suggest("mcp-servers add URL --header", "Authorization=Bearer TOKEN")
        if server is None:
            yield warn("mcp", "It is called without a token.", f"If it needs one:\n    {add}")
        else:
            yield ok("mcp", "It is registered. Only a run shows whether it answers.")
    elif server is None and not workspace.agents.capabilities.needs_registering(use.url):
        yield ok("mcp", "Built in.")
    elif server is None:
        add = suggest("mcp-servers add URL")
        fix = f"Register it, with its whole URL:\n    {add}"
        yield fail("mcp", "It is not registered.", fix)
    elif not server.can_invoke:
        fix = "Ask an admin of the workspace for the permission to invoke it."
        yield fail("mcp", "This key may not invoke it.", fix)
    else:
        try:
            offered = {tool.name for tool in workspace.registry.tools(server)}
        except WorkspaceError as error:
            fix = (
                error.hint
                if error.hint and (error.code == SIGN_IN_NEEDED or is_stdio(use.url))
                else (
                    "Check that it is running, and its URL, headers or sign-in:\n"
                    f"    {suggest('mcp-servers get', server.id)}"
                )
            )
            yield fail("mcp", error.message, fix)
            return
        if missing := sorted(set(use.tools) - offered):
            fix = f"Use the names that it offers:\n    {suggest('mcp-servers tools', server.id)}"
            yield fail("mcp", f"It does not offer {', '.join(missing)}.", fix)
        else:
            yield ok("mcp", "It offers every tool that the project uses.")
