from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands import app as shared
from dago_cli.commands.all_projects import open_all, status_all
from dago_cli.commands.app import App, Command
from dago_cli.commands.place import deployed_agent, place_options
from dago_cli.deploy.history import live_revision
from dago_cli.deploy.opening import Opener
from dago_cli.deploy.status import read_agent_status, read_status
from dago_cli.ui.status import show_status, status_fields


@click.command(
    "status",
    cls=Command,
    examples=["dago status", "dago status --agent triage", "dago status --all --env staging"],
)
@place_options
@shared.all_option
@shared.jobs_option
def command(
    app: App,
    agent: str | None,
    folder: Path,
    env: str | None,
    workspace: str | None,
    every: bool,
    jobs: int,
) -> int | None:
    """Show the agent, its last deploy, whether it matches the project, and its health.

    It also counts the last hour's running, paused and failed threads.
    """
    if every:
        shared.refuse_together("--all", agent=agent is not None)
        return status_all(app.out, open_all(app, folder, env, workspace), jobs)
    if agent is None:
        site = Opener(app.workspace, workspace).site(app.project(folder, env), app.out.warn)
        opened, status = site.workspace, read_status(site)
    else:
        opened, found, _ = deployed_agent(app, agent, folder, env, workspace)
        status = read_agent_status(opened, found, app.out.warn)
    live = None if app.out.as_json else status.plan.agent
    show_status(app.out, status, live_revision(opened, live) if live else None)
    app.out.data(status_fields(status))
    return None
