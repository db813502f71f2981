"""Validating one project or many, for `validate` and every `--all`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dago_cli.checks.validate import report_on_each
from dago_cli.core.errors import DagoError
from dago_cli.core.words import count
from dago_cli.project.load.discover import find_projects
from dago_cli.project.load.reports import Report
from dago_cli.project.model import Project
from dago_cli.system.paths import shown_path
from dago_cli.ui.output import Output
from dago_cli.ui.project import show_left_out
from dago_cli.ui.text import one_line


def report_on_all(out: Output, folder: Path, env: str | None) -> list[Report]:
    """A report on each project under a folder. Those that are excluded are only named."""
    folders = find_projects(folder)
    if not folders:
        raise DagoError(
            f"There is no project in or under {folder.resolve()}.",
            hint="A project is a folder with an agent.json. Hidden and ignored ones are skipped.",
            code="no_projects",
            details={"projects": []},
        )
    reports = report_on_each(folders, env)
    for report in reports:
        if report.excluded:
            out.note(
                f'{one_line(shown_path(report.folder))} is skipped, as it sets "deploy": false. '
                f"If it has an agent{f' in {env}' if env else ''}, that is left running."
            )
    return [report for report in reports if not report.excluded]


def load_all(out: Output, folder: Path, env: str | None, *, verbose: bool = False) -> list[Project]:
    """Load every project under a folder. All are validated before any is used."""
    reports = report_on_all(out, folder, env)
    for report in reports:
        show_report(out, report, verbose=verbose, every=True)
    require_valid(reports, env, every=True)
    return [report.project for report in reports if report.project]


def show_report(out: Output, report: Report, *, verbose: bool, every: bool) -> None:
    shown = shown_path(report.folder)
    prefix = shown if every and shown != "." else ""
    out.problems(report.problems, folder=prefix)
    if report.project:
        show_left_out(out, report.project.left_out, verbose=verbose, folder=prefix)


def require_valid(reports: Sequence[Report], env: str | None, *, every: bool) -> None:
    failed = [report for report in reports if not report.valid]
    if not failed:
        return
    if every:
        message = f"{len(failed)} of {count(len(reports), 'project')} failed validation."
    elif not (failed[0].folder / "agent.json").exists():
        message = f"There is no project at {failed[0].folder.resolve()}."
    else:
        errors = sum(problem.severity == "error" for problem in failed[0].problems)
        message = f"The project has {count(errors, 'error')}."
    raise DagoError(message, code="invalid_project", details=report_fields(reports, env))


def report_fields(reports: Sequence[Report], env: str | None) -> dict[str, Any]:
    return {"projects": [_fields(report, env) for report in reports]}


def _fields(report: Report, env: str | None) -> dict[str, Any]:
    project = report.project
    return {
        "dir": shown_path(report.folder),
        "name": report.ref.name if report.ref else None,
        "environment": env,
        "valid": report.valid,
        "problems": [asdict(problem) for problem in report.problems],
        "file_count": len(project.spec.files) if project else None,
        "left_out": [entry._asdict() for entry in project.left_out] if project else None,
    }
