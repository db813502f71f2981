from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from dago_cli.commands.admin_database import open_own_database
from dago_cli.commands.app import App, Decorator, Group, yes_option
from dago_cli.commands.mcp_servers.show import show_server
from dago_cli.commands.mcp_servers.stdio import (
    TakesCommand,
    add_command,
    env_var_option,
    read_command,
)
from dago_cli.commands.serve import database_option
from dago_cli.config.paths import config_file, data_dir, shared_dir
from dago_cli.core.errors import DagoError, UsageError
from dago_cli.core.hints import quoted
from dago_cli.core.stdio import Folders
from dago_cli.core.words import count
from dago_cli.mcp_servers.lookup import find_server
from dago_cli.runtime.sandbox.bubblewrap import UNPRIVILEGED, is_root
from dago_cli.service.registry import RegistryService
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.servers import ServerStore
from dago_cli.ui.prompts import confirm
from dago_cli.ui.text import one_line

_EXAMPLE = "dago admin mcp-server add --name git --read /srv/repo -- mcp-server-git"


@click.group("mcp-server", cls=Group, examples=[_EXAMPLE])
def mcp_server_group() -> None:
    """Manage the stdio MCP servers that `dago serve` runs.

    They run in the sandbox, and no API key can add, change or remove one.
    """


def _folder_option(flag: str, purpose: str) -> Decorator:
    kind = click.Path(exists=True, file_okay=False, path_type=Path)
    return click.option(flag, multiple=True, type=kind, metavar="DIR", help=purpose)


@mcp_server_group.command("add", cls=TakesCommand, examples=[_EXAMPLE])
@click.option("--name", metavar="NAME", help="Projects name the server as stdio://NAME.")
@env_var_option
@_folder_option("--read", "A folder that it may read. Repeatable.")
@_folder_option("--write", "A folder that it may read and change. Repeatable.")
@yes_option
@database_option
def add(
    app: App,
    name: str | None,
    variables: tuple[str, ...],
    read: tuple[Path, ...],
    write: tuple[Path, ...],
    yes: bool,
    database: str | None,
    argv: tuple[str, ...] | None,
) -> None:
    """Register a command or replace it, and try it here.

    It has the network, the system's programs and the folders that you name.
    """
    if name is None or argv is None:
        raise UsageError("Give --name, and the server's command after `--`.")
    command = read_command(app, argv, variables, Folders(_paths(read), _paths(write)))
    registry = _registry(database, create=True)
    server, change = add_command(registry, name, command, yes=yes)
    show_server(app, change or "Already registered:", server)
    _warn_of_closed_folders(app, write)
    tools = None
    try:
        tools = [tool.name for tool in registry.tools(server)]
        app.out.line(f"It offers {count(len(tools), 'tool')}.")
    except DagoError as error:
        app.out.warn(f"It is registered, but it does not work on this machine. {error.message}")
        app.out.note(error.hint or "")
    app.out.data({"changed": bool(change), "server": server.as_json(), "tools": tools})


@mcp_server_group.command("list", examples=["dago admin mcp-server list"])
@database_option
def list_servers(app: App, database: str | None) -> None:
    """List the stdio servers, with their commands."""
    servers = [server for server in _registry(database).list() if server.command]
    app.out.data({"servers": [server.as_json() for server in servers]})
    rows = [
        [s.url, "sandbox" if s.command.sandbox else "-w local only", s.command.shown]
        for s in servers
        if s.command
    ]
    app.out.table(["url", "runs in", "command"], rows)
    if not servers:
        app.out.remark("No stdio servers yet. `dago admin mcp-server add` registers one.")


@mcp_server_group.command("remove", examples=["dago admin mcp-server remove git"])
@click.argument("name")
@yes_option
@database_option
def remove(app: App, name: str, yes: bool, database: str | None) -> None:
    """Remove a stdio server, with its variables."""
    registry = _registry(database)
    server = find_server([server for server in registry.list() if server.command], name)
    confirm(f"Remove {server.url}? Agents that need its tools will not run.", yes=yes)
    registry.delete(server)
    app.out.data({"changed": True, "server": server.as_json()})
    app.out.line(("Removed", "good"), f" {one_line(server.name)}.")


def _warn_of_closed_folders(app: App, writable: Sequence[Path]) -> None:
    for folder in writable if is_root() else ():
        if folder.stat().st_uid != UNPRIVILEGED:
            app.out.warn(
                f"A server that is root runs the command as user {UNPRIVILEGED}, who does not own "
                f"{folder}. Run `chown -R {UNPRIVILEGED} {quoted(str(folder))}`."
            )


def _registry(database: str | None, *, create: bool = False) -> RegistryService:
    sealer = Sealer.from_environment(required=bool(database))
    opened = open_own_database(database, create=create)
    return RegistryService(ServerStore(opened, sealer, used_by="admin"))


def _paths(folders: Sequence[Path]) -> tuple[str, ...]:
    """Refuses a folder that would hand the command the database or the server's keys."""
    private = (data_dir(), config_file().parent, shared_dir(), Path("/proc"))
    for folder in folders:
        for other in private:
            real, hidden = folder.resolve(), other.resolve()
            if real.is_relative_to(hidden) or hidden.is_relative_to(real):
                raise UsageError(
                    f"{folder} would let the command read dago's keys in {other}.",
                    hint="Name a folder that holds only what the command needs.",
                )
    return tuple(sorted({str(folder.resolve()) for folder in folders}))
