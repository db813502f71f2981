from __future__ import annotations

import click

from dago_cli.commands.app import App, Command
from dago_cli.project.schemas import BY_NAME


@click.command(
    "schema",
    cls=Command,
    examples=["dago schema agent > agent.schema.json", "dago schema tools > tools.schema.json"],
)
@click.argument("file", type=click.Choice(["agent", "tools", "subagent"]), default="agent")
def command(app: App, file: str) -> None:
    """Print the JSON Schema of agent.json or tools.json.

    The default is `agent`; `subagent` is a subagent's agent.json. Save the schema and name it in
    the file's "$schema" key, and your editor completes and checks that file.
    """
    if app.out.as_json:
        app.out.data({"schema": BY_NAME[file]})
    else:
        app.out.document(BY_NAME[file])
