"""`--all`: plan, deploy and status for every project under a folder, and the report on them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from dago_cli.commands import validation
from dago_cli.commands.app import App
from dago_cli.core.errors import DagoError
from dago_cli.deploy import many, run
from dago_cli.deploy.deployed import Deployed
from dago_cli.deploy.flow import Options
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.preview import plan_project
from dago_cli.deploy.site import Site
from dago_cli.deploy.status import Status, read_status
from dago_cli.system.paths import shown_path
from dago_cli.system.tasks import attempt
from dago_cli.ui import deployed as shown
from dago_cli.ui import exits
from dago_cli.ui.output import Output, Span, error_fields
from dago_cli.ui.plan import check_code, plan_fields, show_plan, summary, verdict_span
from dago_cli.ui.progress import progress
from dago_cli.ui.status import last_deploy, state_span, status_fields
from dago_cli.ui.text import count, one_line

T = TypeVar("T")
_FAILURES = {"drift": "drifted", "checks_failed": "failed checks"}


class Row(NamedTuple):
    fields: Mapping[str, Any]
    cells: Sequence[Span]
    exit_code: int = exits.DONE


def open_all(
    app: App, folder: Path, env: str | None, workspace: str | None, *, verbose: bool = False
) -> list[Site]:
    """Every project is validated before any is used."""
    reports = validation.report_on_all(folder, env)
    for report in reports:
        validation.show_report(app.out, report, verbose=verbose, every=True)
    validation.require_valid(reports, env, every=True)
    projects = [report.project for report in reports if report.project]
    return many.open_sites(projects, lambda ref: app.workspace(workspace, ref), app.out.warn)


def plan_all(out: Output, sites: Sequence[Site], jobs: int, *, check: bool) -> int:
    def row(site: Site, plan: Plan) -> Row:
        if plan.verdict != "in_sync":
            show_plan(out, plan, diffs=True)
            out.line()
        url = plan.agent and site.agents.link(plan.agent.id)
        fields = plan_fields(plan, diffs=out.as_json) | {"url": url}
        code = check_code(plan) if check else exits.DONE
        return Row(fields, [verdict_span(plan), summary(plan)], code)

    with progress(out, "Planning", len(sites)) as advance:
        plans = many.for_each(sites, plan_project, jobs=jobs, on_end=advance)
    return _report(out, sites, ["state", "plan"], plans, row)


def status_all(out: Output, sites: Sequence[Site], jobs: int) -> int:
    def row(site: Site, status: Status) -> Row:
        shown.warn_of_health(out, status.health, site.ref.name)
        health = shown.health_span(status.health) if status.plan.agent else ""
        return Row(status_fields(status), [state_span(status), health, last_deploy(status)])

    with progress(out, "Reading", len(sites)) as advance:
        statuses = many.for_each(sites, read_status, jobs=jobs, on_end=advance)
    return _report(out, sites, ["state", "health", "deployed"], statuses, row)


def deploy_all(out: Output, sites: Sequence[Site], jobs: int, options: Options) -> int:
    asking = threading.Lock()

    def confirm(question: str) -> bool:
        with asking:
            out.status("")
            return options.confirm(question)

    def row(site: Site, deployed: Deployed) -> Row:
        if deployed.changed:
            show_plan(out, deployed.plan, diffs=False)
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
        return Row(fields, [state, health, deployed.agent_id])

    with progress(out, "Deploying", len(sites)) as advance:
        shared = options._replace(confirm=confirm)
        results = run.deploy_all(sites, shared, jobs=jobs, on_end=advance)
    return _report(out, sites, ["result", "health", "id"], results, row)


def _report(
    out: Output,
    sites: Sequence[Site],
    headers: Sequence[str],
    results: Sequence[T | DagoError],
    describe: Callable[[Site, T], Row],
) -> int:
    """Print each project's details, then the closing table. Returns the worst exit code."""
    rows, table, entries = [], [], []
    for site, result in zip(sites, results, strict=True):
        folder = shown_path(site.ref.root)
        with many.suggesting(site):
            row = (
                result
                if isinstance(result, DagoError)
                else attempt(partial(describe, site, result))
            )
        if isinstance(row, DagoError):
            out.error(row, folder=folder)
            row = _failed(row, len(headers))
        rows.append(row)
        table.append([site.ref.name, *row.cells])
        entries.append(
            {"dir": folder, "name": site.ref.name, "exit_code": row.exit_code, **row.fields}
        )
    out.table(["agent", *headers], table)
    fields = {"changed": any(row.fields.get("changed") for row in rows), "projects": entries}
    if failed := sum("error" in row.fields for row in rows):
        overall = DagoError(f"{failed} of {count(len(rows), 'agent')} did not succeed.")
        out.error(overall)
        fields |= error_fields(overall)
    out.data(fields)
    return exits.worst(row.exit_code for row in rows)


def _failed(error: DagoError, columns: int) -> Row:
    code = exits.exit_code(error)
    word = _FAILURES.get(error.code, "refused" if code == exits.REFUSED else "failed")
    return Row(error_fields(error), [(word, "bad"), *[""] * (columns - 1)], code)
