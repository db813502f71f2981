from __future__ import annotations

import click

from dago_cli.checks.schema import CHECKS
from dago_cli.commands.app import App, Command
from dago_cli.project.files.schemas import BY_NAME


@click.command(
    "schema",
    cls=Command,
    examples=["dago schema agent > agent.schema.json", "dago schema tools > tools.schema.json"],
)
@click.argument(
    "file",
    metavar="[KIND]",
    type=click.Choice(["agent", "tools", "subagent", "checks", "schedules"]),
    default="agent",
)
def command(app: App, file: str) -> None:
    """Print the JSON Schema of a project file.

    KIND is agent (the default), tools, checks, schedules, or subagent for a subagent's agent.json.

    Save the schema and name it in the file's "$schema" key (in a TOML file, a first line
    `#:schema PATH`), and your editor completes and checks that file.
    """
    schema = (BY_NAME | {"checks": CHECKS})[file]
    if app.out.as_json:
        app.out.data({"schema": schema})
    else:
        app.out.document(schema)
