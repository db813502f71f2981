"""`dago threads`. The root command expects `command` here, so this one is not empty."""

from dago_cli.commands.threads.group import command

__all__ = ["command"]
