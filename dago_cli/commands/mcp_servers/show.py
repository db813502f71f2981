from __future__ import annotations

import click

from dago_cli.commands.app import App, Command, workspace_options
from dago_cli.commands.mcp_servers.options import server_argument
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import McpServer
from dago_cli.core.stdio import StdioCommand
from dago_cli.mcp_servers.lookup import find_server
from dago_cli.ui.text import one_line


@click.command("list", cls=Command, examples=["dago mcp-servers list -w local"])
@workspace_options
def list_command(app: App, env: str | None, workspace: str | None) -> None:
    """List the registered servers."""
    servers = app.workspace_in(env, workspace).registry.list()
    app.out.data({"servers": [server.as_json() for server in servers]})
    app.out.table(["id", "name", "url"], [[s.id, s.name, s.shown_url] for s in servers])
    for server in servers:
        if server.login:
            app.out.note(one_line(f"{server.name}: {server.login.describe()}"))
    if not servers and app.out.is_terminal:
        add = suggest("mcp-servers add URL")
        app.out.note(f"No MCP servers are registered. Add one with `{add}`.")


@click.command("get", cls=Command, examples=["dago mcp-servers get notes"])
@server_argument
@workspace_options
def get_command(app: App, server_name: str, env: str | None, workspace: str | None) -> None:
    """Print a server as JSON, with its secrets masked."""
    registry = app.workspace_in(env, workspace).registry
    server = registry.get(find_server(registry.list(), server_name).id)
    show = app.out.data if app.out.as_json else app.out.document
    show(server.as_json())


def _command_fields(command: StdioCommand) -> list[tuple[str, str]]:
    fields = [("command", command.shown), ("variables", ", ".join(command.variables))]
    if command.sandbox is None:
        return [*fields, ("folder", command.folder)]
    read, write = map(", ".join, command.sandbox)
    return [*fields, ("reads", read), ("writes", write)]


def show_server(app: App, verb: str, server: McpServer) -> None:
    app.out.line((verb, "good"), " ", (one_line(server.name), "strong"))
    app.out.fields(
        [
            ("id", server.id),
            ("URL", server.shown_url),
            ("auth", "OAuth" if server.auth_type == "oauth" else None),
            ("headers", ", ".join(server.headers or ())),
            *(_command_fields(server.command) if server.command else ()),
            ("forwards", "the user" if server.forward_user else None),
        ]
    )
