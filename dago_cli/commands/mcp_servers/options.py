"""The options that several of these commands share, and reading them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from dago_cli.commands.app import App, Decorator
from dago_cli.config.variables import read_variables
from dago_cli.core.errors import DagoError, UsageError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import Headers, McpServer
from dago_cli.core.mcp_rules import url_fault
from dago_cli.mcp_servers.headers import QUOTE_HINT, parse_headers
from dago_cli.mcp_servers.usage import ServerUsage
from dago_cli.system.tasks import attempt, each
from dago_cli.workspace.base import Workspace

# click would quote stray arguments in its error, and an unquoted header spills its value there.
KEEP_STRAY_ARGUMENTS = {"allow_extra_args": True}

AUTH_TYPES = click.Choice(["headers", "oauth"])
FORWARD_HELP = "Tell the server who asks, in the headers Dago-User, Dago-App and Dago-Thread."

server_argument: Decorator = click.argument("server_name", metavar="SERVER")
force_option: Decorator = click.option(
    "--force", is_flag=True, help="Go on even if agents use the server's URL."
)
header_option: Decorator = click.option(
    "--header",
    "typed",
    multiple=True,
    metavar="KEY=VALUE",
    help="A header to send, also as 'Key: value'. Repeatable.",
)
header_env_option: Decorator = click.option(
    "--header-env",
    "from_env",
    multiple=True,
    metavar="KEY=VAR",
    help="A header whose value is in a variable. Repeatable.",
)


def read_headers(
    app: App, typed: Sequence[str], from_env: Sequence[str], *, auth_type: str | None
) -> Headers:
    if click.get_current_context().args:
        raise UsageError(
            "There are too many arguments. They are not shown, in case one is a secret.",
            hint=f"{QUOTE_HINT}\nA stdio server's command goes after `--`.",
        )
    if auth_type == "oauth" and (typed or from_env):
        raise UsageError("An OAuth server takes no --header or --header-env.")
    return parse_headers(
        typed, from_env, lambda names: read_variables(names, Path.cwd(), warn=app.out.warn)
    )


def read_url(url: str) -> str:
    if fault := url_fault(url.strip()):
        raise UsageError(f"The URL {fault}.")
    return url.strip()


def protect_agents(
    app: App, usage: ServerUsage, servers: Sequence[McpServer], *, force: bool
) -> None:
    """Refuse to take away a URL that agents use, or with --force, name them."""
    if not force:
        usage.require_unused(servers)
    elif risks := usage.risks(servers):
        app.out.warn(risks)


def try_headers(app: App, opened: Workspace, servers: Sequence[McpServer]) -> dict[str, str]:
    """Warn of each server that lists no tools with the headers it was just given, and say why."""
    if not servers or not opened.agents.capabilities.lists_tools:
        return {}
    answers = each(lambda server: attempt(lambda: opened.registry.tools(server)), servers)
    errors = {}
    for server, answer in zip(servers, answers, strict=True):
        if isinstance(answer, WorkspaceError):
            errors[server.name] = answer.message
            app.out.warn(
                f"The headers of {server.name} are stored, but it lists no tools with them. "
                f"{answer.message}\nTo try again: {suggest('mcp-servers tools', server.id)}"
            )
        elif isinstance(answer, DagoError):
            app.out.note(f"The headers of {server.name} were not tried. {answer.message}")
    return errors
