from __future__ import annotations

import click

from dago_cli.commands.app import Group
from dago_cli.commands.mcp_servers import (
    add,
    connect,
    delete,
    disconnect,
    lock,
    show,
    sync,
    tools,
    update,
)


@click.group(
    "mcp-servers",
    cls=Group,
    commands=[
        show.list_command,
        show.get_command,
        *(
            module.command
            for module in (add, update, delete, connect, disconnect, tools, sync, lock)
        ),
    ],
    examples=[
        "dago mcp-servers add --name notes https://notes.example/mcp",
        "dago mcp-servers tools notes --write",
        "dago mcp-servers lock",
    ],
)
def command() -> None:
    """Register MCP servers and look at their tools.

    A SERVER is an id, a unique name or a URL.
    """
