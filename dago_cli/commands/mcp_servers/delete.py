from __future__ import annotations

import click

from dago_cli.commands.app import App, Command, workspace_options, yes_option
from dago_cli.commands.mcp_servers import options
from dago_cli.core.mcp import server_at
from dago_cli.mcp_servers.lookup import find_server
from dago_cli.mcp_servers.usage import ServerUsage, read_usage
from dago_cli.ui.prompts import confirm
from dago_cli.ui.text import one_line


@click.command("delete", cls=Command, examples=["dago mcp-servers delete notes --yes"])
@options.server_argument
@yes_option
@options.force_option
@workspace_options
def command(
    app: App, server_name: str, yes: bool, force: bool, env: str | None, workspace: str | None
) -> None:
    """Delete a server, with its stored headers."""
    opened = app.workspace_in(env, workspace)
    servers = opened.registry.list()
    server = find_server(servers, server_name)
    # Agents know a server by its URL, so they lose nothing while a duplicate stays.
    duplicate = server_at([other for other in servers if other.id != server.id], server.url)
    usage = ServerUsage() if duplicate else read_usage(opened)
    options.protect_agents(app, usage, [server], force=force)
    name = one_line(server.name)
    confirm(f"Delete the MCP server {name} ({server.shown_url})?", yes=yes)
    opened.registry.delete(server)
    app.out.data({"changed": True, "server": server.as_json(), "used_by": usage.as_json(server)})
    app.out.line(("Deleted", "good"), " ", (name, "strong"), f" ({one_line(server.id)})")
