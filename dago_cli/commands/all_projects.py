"""`--all`: plan, deploy and status for every project under a folder."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dago_cli.commands.app import App
from dago_cli.commands.reports import load_all
from dago_cli.core.errors import DagoError
from dago_cli.deploy import many, run
from dago_cli.deploy.deployed import Deployed
from dago_cli.deploy.flow import Options
from dago_cli.deploy.opening import Opener
from dago_cli.deploy.orphans import Orphan, find_orphans, prune, require_prunable, was_emptied
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.preview import plan_project
from dago_cli.deploy.saved import SavedPlans
from dago_cli.deploy.site import Site, env_is_missing
from dago_cli.deploy.status import Status, read_status
from dago_cli.deploy.survey import Survey
from dago_cli.project.load import load_home
from dago_cli.project.model import ProjectRef
from dago_cli.system.paths import shown_path
from dago_cli.system.tasks import attempt
from dago_cli.ui import deployed as shown
from dago_cli.ui import exits
from dago_cli.ui import orphans as shown_orphans
from dago_cli.ui.output import Output, Span
from dago_cli.ui.overview import Overview, ProjectRow
from dago_cli.ui.plan import check_code, plan_fields, show_plan, summary, verdict_span
from dago_cli.ui.progress import progress
from dago_cli.ui.status import last_deploy, state_span, status_fields
from dago_cli.ui.text import one_line


class Opened(NamedTuple):
    home: ProjectRef  # the repository and the environment
    sites: Sequence[Site]
    surveys: Sequence[Survey]


def open_all(
    app: App,
    folder: Path,
    env: str | None,
    workspace: str | None,
    *,
    verbose: bool = False,
    to_deploy: bool = False,
) -> Opened:
    """Every project is validated before any is used."""
    home, projects = load_home(folder, env), []
    if to_deploy and (refusal := env_is_missing(home)):
        raise refusal
    if not was_emptied(home):
        projects = load_all(app.out, folder, env, verbose=verbose)
    opener = Opener(app.workspace, workspace, many=True)
    sites = many.open_sites(projects, opener, app.out.warn)
    surveys = [*dict.fromkeys(site.survey for site in sites)] or [opener.survey(home)]
    return Opened(home, sites, surveys)


def plan_all(
    out: Output, opened: Opened, jobs: int, *, check: bool, stat: bool, save_to: Path | None
) -> int:
    def row(site: Site, plan: Plan) -> ProjectRow:
        if plan.verdict != "in_sync":
            show_plan(out, plan, "names" if stat else "diffs")
            out.line()
        url = plan.agent and site.agents.link(plan.agent.id)
        fields = plan_fields(plan, diffs=out.as_json and not stat) | {"url": url}
        code = check_code(plan) if check else exits.DONE
        return ProjectRow(fields, [verdict_span(plan), summary(plan)], code)

    overview = Overview(out, ["state", "plan"])
    with progress(out, "Planning", len(opened.sites)) as advance:
        results = many.for_each(opened.sites, plan_project, jobs=jobs, on_end=advance)
    overview.add_projects(opened.sites, results, row)
    orphans = _orphans(out, opened, overview)
    for orphan in orphans:
        cells: list[Span] = [("orphaned", "warn"), shown_orphans.was_at(orphan)]
        overview.add_agent(orphan.agent.name, cells, exits.CHANGES if check else exits.DONE)
    plans = [plan for plan in results if isinstance(plan, Plan)]
    if save_to and len(plans) == len(results):
        SavedPlans.of(opened.home.env, plans, [orphan.agent.id for orphan in orphans]).save(save_to)
    code = overview.show()
    shown_orphans.advise_pruning(out, orphans)
    if save_to and len(plans) < len(results):
        out.warn(f"{save_to} was not written, because not every project could be planned.")
    elif save_to:
        shown.advise_applying(out, f"deploy --all{' --prune' if orphans else ''} --plan", save_to)
    return code


def status_all(out: Output, opened: Opened, jobs: int) -> int:
    def row(site: Site, status: Status) -> ProjectRow:
        shown.warn_of_health(out, status.health, site.ref.name)
        health = shown.health_span(status.health) if status.plan.agent else ""
        return ProjectRow(status_fields(status), [state_span(status), health, last_deploy(status)])

    overview = Overview(out, ["state", "health", "deployed"])
    with progress(out, "Reading", len(opened.sites)) as advance:
        statuses = many.for_each(opened.sites, read_status, jobs=jobs, on_end=advance)
    overview.add_projects(opened.sites, statuses, row)
    orphans = _orphans(out, opened, overview)
    for orphan in orphans:
        last = shown.describe_deploy(orphan.agent.latest) if orphan.agent.latest else ""
        overview.add_agent(orphan.agent.name, [("orphaned", "warn"), "", last])
    code = overview.show()
    shown_orphans.advise_pruning(out, orphans)
    return code


def deploy_all(
    out: Output,
    opened: Opened,
    jobs: int,
    options: Options,
    *,
    saved: SavedPlans | None,
    pruning: bool,
) -> int:
    asking = threading.Lock()

    def confirm(question: str) -> bool:
        with asking:
            out.status("")
            return options.confirm(question)

    overview = Overview(out, ["result", "health", "id"])
    if saved:
        run.require_as_reviewed(opened.sites, opened.home.env, saved, options, jobs=jobs)
    doomed = _confirm_pruning(out, opened, overview, options, saved) if pruning else []
    with progress(out, "Deploying", len(opened.sites)) as advance:
        shared = options._replace(confirm=confirm)
        results = run.deploy_all(opened.sites, shared, saved=saved, jobs=jobs, on_end=advance)
    overview.add_projects(opened.sites, results, partial(_deployed_row, out, options))
    for orphan, refusal in doomed:
        _prune(out, overview, orphan, refusal or attempt(partial(prune, orphan, opened.home)))
    return overview.show()


def _deployed_row(out: Output, options: Options, site: Site, deployed: Deployed) -> ProjectRow:
    if deployed.changed:
        show_plan(out, deployed.plan, "brief")
        out.line()
    shown.warn_of_health(out, deployed.health, site.ref.name)
    fields = shown.deployed_fields(deployed)
    if failure := deployed.failure:
        out.line((one_line(f"Checks of {site.ref.name}:"), "strong"))
        shown.show_verification(out, deployed)
        failure.details |= fields
        raise failure
    state = (shown.outcome(deployed), "good" if deployed.changed else "dim")
    health = shown.health_span(deployed.health) if options.health else ""
    return ProjectRow(fields, [state, health, deployed.agent_id])


def _orphans(out: Output, opened: Opened, overview: Overview) -> list[Orphan]:
    """The agents that may be pruned. The others are only mentioned."""
    found = find_orphans(opened.home, opened.surveys)
    shown_orphans.mention(out, found)
    orphans = [orphan for orphan in found if not orphan.doubt]
    if opened.home.policy.repository:
        overview.fields |= shown_orphans.orphan_fields(found) | {"changed": bool(orphans)}
    return orphans


def _confirm_pruning(
    out: Output, opened: Opened, overview: Overview, options: Options, saved: SavedPlans | None
) -> list[tuple[Orphan, DagoError | None]]:
    """Each orphan, with the reason to keep it if there is one. It asks before any write."""
    if not opened.home.policy.repository:
        raise DagoError(
            "--prune needs to know which agents are this repository's.",
            hint='Put repository = "NAME" at the top of dago.toml, and deploy once to mark them.',
            code="no_repository",
        )
    orphans = _orphans(out, opened, overview)
    overview.fields |= {"changed": False, "pruned": []}
    if saved:
        saved.require_orphans([orphan.agent.id for orphan in orphans])
    judged = [(o, attempt(partial(require_prunable, o, opened.home))) for o in orphans]
    if prunable := [orphan for orphan, refusal in judged if refusal is None]:
        options.confirm(shown_orphans.prune_question(prunable))
    return judged


def _prune(out: Output, overview: Overview, orphan: Orphan, result: Path | DagoError) -> None:
    if isinstance(result, DagoError):
        overview.add_failure(orphan.agent.name, result)
        return
    out.advise(one_line(f"Saved {orphan.label} in {shown_path(result)}"))
    overview.add_agent(orphan.agent.name, [("pruned", "good"), "", orphan.agent.id])
    overview.fields["pruned"].append(orphan.as_json() | {"saved_to": result})
    overview.fields["changed"] = True
