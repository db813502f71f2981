from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from dago_cli.checks.validate import report_on_one
from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command
from dago_cli.commands.validation import report_fields, report_on_all, require_valid, show_report
from dago_cli.core.words import count
from dago_cli.project.load.reports import Report, with_environments
from dago_cli.providers.table import provider_named
from dago_cli.system.paths import shown_path
from dago_cli.ui.text import one_line


@click.command(
    "validate",
    cls=Command,
    examples=["dago validate", "dago validate --all --dir agents --env staging"],
)
@shared.project_options
@shared.all_option
@shared.verbose_option
def command(
    app: App, folder: Path, env: str | None, workspace: str | None, every: bool, verbose: bool
) -> None:
    """Report every problem in a project, offline.

    What the workspace's service would refuse is a problem too.
    """
    reports = report_on_all(app.out, folder, env) if every else [report_on_one(folder, env)]
    reports = [_with_refusals(app, report, workspace) for report in reports]
    if env is None:
        reports = [with_environments(report) for report in reports]
    for report in reports:
        show_report(app.out, report, verbose=verbose, every=every)
        if report.project and report.valid:
            amounts = [count(len(report.project.spec.files), "file")]
            amounts += [count(len(report.problems), "warning")] if report.problems else []
            app.out.line(
                f"{one_line(shown_path(report.folder))}: " if every else "",
                (one_line(report.project.name), "strong"),
                (" is valid", "good"),
                f" ({', '.join(amounts)}).",
            )
    require_valid(reports, env, every=every)
    app.out.data(report_fields(reports, env))


def _with_refusals(app: App, report: Report, workspace: str | None) -> Report:
    if report.project is None:
        return report
    provider = provider_named(app.vendor(workspace, report.project).name)
    return replace(report, problems=(*report.problems, *provider.problems(report.project.spec)))
