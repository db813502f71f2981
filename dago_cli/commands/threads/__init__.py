from __future__ import annotations

import click

from dago_cli.commands.app import Group
from dago_cli.commands.threads import files, read, stop, to_check


@click.group(
    "threads",
    cls=Group,
    commands=[
        *(read.list_command, read.show_command),
        *(stop.cancel_command, stop.delete_command, to_check.command, files.command),
    ],
    examples=[
        "dago threads list --all --status running",
        "dago threads show ID",
        "dago threads cancel ID",
    ],
)
def command() -> None:
    """Find, read, cancel and delete conversations, and reach their files.

    A thread's id needs no project and no --agent.
    """
