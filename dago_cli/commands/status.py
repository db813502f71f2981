from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command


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
        from dago_cli.commands.batch import Batch
        from dago_cli.commands.many import status_all

        return status_all(Batch(app, folder, env, workspace, jobs))
    from dago_cli.deploy.status import read_status
    from dago_cli.deploy.survey import Survey
    from dago_cli.ui.status import show_status, status_fields

    project = app.project(folder, env)
    status = read_status(project, Survey(app.workspace(workspace, project)), app.out.warn)
    show_status(app.out, status)
    app.out.data(status_fields(status))
    return None
