"""Whether a workspace has the servers that an agent's tools name."""

from __future__ import annotations

from collections.abc import Sequence
from urllib.parse import unquote

from dago_cli.core.errors import DagoError
from dago_cli.core.files import Files
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import McpServer, server_at, shown_url
from dago_cli.core.stdio import how_to_register, is_stdio, no_commands
from dago_cli.core.tools import tools_by_file
from dago_cli.core.urls import is_masked, url_key
from dago_cli.workspace.agents import Capabilities


def require_servers(files: Files, servers: Sequence[McpServer], rules: Capabilities) -> None:
    """Raise one error for all the URLs that are not registered or may not be invoked."""
    missing: dict[str, str] = {}
    denied: dict[str, str] = {}
    for path, tools in tools_by_file(files).items():
        for tool in tools:
            if is_stdio(tool.url) and not rules.starts_commands:
                raise no_commands(f"{tool.url} ({path})")
            server, key = server_at(servers, tool.url), url_key(tool.url)
            # Only the registry knows what a masked URL stands for.
            is_optional = rules.calls_unregistered and not is_masked(tool.url)
            if server is None and rules.needs_registering(tool.url) and not is_optional:
                missing.setdefault(key, path)
            elif server is not None and not server.can_invoke:
                denied.setdefault(key, path)
    if not (missing or denied):
        return
    lines = [f"  {shown_url(url)} ({path}) is not registered." for url, path in missing.items()]
    lines += [
        f"  {shown_url(url)} ({path}) is registered, but this key cannot invoke it."
        for url, path in denied.items()
    ]
    raise DagoError(
        "\n".join(["The workspace cannot use every MCP server that the tools name:", *lines]),
        hint=_hint(list(missing), denied=bool(denied)),
        code="mcp_server_unavailable",
        details={
            "unregistered": [shown_url(url) for url in missing],
            "not_invocable": [shown_url(url) for url in denied],
        },
    )


def unregistered(
    files: Files, servers: Sequence[McpServer], rules: Capabilities
) -> list[McpServer]:
    """The servers that the workspace would call all the same, with no token."""
    tools = [tool for listed in tools_by_file(files).values() for tool in listed]
    urls = {url_key(tool.url): tool.url for tool in tools if rules.calls_unregistered}
    return [
        McpServer(id="", name=shown_url(url), url=url, headers={})
        for url in urls.values()
        if server_at(servers, url) is None
    ]


def _add_command(url: str) -> str:
    address, _, name = shown_url(url).partition("#")
    if name:
        return suggest("mcp-servers add --name", unquote(name), address)
    return suggest("mcp-servers add", address)


def _hint(missing: Sequence[str], *, denied: bool) -> str:
    lines = [f"    {_add_command(url)}" for url in missing if not is_stdio(url)]
    if lines:
        lines.insert(0, "Register each in this workspace, with --header if it needs a key:")
    lines += [how_to_register(url) for url in missing if is_stdio(url)]
    if any(is_masked(shown_url(url)) for url in missing):
        lines.append(
            "Put the secret in place of ***. If the server is registered already, "
            "end its URL in tools.json with #NAME, using the name that it has here."
        )
    if denied:
        lines.append("Ask an admin of the workspace for the permission to invoke.")
    return "\n".join(lines)
