from __future__ import annotations

import base64
from typing import Any

import click

from dago_cli.commands.app import App, Group, yes_option
from dago_cli.commands.which_agent import one_agent, place_options
from dago_cli.core.files import as_text
from dago_cli.core.memory import FOLDER, no_such_file
from dago_cli.core.words import count
from dago_cli.ui.prompts import confirm
from dago_cli.ui.text import one_line, when
from dago_cli.workspace.operations import Memory


@click.group(
    "memory", cls=Group, examples=["dago memory list", "dago memory show /memories/notes.md"]
)
def command() -> None:
    """List, read and delete what an agent remembers.

    These are the files that the agent writes for itself. All who use the agent share them.
    """


@command.command("list", examples=["dago memory list", "dago memory list --agent triage"])
@place_options
def list_files(app: App, **place: Any) -> None:
    """List the files, with their sizes in bytes."""
    opened, agent = one_agent(app, **place)
    files = opened.memory.list(agent.id)
    app.out.table(
        ["path", "bytes", "updated"], ([f.path, str(f.size), when(f.updated_at)] for f in files)
    )
    app.out.data({"agent_id": agent.id, "files": [*map(vars, files)]})
    if not files:
        app.out.remark(f"{one_line(agent.name)} remembers nothing.")


@command.command("show", examples=["dago memory show /memories/notes.md"])
@click.argument("path")
@place_options
def show_file(app: App, path: str, **place: Any) -> None:
    """Print the file at PATH."""
    opened, agent = one_agent(app, **place)
    path = find_memory(opened.memory, agent.id, path)
    content = opened.memory.read(agent.id, path)
    if (text := as_text(content)) is None:
        app.out.line(f"A binary file of {count(len(content), 'byte')}. --json has it in base64.")
        fields = {"encoding": "base64", "content": base64.b64encode(content).decode()}
    else:
        app.out.verbatim(text.replace("\r\n", "\n").removesuffix("\n"))
        fields = {"encoding": "utf-8", "content": text}
    app.out.data({"agent_id": agent.id, "path": path, **fields})


@command.command("delete", examples=["dago memory delete /memories/notes.md --yes"])
@click.argument("path")
@yes_option
@place_options
def delete_file(app: App, path: str, yes: bool, **place: Any) -> None:
    """Delete the file at PATH."""
    opened, agent = one_agent(app, **place)
    path = find_memory(opened.memory, agent.id, path)
    confirm(one_line(f"Delete {path} from the memory of {agent.name} for good?"), yes=yes)
    opened.memory.delete(agent.id, path)
    app.out.line(("Deleted ", "good"), one_line(path))
    app.out.data({"agent_id": agent.id, "path": path, "deleted": True})


def find_memory(memory: Memory, agent_id: str, text: str) -> str:
    """The file's whole path. The text may lack the first slash, or all of /memories/."""
    paths = {file.path for file in memory.list(agent_id)}
    for path in (text, f"/{text}", FOLDER + text.removeprefix("/")):
        if path in paths:
            return path
    raise no_such_file(text)
