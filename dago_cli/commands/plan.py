from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command
from dago_cli.deploy.planner import plan_project
from dago_cli.deploy.saved_plan import SavedPlan
from dago_cli.deploy.workspaces import Opener
from dago_cli.project.load.loader import load_home
from dago_cli.ui import exits
from dago_cli.ui.deployed import advise_applying
from dago_cli.ui.plan import check_code, plan_fields, show_plan


@click.command(
    "plan",
    cls=Command,
    examples=[
        "dago plan",
        "dago plan --out reviewed.plan",
        "dago plan --all --env staging --check",
    ],
)
@click.option(
    "--check", is_flag=True, help="Exit 3 if there are changes, and 4 if a deploy would be refused."
)
@click.option(
    "--out",
    "out_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the plan, for `dago deploy --plan FILE`.",
)
@shared.stat_option
@shared.project_options
@shared.all_option
@shared.jobs_option
@shared.verbose_option
def command(
    app: App,
    check: bool,
    out_file: Path | None,
    stat: bool,
    folder: Path,
    env: str | None,
    workspace: str | None,
    every: bool,
    jobs: int,
    verbose: bool,
) -> int:
    """Show what a deploy would change. Nothing is written to the workspace."""
    if every:
        from dago_cli.commands.all_projects import open_all, plan_all

        opened = open_all(app, folder, env, workspace, verbose=verbose)
        return plan_all(app.out, opened, jobs, check=check, stat=stat, save_to=out_file)
    opener = Opener(app.workspace, workspace)
    opener.open_ahead(load_home(folder, env))
    context = opener.context(app.project(folder, env, verbose=verbose), app.out.warn)
    plan = plan_project(context)
    show_plan(app.out, plan, "names" if stat else "diffs")
    if out_file:
        SavedPlan.of(plan).save(out_file)
        advise_applying(app.out, "deploy --plan", out_file)
    url = plan.agent and context.agents.link(plan.agent.id)
    app.out.data(plan_fields(plan, diffs=app.out.as_json and not stat) | {"url": url})
    return check_code(plan) if check else exits.DONE
