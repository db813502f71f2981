from __future__ import annotations

import base64
from typing import Any

import click

from dago_cli.commands.app import App, Group, yes_option
from dago_cli.commands.which_agent import one_agent, owner_options, place_options
from dago_cli.core.errors import UsageError
from dago_cli.core.files import as_text
from dago_cli.core.memory import FOLDER, no_such_file
from dago_cli.core.owners import Owner
from dago_cli.core.words import count
from dago_cli.ui.prompts import confirm
from dago_cli.ui.text import one_line, when
from dago_cli.workspace.operations import Memory


@click.group(
    "memory", cls=Group, examples=["dago memory list", "dago memory show /memories/notes.md"]
)
def command() -> None:
    """List, read and delete what an agent remembers.

    These are the files that the agent writes for itself. Operators and schedules share one
    memory. Each user of an application has their own, which --app and --user choose.
    """


@command.command("list", examples=["dago memory list", "dago memory list --agent triage"])
@owner_options
@place_options
def list_files(app: App, app_name: str | None, user: str | None, **place: Any) -> None:
    """List the files, with their sizes in bytes."""
    opened, agent = one_agent(app, **place)
    owner = Owner(app_name, user)
    files = opened.memory.list(agent.id, owner)
    app.out.table(
        ["path", "bytes", "updated", *(["app", "user"] if any(owner) else [])],
        ([f.path, str(f.size), when(f.updated_at), *filter(None, [f.app, f.user])] for f in files),
    )
    app.out.data({"agent_id": agent.id, "files": [*map(vars, files)]})
    if not files and any(owner):
        app.out.remark(one_line(f"{agent.name} remembers nothing for {owner}."))
    elif not files:
        app.out.remark(
            one_line(f"{agent.name} has no shared memory. "),
            "For what it remembers of an application's users, pass --app.",
        )


@command.command("show", examples=["dago memory show /memories/notes.md"])
@click.argument("path")
@owner_options
@place_options
def show_file(app: App, path: str, app_name: str | None, user: str | None, **place: Any) -> None:
    """Print the file at PATH."""
    owner = _one_owner(app_name, user)
    opened, agent = one_agent(app, **place)
    path = find_memory(opened.memory, agent.id, path, owner)
    content = opened.memory.read(agent.id, path, owner)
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
@owner_options
@place_options
def delete_file(
    app: App, path: str, yes: bool, app_name: str | None, user: str | None, **place: Any
) -> None:
    """Delete the file at PATH."""
    owner = _one_owner(app_name, user)
    opened, agent = one_agent(app, **place)
    path = find_memory(opened.memory, agent.id, path, owner)
    whose = f" of {owner}" if any(owner) else ""
    confirm(one_line(f"Delete {path}{whose} from the memory of {agent.name} for good?"), yes=yes)
    opened.memory.delete(agent.id, path, owner)
    app.out.line(("Deleted ", "good"), one_line(path))
    app.out.data({"agent_id": agent.id, "path": path, "deleted": True})


def _one_owner(app_name: str | None, user: str | None) -> Owner:
    if bool(app_name) != bool(user):
        raise UsageError("A user's file needs both --app and --user.")
    return Owner(app_name, user)


def find_memory(memory: Memory, agent_id: str, text: str, owner: Owner) -> str:
    """The file's whole path. The text may lack the first slash, or all of /memories/."""
    paths = {file.path for file in memory.list(agent_id, owner)}
    for path in (text, f"/{text}", FOLDER + text.removeprefix("/")):
        if path in paths:
            return path
    raise no_such_file(text)
