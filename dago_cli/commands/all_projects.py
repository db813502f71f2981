"""`--all`: opening every project under a folder, and showing their plans and deploys."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from dago_cli.commands.app import App
from dago_cli.commands.validation import load_all
from dago_cli.core.errors import DagoError
from dago_cli.core.hints import suggest
from dago_cli.core.words import count
from dago_cli.deploy.all_projects import Repository, deploy_repository, open_repository
from dago_cli.deploy.apply import Options
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.orphans import Orphan, Orphans, Pruned, find_orphans
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.result import Deployed, NothingDeployedError
from dago_cli.deploy.run import plan_each
from dago_cli.deploy.saved_plan import SavedPlans
from dago_cli.deploy.workspaces import Opener
from dago_cli.project.load.loader import load_home
from dago_cli.system.paths import shown_path
from dago_cli.ui import deployed as shown
from dago_cli.ui import exits
from dago_cli.ui.output import Output, Span
from dago_cli.ui.overview import Overview, ProjectRow
from dago_cli.ui.plan import check_code, plan_fields, show_plan, summary, verdict_span
from dago_cli.ui.progress import progress
from dago_cli.ui.text import one_line

if TYPE_CHECKING:
    from dago_cli.checks.results import CheckResult


def open_all(
    app: App,
    folder: Path,
    env: str | None,
    workspace: str | None,
    *,
    verbose: bool = False,
    to_deploy: bool = False,
) -> Repository:
    home = load_home(folder, env)
    load = partial(load_all, app.out, folder, env, verbose=verbose)
    opener = Opener(app.workspace, workspace, many=True)
    opener.open_ahead(home)
    return open_repository(home, load, opener, app.out.warn, to_write=to_deploy)


def plan_all(
    out: Output, opened: Repository, jobs: int, *, check: bool, stat: bool, save_to: Path | None
) -> int:
    def row(context: DeployContext, plan: Plan) -> ProjectRow:
        if plan.verdict != "in_sync":
            show_plan(out, plan, "names" if stat else "diffs")
            out.line()
        url = plan.agent and context.agents.link(plan.agent.id)
        fields = plan_fields(plan, diffs=out.as_json and not stat) | {"url": url}
        code = check_code(plan) if check else exits.DONE
        return ProjectRow(fields, [verdict_span(plan), summary(plan)], code)

    overview = Overview(out, ["state", "plan"])
    with progress(out, "Planning", len(opened.contexts)) as advance:
        results = plan_each(opened.contexts, jobs=jobs, on_end=advance)
    overview.add_projects(opened.contexts, results, row)
    orphans = add_orphans(opened, overview)
    for orphan in orphans.prunable:
        path = orphan.last_deploy and orphan.last_deploy.path
        cells: list[Span] = [("orphaned", "warn"), f"{path or 'its project'} is gone"]
        overview.add_agent(orphan.agent.name, cells, exits.CHANGES if check else exits.DONE)
    plans = [plan for plan in results if isinstance(plan, Plan)]
    if save_to and len(plans) == len(results):
        SavedPlans.of(opened.home.env, plans, orphans.ids).save(save_to)
    code = overview.show()
    advise_pruning(out, orphans.prunable)
    if save_to and len(plans) < len(results):
        out.warn(f"{save_to} was not written, because not every project could be planned.")
    elif save_to:
        shown.advise_applying(
            out, f"deploy --all{' --prune' if orphans.ids else ''} --plan", save_to
        )
    return code


def deploy_all(
    out: Output,
    opened: Repository,
    jobs: int,
    options: Options,
    *,
    saved: SavedPlans | None,
    prune: bool,
    wait: bool,
) -> int:
    asking = threading.Lock()

    def confirm(question: str) -> bool:
        with asking:
            out.status("")
            return options.confirm(question)

    shared = options._replace(confirm=confirm)
    with progress(out, "Deploying", len(opened.contexts)) as advance:
        done = deploy_repository(
            opened, shared, saved=saved, prune=prune, jobs=jobs, on_end=advance
        )
    results = done.results
    if wait:
        from dago_cli.deploy.follow import follow_each

        results = follow_each(opened.contexts, results, partial(shown.show_waiting, out))
    for context, result in zip(opened.contexts, results, strict=True):
        if isinstance(result, NothingDeployedError):
            _show_checks(out, context, result.checks)
    columns = ["result", "health", "id"]
    overview = Overview(out, [*columns, "checks"] if options.verify else columns)
    overview.add_projects(opened.contexts, results, partial(_deployed_row, out, options))
    if done.orphans:
        overview.fields |= done.orphans.as_json()
        _add_pruned(out, overview, done.pruned)
    return overview.show()


def _deployed_row(
    out: Output, options: Options, context: DeployContext, deployed: Deployed
) -> ProjectRow:
    if deployed.changed:
        show_plan(out, deployed.plan, "brief")
        out.line()
    shown.warn_of_health(out, deployed.health, context.ref.name)
    fields = shown.deployed_fields(deployed)
    if deployed.comparison:
        shown.show_rollout_end(out, deployed)
        out.line()
    if failure := deployed.failure:
        if deployed.verification and deployed.verification.error:
            _show_checks(out, context, deployed.verification.checks)
        failure.details |= fields
        raise failure
    state = (shown.outcome(deployed), "good" if deployed.changed else "dim")
    health = shown.health_span(deployed.health) if options.health else ""
    cells: list[Span] = [state, health, deployed.agent_id]
    if deployed.verification:
        passed = len(deployed.verification.checks)  # all of them, or it would have failed
        cells.append((f"{passed} of {passed} passed", "good") if passed else ("none", "warn"))
    elif options.verify:
        cells.append("")  # it is being rolled out already
    return ProjectRow(fields, cells)


def _show_checks(out: Output, context: DeployContext, results: Sequence[CheckResult]) -> None:
    from dago_cli.ui.checks import show_checks  # most deploys run no checks

    if results:
        out.line((one_line(f"Checks of {context.ref.name}:"), "strong"))
        show_checks(out, results)
        out.line()


def add_orphans(opened: Repository, overview: Overview) -> Orphans:
    orphans = find_orphans(opened.home, opened.surveys, opened.warn)
    if opened.home.policy.repository:
        overview.fields |= orphans.as_json() | {"changed": bool(orphans.prunable)}
    return orphans


def advise_pruning(out: Output, orphans: Sequence[Orphan]) -> None:
    if orphans:
        verb, them = ("has", "it") if len(orphans) == 1 else ("have", "them")
        out.note(
            f"{count(len(orphans), 'live agent')} {verb} no project any more. "
            f"`{suggest('deploy --all --prune')}` retires {them}."
        )


def _add_pruned(out: Output, overview: Overview, pruned: Iterable[Pruned]) -> None:
    rows = []
    for orphan, result in pruned:
        if isinstance(result, DagoError):
            overview.add_failure(orphan.agent.name, result)
        else:
            out.note(one_line(f"Saved {orphan.label} in {shown_path(result)}"))
            overview.add_agent(orphan.agent.name, [("pruned", "good"), "", orphan.agent.id])
            rows.append(orphan.as_json() | {"saved_to": result})
    overview.fields |= {"changed": bool(rows), "pruned": rows}
