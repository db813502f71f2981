from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dago_cli.commands.app import App, Command, all_option, dir_option, env_option
from dago_cli.core.errors import DagoError

if TYPE_CHECKING:
    from dago_cli.project.reports import Report


@click.command(
    "validate",
    cls=Command,
    examples=["dago validate", "dago validate --all --dir agents --env staging"],
)
@dir_option
@env_option
@all_option
@click.option("-v", "--verbose", is_flag=True, help="List the files that are left out.")
def command(app: App, folder: Path, env: str | None, every: bool, verbose: bool) -> None:
    """Report every problem in a project, offline."""
    from dago_cli.ui.text import count

    reports = _report_on_all(folder, env) if every else [_report_on_one(folder, env)]
    for report in reports:
        _show(app, report, verbose=verbose, every=every)
    result = {"projects": [_as_json(report, env) for report in reports]}
    failed = sum(not report.valid for report in reports)
    if not failed:
        app.out.data(result)
        return
    if every:
        message = f"{failed} of {count(len(reports), 'project')} failed validation."
    elif not (folder / "agent.json").exists():
        message = f"There is no project at {folder.resolve()}."
    else:
        errors = sum(problem.severity == "error" for problem in reports[0].problems)
        message = f"The project has {count(errors, 'error')}."
    raise DagoError(message, code="invalid_project", details=result)


def _report_on_one(folder: Path, env: str | None) -> Report:
    from dago_cli.project.discover import folders_sharing_id
    from dago_cli.project.reports import report_on, with_twins

    report = report_on(folder, env, also=_check_checks)
    return with_twins(report, folders_sharing_id(report.ref) if report.ref else ())


def _report_on_all(folder: Path, env: str | None) -> list[Report]:
    from dago_cli.project.discover import find_projects
    from dago_cli.project.reports import report_on, with_duplicates

    folders = find_projects(folder)
    if not folders:
        raise DagoError(
            f"There is no project in or under {folder.resolve()}.",
            hint="A project is a folder with an agent.json. Hidden and ignored ones are skipped.",
            code="no_projects",
            details={"projects": []},
        )
    return with_duplicates([report_on(root, env, also=_check_checks) for root in folders])


def _check_checks(folder: Path) -> None:
    from dago_cli.runs.checks_file import load_checks

    load_checks(folder)


def _show(app: App, report: Report, *, verbose: bool, every: bool) -> None:
    from dago_cli.ui.project import show_left_out, shown_path
    from dago_cli.ui.text import count, one_line

    shown = shown_path(report.folder)
    prefix = shown if every and shown != "." else ""
    app.out.problems(report.problems, folder=prefix)
    if report.project is None:
        return
    show_left_out(app.out, report.project.left_out, verbose=verbose, folder=prefix)
    if report.valid:
        amounts = [count(len(report.project.spec.files), "file")]
        amounts += [count(len(report.problems), "warning")] if report.problems else []
        app.out.line(
            f"{one_line(shown)}: " if every else "",
            (one_line(report.project.name), "strong"),
            (" is valid", "good"),
            f" ({', '.join(amounts)}).",
        )


def _as_json(report: Report, env: str | None) -> dict[str, Any]:
    from dago_cli.ui.project import shown_path

    project = report.project
    return {
        "dir": shown_path(report.folder),
        "name": report.ref.name if report.ref else None,
        "environment": env,
        "valid": report.valid,
        "problems": [asdict(problem) for problem in report.problems],
        "file_count": len(project.spec.files) if project else None,
        "left_out": [asdict(entry) for entry in project.left_out] if project else None,
    }
