from __future__ import annotations

import click

from dago_cli.commands.app import Group
from dago_cli.commands.threads import to_check


@click.group(
    "threads", cls=Group, commands=[to_check.command], examples=["dago threads to-check ID"]
)
def command() -> None:
    """Work with an agent's conversations."""
