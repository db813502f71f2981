"""Taking a stdio server's command from a command line, and registering it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import click

from dago_cli.commands.app import App, Command, Decorator
from dago_cli.config.variables import read_variables
from dago_cli.core.errors import ConfigError, DagoError, UsageError
from dago_cli.core.mcp import McpServer, server_at
from dago_cli.core.mcp_rules import name_fault
from dago_cli.core.secret import Secret
from dago_cli.core.stdio import VARIABLE_NAME, Folders, StdioCommand
from dago_cli.mcp_servers.lookup import stdio_url_for
from dago_cli.ui.prompts import confirm
from dago_cli.workspace.registry import CommandRegistry

env_var_option: Decorator = click.option(
    "--env-var",
    "variables",
    multiple=True,
    metavar="NAME",
    help="Store this variable's present value for the command. Repeatable.",
)


class TakesCommand(Command):
    """A command whose function gets the words after `--` as `argv`, or None if there is no `--`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        argv = tuple(args[at + 1 :])
        is_url = len(argv) == 1 and re.match(r"\w+://", argv[0])
        rest = super().parse_args(ctx, list(args) if is_url else args[:at])
        ctx.params["argv"] = None if is_url or at == len(args) else argv
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def read_command(
    app: App, argv: Sequence[str], names: Sequence[str], sandbox: Folders | None = None
) -> StdioCommand:
    # What is not a name is not quoted, since the shell may have put a secret in its place.
    if not all(map(VARIABLE_NAME.fullmatch, names)):
        raise UsageError("--env-var takes the name of a variable, with no dollar sign or value.")
    values = read_variables(names, Path.cwd(), warn=app.out.warn)
    for name in (name for name in names if not values.get(name)):
        shown = f"The variable {name}" if re.fullmatch(r"[A-Z]+|\w*_[A-Z]+", name) else "A variable"
        raise ConfigError(
            f"{shown} that --env-var names is not set, or is empty.",
            hint="Set it in the shell or in .env.",
            code="unset_variable",
        )
    variables = {name: Secret(values[name]) for name in names}
    folder = str(Path.cwd()) if sandbox is None else "/tmp"
    command = StdioCommand(tuple(argv), folder, variables, sandbox)
    if command.fault:
        raise UsageError(f"The command after `--` {command.fault}.")
    return command


def add_command(
    registry: CommandRegistry, name: str, command: StdioCommand, *, yes: bool
) -> tuple[McpServer, str | None]:
    """The server, and `Added` or `Updated` if it changed. Replacing a command is asked about."""
    if fault := name_fault(name):
        raise UsageError(f"The name {fault}.")
    servers = registry.list()
    url = stdio_url_for(name, servers)
    if url is None:
        raise DagoError(
            f"An MCP server with a URL has the name {name}.",
            hint="Give the new one another --name, or rename that one.",
            code="server_exists",
        )
    server = server_at(servers, url)
    if server and server.command:
        if not (differences := command.differences(server.command)):
            return server, None
        confirm(f"Replace the command of {server.name} ({'; '.join(differences)})?", yes=yes)
    return registry.put_command(name, command, url), "Updated" if server else "Added"
