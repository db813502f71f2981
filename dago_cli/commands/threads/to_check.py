from __future__ import annotations

from pathlib import Path

import click

from dago_cli.checks.from_thread import append_check
from dago_cli.checks.model import FILE
from dago_cli.commands.app import App, Command, project_options
from dago_cli.config.variables import provider_keys
from dago_cli.core.hints import suggest
from dago_cli.ui.text import one_line


@click.command(
    "to-check", cls=Command, examples=['dago threads to-check ID --name "refuses a late refund"']
)
@click.argument("thread_id", metavar="ID")
@click.option("--name", metavar="NAME", help="The check's name (default: the thread's id).")
@project_options
def command(
    app: App, thread_id: str, name: str | None, folder: Path, env: str | None, workspace: str | None
) -> None:
    """Add a check that replays a thread.

    The thread's prompts become the check's turns, and its tool results become mocks. No other MCP
    call is made for real. Add what the agent should do, then run the check on a draft.
    """
    project = app.project(folder, env)
    transcript = app.workspace(workspace, project).threads.transcript(thread_id)
    provider_keys(project.root, warn=app.out.warn)  # makes them known, so that they are refused
    name = (name or "").strip() or f"thread {transcript.thread.id}"
    append_check(project, transcript, name)
    app.out.line(f'Added the check "{one_line(name)}" to {FILE}.')
    app.out.warn("A conversation can hold personal data. Read the check before you commit it.")
    command = suggest("test --draft --only", name, workspace=None)
    app.out.note(f"Add what it expects, such as `rubric` or `calls`. Then run:\n    {command}")
    app.out.data({"name": name, "file": project.root / FILE, "thread_id": transcript.thread.id})
