"""`dago mcp-servers`. The root command expects `command` here, so this one is not empty."""

from dago_cli.commands.mcp_servers.group import command

__all__ = ["command"]
