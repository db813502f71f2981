from __future__ import annotations

import click

from dago_cli.commands.app import App, Command, workspace_options, yes_option
from dago_cli.commands.mcp_servers.options import server_argument
from dago_cli.core.errors import UnsupportedError
from dago_cli.mcp_servers.lookup import find_server
from dago_cli.ui.prompts import confirm
from dago_cli.ui.text import one_line
from dago_cli.workspace.registry import HostedSignIns


@click.command("disconnect", cls=Command, examples=["dago mcp-servers disconnect mail"])
@server_argument
@yes_option
@workspace_options
def command(app: App, server_name: str, yes: bool, env: str | None, workspace: str | None) -> None:
    """Revoke and forget the login to an OAuth server. The server stays registered."""
    registry = app.workspace_in(env, workspace).registry
    server, sign_ins = find_server(registry.list(), server_name), registry.sign_ins
    if isinstance(sign_ins, HostedSignIns):
        raise UnsupportedError(
            "dago cannot end a login that this workspace holds.",
            instead="Withdraw the access in your account at the server's provider.",
        )
    name = (one_line(server.name), "strong")
    if server.login is None or server.login.state == "signed_out":
        app.out.data({"changed": False, "revoked": False})
        app.out.line("The workspace is not signed in to ", name, ".")
        return
    if server.login.state == "signed_in":
        confirm(f"Sign out of {server.name}? Agents can then no longer call it.", yes=yes)
    revoked = sign_ins.end(server)
    app.out.data({"changed": True, "revoked": revoked})
    app.out.line(("Disconnected", "good"), " ", name)
    if not revoked:
        app.out.note("The tokens are deleted but not revoked. Withdraw the access at the provider.")
