from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command
from dago_cli.ui.output import Span
from dago_cli.ui.text import count, when

if TYPE_CHECKING:
    from dago_cli.deploy.history import Event


@click.command("history", cls=Command, examples=["dago history", "dago history --env production"])
@shared.dir_option
@shared.env_option
@shared.workspace_option
def command(app: App, folder: Path, env: str | None, workspace: str | None) -> None:
    """List the agent's deploys and outside edits, newest first.

    `dago rollback` takes any REVISION shown. A + after a git commit means that the project
    had uncommitted changes.
    """
    from dago_cli.deploy.find import Finder
    from dago_cli.deploy.history import read_history
    from dago_cli.deploy.survey import Survey
    from dago_cli.project.load import load_ref

    ref = load_ref(folder, env=env)
    finder = Finder(ref, Survey(app.workspace(workspace, ref)), app.out.warn)
    agent = finder.require()
    events = read_history(agent, finder.agents, app.out.warn)
    app.out.table(["revision", "when", "what", "by", "git", "changes"], map(_row, events))
    app.out.data({"agent_id": agent.id, "history": [_fields(event) for event in events]})


def _revision(event: Event) -> str | None:
    return event.commit or (event.deploy.id if event.deploy else None)


def _fields(event: Event) -> dict[str, Any]:
    from dago_cli.ui.deployed import record_fields

    known = record_fields(event.deploy) if event.deploy else {"kind": "edit"}
    return {
        "revision": _revision(event),
        **known,
        "time": event.time,
        "by": event.by,
        "files": event.files,
        "settings": event.settings,
    }


def _row(event: Event) -> list[Span]:
    from dago_cli.ui.deployed import git_label

    deploy = event.deploy
    number = len(event.files) or (deploy.changed_files if deploy else 0)
    # An outside edit is what someone may have to go and find, so its files are named.
    files = event.files if 0 < len(event.files) <= (1 if deploy else 3) else ()
    changes = [*(files or [count(number, "file")] * bool(number)), *event.settings]
    return [
        (_revision(event) or "-")[:8],
        when(event.time),
        deploy.kind if deploy else ("outside edit", "warn"),
        event.by or "-",
        (deploy and git_label(deploy)) or "-",
        "created" if deploy and deploy.replaced_revision is None else ", ".join(changes) or "-",
    ]
