from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands import app as shared
from dago_cli.commands.all_projects import open_all, status_all
from dago_cli.commands.app import App, Command
from dago_cli.deploy.history import live_revision
from dago_cli.deploy.opening import Opener
from dago_cli.deploy.status import read_status
from dago_cli.ui.status import show_status, status_fields


@click.command("status", cls=Command, examples=["dago status", "dago status --all --env staging"])
@shared.dir_option
@shared.env_option
@shared.workspace_option
@shared.all_option
@shared.jobs_option
def command(
    app: App, folder: Path, env: str | None, workspace: str | None, every: bool, jobs: int
) -> int | None:
    """Show the agent, who last deployed it, whether it matches the project, and its health."""
    if every:
        return status_all(app.out, open_all(app, folder, env, workspace), jobs)
    project = app.project(folder, env)
    site = Opener(app.workspace, workspace).site(project, app.out.warn)
    status = read_status(site)
    agent = None if app.out.as_json else status.plan.agent
    show_status(app.out, status, live_revision(site.workspace, agent) if agent else None)
    app.out.data(status_fields(status))
    return None
