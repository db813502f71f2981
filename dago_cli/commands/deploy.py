from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command
from dago_cli.ui import prompts

if TYPE_CHECKING:
    from collections.abc import Callable

    from dago_cli.deploy.plan import Plan
    from dago_cli.deploy.saved import SavedPlan
    from dago_cli.project.model import Project


@click.command(
    "deploy",
    cls=Command,
    examples=[
        "dago deploy -w local",
        "dago deploy --plan reviewed.plan",
        "dago deploy --all --env production --verify",
    ],
)
@click.option("--dry-run", is_flag=True, help="Print what a new agent would be sent, offline.")
@click.option(
    "--plan",
    "plan_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Apply exactly this plan, from `dago plan --out`.",
)
@click.option("--verify", is_flag=True, help="Then check the agent, and go back if it fails.")
@click.option("--detach", is_flag=True, help="Do not read the agent's health.")
@click.option("--reset", is_flag=True, help="Make a new agent, for a new dago_deployment_id.")
@shared.overwrite_option
@shared.yes_option
@shared.dir_option
@shared.env_option
@shared.workspace_option
@shared.all_option
@shared.jobs_option
@shared.verbose_option
def command(
    app: App,
    dry_run: bool,
    plan_file: Path | None,
    verify: bool,
    detach: bool,
    reset: bool,
    overwrite: bool,
    yes: bool,
    folder: Path,
    env: str | None,
    workspace: str | None,
    every: bool,
    jobs: int,
    verbose: bool,
) -> int | None:
    """Create the agent, or bring its settings and files in line with the project.

    If someone has edited the agent outside dago, nothing is written and the exit code is 4.
    """
    if verify:
        shared.refuse_together("--verify", detach=detach, dry_run=dry_run)
    if plan_file:
        shared.refuse_together("--plan", dry_run=dry_run, reset=reset, all=every)
    if every:
        shared.refuse_together("--all", dry_run=dry_run, reset=reset)
        from dago_cli.commands.batch import Batch
        from dago_cli.commands.many import deploy_all

        batch = Batch(app, folder, env, workspace, jobs, verbose)
        return deploy_all(batch, overwrite=overwrite, health=not detach, yes=yes, verify=verify)

    project = app.project(folder, env, verbose=verbose)
    if dry_run:
        _print_payload(app, project)
        return None
    from dago_cli.api import deploy_project
    from dago_cli.deploy.saved import read_saved_plan
    from dago_cli.ui.deployed import deployed_fields, show_deployed

    saved = read_saved_plan(plan_file) if plan_file else None
    checks = app.checks(project) if verify else ()
    if project.deployment_id is None and saved is None:
        project = _with_id(app, project, workspace)
    opened = app.workspace(workspace, project)
    if saved:
        saved.require_same_target(project, opened.target)
    deployed = deploy_project(
        project,
        opened,
        overwrite=overwrite,
        reset=reset,
        health=not detach,
        review=_reviewer(app, saved),
        confirm=lambda question: prompts.confirm(question, yes=yes),
        warn=app.out.warn,
    )
    show_deployed(app.out, deployed, health=not detach)
    if not verify:
        app.out.data(deployed_fields(deployed))
        return None
    from dago_cli.deploy.verify import verify_deploy
    from dago_cli.ui.verdict import show_verdict, verified_fields

    verdict = verify_deploy(project, deployed.applied, checks, opened, app.out.warn)
    show_verdict(app.out, verdict)
    app.out.data(verified_fields(deployed, verdict))
    return None


def _print_payload(app: App, project: Project) -> None:
    from dago_cli.core import fields
    from dago_cli.core.tools import is_tools_file
    from dago_cli.core.urls import hide_url_secrets
    from dago_cli.providers.langsmith.payload import dry_run_document

    markers = {fields.DEPLOYMENT_ID: project.deployment_id, fields.ENVIRONMENT: project.env}
    settings = {**project.spec.settings, **{key: mark for key, mark in markers.items() if mark}}
    files = {
        path: hide_url_secrets(content.decode()).encode() if is_tools_file(path) else content
        for path, content in project.spec.files.items()
    }
    app.out.document(dry_run_document(settings, files))


def _with_id(app: App, project: Project, workspace: str | None) -> Project:
    from dataclasses import replace

    from dago_cli.commands.adopt import run_adopt
    from dago_cli.deploy.identity import missing_id

    question = "This project has no dago_deployment_id yet. Run `dago adopt` to add one?"
    if not (prompts.can_ask() and prompts.agrees(question)):
        raise missing_id()
    return replace(project, deployment_id=run_adopt(app, project, None, workspace).deployment_id)


def _reviewer(app: App, saved: SavedPlan | None) -> Callable[[Plan], None]:
    from dago_cli.ui.plan import show_plan

    shown: list[object] = []

    def review(plan: Plan) -> None:
        if saved:
            saved.require_same(plan)
        # A deploy plans again after a conflict, mostly with the same result.
        gist = (plan.settings, plan.files, plan.drift)
        if gist not in shown:
            shown.append(gist)
            show_plan(app.out, plan, diffs=False)

    return review
