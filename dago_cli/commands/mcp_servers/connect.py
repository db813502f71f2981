from __future__ import annotations

import webbrowser
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from dago_cli.commands.app import App, Command, workspace_option
from dago_cli.commands.mcp_servers.options import server_argument
from dago_cli.commands.option_types import whole_number
from dago_cli.core.errors import DagoError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import McpServer
from dago_cli.mcp_servers import oauth
from dago_cli.mcp_servers.lookup import find_server
from dago_cli.ui.text import one_line
from dago_cli.workspace.registry import Registry

_SIGN_IN_OPTIONS = (
    click.option(
        "--scope", "scopes", multiple=True, metavar="SCOPE", help="A scope to ask for. Repeatable."
    ),
    click.option("--force-new", is_flag=True, help="Sign in even if an earlier sign-in holds."),
    click.option(
        "--timeout",
        type=whole_number(0, 86400),
        default=300,
        metavar="SECONDS",
        help="How long to wait for the sign-in (default: 300). 0 starts it and returns.",
    ),
    click.option("--no-browser", is_flag=True, help="Only print the URL to sign in at."),
)


def sign_in_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_SIGN_IN_OPTIONS):
        function = option(function)
    return function


@click.command(
    "connect",
    cls=Command,
    examples=[
        "dago mcp-servers connect mail",
        "dago mcp-servers connect mail --scope read --scope send --no-browser",
    ],
)
@server_argument
@sign_in_options
@workspace_option
def command(app: App, server_name: str, workspace: str | None, **choices: Any) -> None:
    """Sign in to an OAuth server."""
    opened = app.workspace(workspace)
    server = find_server(opened.registry.list(), server_name)
    # A workspace in this process cannot sign in at all, and says so itself.
    if server.auth_type != "oauth" and not opened.in_process:
        raise DagoError(
            f"{server.name} uses headers, not OAuth, so there is nothing to connect.",
            hint="To switch it over:\n    "
            + suggest("mcp-servers update", server.id, "--auth-type", "oauth"),
            code="not_oauth",
        )
    server, connection = sign_in(app, opened.registry, server, **choices)
    app.out.data({"server": server.as_json(), "connection": connection})


def sign_in(
    app: App,
    registry: Registry,
    server: McpServer,
    *,
    scopes: tuple[str, ...],
    force_new: bool,
    timeout: int,
    no_browser: bool,
) -> tuple[McpServer, dict[str, str | None]]:
    """Returns the server with its provider, and the outcome as JSON."""
    provider = registry.oauth_provider(server)
    session = registry.start_auth(provider, scopes=scopes, force_new=force_new)
    oauth.require_alive(session)
    url, name = None, one_line(server.name)
    if session.status == oauth.PENDING:
        url = oauth.verification_url(session)
        # Under --json the result comes too late for someone who has to open the URL.
        say = app.out.note if app.out.as_json else app.out.line
        say(f"Open this URL to sign in to {name}:\n    {url}")
        if not no_browser:
            _open_browser(app, url)
        if timeout:
            app.out.note(f"Waiting up to {timeout} s for the sign-in...")
            session = oauth.wait_for_sign_in(registry, session.id, timeout=timeout)
    if session.status == oauth.COMPLETED:
        app.out.line(("Connected", "good"), " ", (name, "strong"))
    else:
        again = suggest("mcp-servers connect", server.name)
        app.out.note(f"Not waiting. When you have signed in, run `{again}`.")
    connection = {"status": session.status.lower(), "verification_url": url}
    return replace(server, oauth_provider_id=provider), connection


def _open_browser(app: App, url: str) -> None:
    try:
        opened = webbrowser.open(url)
    except (webbrowser.Error, OSError):
        opened = False
    if not opened:
        app.out.note("No browser could be opened. Open the URL yourself.")
