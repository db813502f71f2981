from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command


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
        from dago_cli.commands.batch import Batch
        from dago_cli.commands.many import plan_all

        return plan_all(Batch(app, folder, env, workspace, jobs, verbose), check=check)
    from dago_cli.api import plan_project
    from dago_cli.deploy.saved import SavedPlan
    from dago_cli.ui import exits
    from dago_cli.ui.plan import check_code, plan_fields, show_plan

    project = app.project(folder, env, verbose=verbose)
    opened = app.workspace(workspace, project)
    plan = plan_project(project, opened, warn=app.out.warn)
    show_plan(app.out, plan, diffs=True)
    if out_file:
        SavedPlan.of(plan).save(out_file)
        deploy = f"dago deploy{plan.identity.flag} --plan {out_file}"
        app.out.advise(f"Saved the plan. `{deploy}` applies exactly this.")
    url = plan.agent and opened.agents.link(plan.agent.id)
    app.out.data(plan_fields(plan, diffs=app.out.as_json) | {"url": url})
    return check_code(plan) if check else exits.DONE
