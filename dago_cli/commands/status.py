from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands import app as shared
from dago_cli.commands.all_projects import add_orphans, advise_pruning, open_all
from dago_cli.commands.app import App, Command
from dago_cli.commands.which_agent import deployed_agent, place_options
from dago_cli.deploy import many
from dago_cli.deploy.all_projects import Repository
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.status import Status, read_agent_status, read_status
from dago_cli.deploy.workspaces import Opener
from dago_cli.ui.deployed import describe_deploy, health_span, warn_of_health
from dago_cli.ui.output import Output
from dago_cli.ui.overview import Overview, ProjectRow
from dago_cli.ui.progress import progress
from dago_cli.ui.status import last_deploy, show_status, state_span, status_fields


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
        return _status_all(app.out, open_all(app, folder, env, workspace), jobs)
    if agent is None:
        context = Opener(app.workspace, workspace).context(app.project(folder, env), app.out.warn)
        status = read_status(context)
    else:
        opened, found, _ = deployed_agent(app, agent, folder, env, workspace)
        status = read_agent_status(opened, found, app.out.warn)
    show_status(app.out, status)
    app.out.data(status_fields(status))
    return None


def _status_all(out: Output, opened: Repository, jobs: int) -> int:
    def row(context: DeployContext, status: Status) -> ProjectRow:
        warn_of_health(out, status.health, context.ref.name)
        health = health_span(status.health) if status.plan.agent else ""
        return ProjectRow(status_fields(status), [state_span(status), health, last_deploy(status)])

    overview = Overview(out, ["state", "health", "deployed"])
    with progress(out, "Reading", len(opened.contexts)) as advance:
        statuses = many.for_each(opened.contexts, read_status, jobs=jobs, on_end=advance)
    overview.add_projects(opened.contexts, statuses, row)
    orphans = add_orphans(opened, overview)
    for orphan in orphans.prunable:
        last = describe_deploy(orphan.agent.latest) if orphan.agent.latest else ""
        overview.add_agent(orphan.agent.name, [("orphaned", "warn"), "", last])
    code = overview.show()
    advise_pruning(out, orphans.prunable)
    return code
