"""Validating projects with their checks, which the project's loader does not know."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from dago_cli.core.errors import Problem
from dago_cli.project.load.discover import folders_sharing_id
from dago_cli.project.load.reports import Report, report_on, with_duplicates, with_twins
from dago_cli.project.model import Project


def report_on_one(folder: Path, env: str | None) -> Report:
    report = report_on(folder, env, also=_check_warnings)
    return with_twins(report, folders_sharing_id(report.ref) if report.ref else ())


def report_on_each(folders: Sequence[Path], env: str | None) -> list[Report]:
    return with_duplicates([report_on(folder, env, also=_check_warnings) for folder in folders])


def _check_warnings(folder: Path, project: Project | None) -> list[Problem]:
    """The warnings about checks.toml. Raises ProjectError if it is not valid.

    Its reader is imported late, because it is slow to load.
    """
    if not os.path.lexists(folder / "checks.toml"):
        return []
    from dago_cli.checks.file import load_checks, load_monitors
    from dago_cli.checks.tool_names import name_problems

    checks, monitors = load_checks(folder), load_monitors(folder)
    return name_problems(checks, project.spec, monitors) if project and (checks or monitors) else []
