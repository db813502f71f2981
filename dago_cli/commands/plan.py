from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command
from dago_cli.core.hints import suggest
from dago_cli.deploy.preview import plan_project
from dago_cli.deploy.saved import SavedPlan
from dago_cli.deploy.site import Site
from dago_cli.ui import exits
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
@click.option("--check", is_flag=True, help="Exit 3 if there are changes, and 4 on drift.")
@click.option(
    "--out",
    "out_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the plan, for `dago deploy --plan FILE`.",
)
@shared.dir_option
@shared.env_option
@shared.workspace_option
@shared.all_option
@shared.jobs_option
@shared.verbose_option
def command(
    app: App,
    check: bool,
    out_file: Path | None,
    folder: Path,
    env: str | None,
    workspace: str | None,
    every: bool,
    jobs: int,
    verbose: bool,
) -> int:
    """Show what a deploy would change. Nothing is written to the workspace."""
    if every:
        shared.refuse_together("--all", out=out_file)
        from dago_cli.commands.all_projects import open_all, plan_all

        sites = open_all(app, folder, env, workspace, verbose=verbose)
        return plan_all(app.out, sites, jobs, check=check)
    project = app.project(folder, env, verbose=verbose)
    site = Site(project, app.workspace(workspace, project), app.out.warn)
    plan = plan_project(site)
    show_plan(app.out, plan, diffs=True)
    if out_file:
        SavedPlan.of(plan).save(out_file)
        deploy = suggest("deploy --plan", out_file)
        app.out.advise(f"Saved the plan. `{deploy}` applies exactly this.")
    url = plan.agent and site.agents.link(plan.agent.id)
    app.out.data(plan_fields(plan, diffs=app.out.as_json) | {"url": url})
    return check_code(plan) if check else exits.DONE
