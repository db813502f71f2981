from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command
from dago_cli.commands.option_types import whole_number
from dago_cli.commands.signals import terminate_as_interrupt
from dago_cli.config.file import load_config
from dago_cli.config.profiles import chosen_name
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import UsageError
from dago_cli.core.hints import suggest
from dago_cli.core.identity import Mark
from dago_cli.core.rollouts import canary_of
from dago_cli.core.target import LOCAL, Target
from dago_cli.core.tools import is_tools_file
from dago_cli.core.urls import hide_url_secrets
from dago_cli.core.vendors import READY_MADE
from dago_cli.deploy.apply import Options
from dago_cli.deploy.context import env_is_missing
from dago_cli.deploy.lost_id import missing_id
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.result import NothingDeployedError
from dago_cli.deploy.run import deploy
from dago_cli.deploy.workspaces import Opener
from dago_cli.project.load.loader import load_home
from dago_cli.project.model import Project
from dago_cli.providers.table import provider_of
from dago_cli.ui import prompts
from dago_cli.ui.deployed import deployed_fields, show_deployed, show_rollout_end, show_waiting
from dago_cli.ui.output import Output
from dago_cli.ui.plan import show_plan

if TYPE_CHECKING:
    from dago_cli.deploy.saved_plan import SavedPlan, SavedPlans


@click.command(
    "deploy",
    cls=Command,
    examples=[
        "dago deploy -w local",
        "dago deploy --plan reviewed.plan",
        "dago deploy --all --env production --verify",
        "dago deploy --canary 10 --promote-after 200 --wait",
    ],
)
@click.option("--dry-run", is_flag=True, help="Print what a new agent would be sent, offline.")
@click.option(
    "--plan",
    "plan_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Apply exactly this plan, from `dago plan --out`.",
)
@click.option("--verify", is_flag=True, help="Run the checks, and keep the old agent if they fail.")
@click.option(
    "--canary",
    type=whole_number(1, 100),
    metavar="PERCENT",
    help="Run the checks, then give the change this share of new threads.",
)
@click.option(
    "--promote-after",
    type=whole_number(1, 10**9),
    metavar="RUNS",
    help="With --canary, make it live after this many of its runs.",
)
@click.option("--wait", is_flag=True, help="With --canary, wait for the end. An abort exits 5.")
@click.option("--detach", is_flag=True, help="Do not read the agent's health.")
@click.option(
    "--reset",
    is_flag=True,
    help="Make a new agent: for a new dago_deployment_id, or where the key cannot list all agents.",
)
@click.option("--prune", is_flag=True, help="With --all, retire the agents whose project is gone.")
@click.option("--break-glass", metavar="REASON", help="Pass the guards of dago.toml, and say why.")
@shared.overwrite_option
@shared.yes_option
@shared.project_options
@shared.all_option
@shared.jobs_option
@shared.verbose_option
def command(
    app: App,
    dry_run: bool,
    plan_file: Path | None,
    verify: bool,
    canary: int | None,
    promote_after: int | None,
    wait: bool,
    detach: bool,
    reset: bool,
    prune: bool,
    break_glass: str | None,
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

    If that would undo an outside edit, another machine's deploy or a rollback, nothing is written
    and the exit code is 4.
    """
    if verify or canary:
        flag = "--canary" if canary else "--verify"
        shared.refuse_together(flag, detach=detach, dry_run=dry_run)
    if plan_file:
        shared.refuse_together("--plan", dry_run=dry_run, reset=reset)
    if every:
        shared.refuse_together("--all", dry_run=dry_run, reset=reset)
    elif prune:
        raise UsageError("--prune looks at the whole repository, so it needs --all.")
    saved, plans = _read_plan(plan_file, every=every) if plan_file else (None, None)
    options = Options(
        overwrite=overwrite,
        reset=reset,
        health=not detach,
        verify=verify or bool(canary),
        saved=saved,
        confirm=lambda question: prompts.confirm(question, yes=yes),
        break_glass=break_glass,
        canary=canary_of(canary, promote_after, wait),
    )
    # A cancelled CI job must restore an unchecked deploy, just as Ctrl-C does.
    with terminate_as_interrupt() if options.verify else nullcontext():
        if every:
            from dago_cli.commands.all_projects import deploy_all, open_all

            opened = open_all(app, folder, env, workspace, verbose=verbose, to_deploy=True)
            return deploy_all(app.out, opened, jobs, options, saved=plans, prune=prune, wait=wait)
        if dry_run:
            _print_request(app, app.project(folder, env, verbose=verbose), workspace)
        else:
            _deploy(app, folder, env, workspace, options, verbose=verbose, wait=wait)
    return None


def _read_plan(path: Path, *, every: bool) -> tuple[SavedPlan | None, SavedPlans | None]:
    """The saved plan of one project, or else that of all projects."""
    from dago_cli.deploy.saved_plan import SavedPlans, read_saved_plan

    saved = read_saved_plan(path)
    if isinstance(saved, SavedPlans) != every:
        raise UsageError(f"{path} was made {'without' if every else 'with'} --all.")
    return (None, saved) if isinstance(saved, SavedPlans) else (saved, None)


def _deploy(
    app: App,
    folder: Path,
    env: str | None,
    workspace: str | None,
    options: Options,
    *,
    verbose: bool,
    wait: bool,
) -> None:
    opener = Opener(app.workspace, workspace)
    opener.open_ahead(load_home(folder, env))
    project = app.project(folder, env, verbose=verbose)
    if refusal := env_is_missing(project):
        raise refusal
    if project.deployment_id is None and options.saved is None:
        project = _with_id(app, project, workspace)
    context = opener.context(project, app.out.warn)
    try:
        deployed = deploy(context, options._replace(review=_reviewer(app.out, options)))
    except NothingDeployedError as error:
        from dago_cli.ui.checks import show_checks  # most deploys run no checks

        show_checks(app.out, error.checks)
        raise
    show_deployed(app.out, deployed, health=options.health)
    if wait:
        from dago_cli.deploy.follow import follow

        deployed = follow(context, deployed, partial(show_waiting, app.out))
        show_rollout_end(app.out, deployed)
    elif deployed.rollout:
        app.out.note(f"`{suggest('rollout status --watch')}` compares the two revisions.")
    if failure := deployed.failure:
        failure.details |= deployed_fields(deployed)
        raise failure
    app.out.data(deployed_fields(deployed))


def _print_request(app: App, project: Project, workspace: str | None) -> None:
    target = _offline_target(app, project, workspace)
    files = {
        path: hide_url_secrets(content.decode()).encode() if is_tools_file(path) else content
        for path, content in project.spec.files.items()
    }
    spec, mark = AgentSpec(project.spec.settings, files), Mark(project.deployment_id, project.env)
    request = provider_of(target).create_request(spec, mark, target)
    request["schedules"] = [asdict(schedule) for schedule in project.spec.schedules]
    show = app.out.data if app.out.as_json else app.out.document
    show(request)


def _offline_target(app: App, project: Project, workspace: str | None) -> Target:
    """The workspace, without its key. Nothing is sent, so it need not be set up here."""
    variables = app.resolver.variables(project.root, warn=lambda message: None)
    name = chosen_name(project.workspace if workspace is None else workspace, variables)
    if name == LOCAL:
        return Target(endpoint=LOCAL, name=LOCAL)
    config = load_config()
    if name not in config.workspaces and name not in READY_MADE:
        name = None
    return app.resolver.profile(name, variables, config).target(None)


def _with_id(app: App, project: Project, workspace: str | None) -> Project:
    from dago_cli.commands.adopt import run_adopt

    question = f"This project has no dago_deployment_id. Run `{suggest('adopt')}` to add one?"
    if not (prompts.can_ask() and prompts.agrees(question)):
        raise missing_id(project)
    return replace(project, deployment_id=run_adopt(app, project, None, workspace).deployment_id)


def _reviewer(out: Output, options: Options) -> Callable[[Plan], None]:
    shown: list[object] = []

    def review(plan: Plan) -> None:
        # A deploy plans again after a conflict, mostly with the same result.
        gist = (plan.settings, plan.files, plan.schedules, plan.drift)
        if gist not in shown:
            shown.append(gist)
            show_plan(out, plan, "brief")
        if options.verify:
            out.status("Checking the change...")

    return review
