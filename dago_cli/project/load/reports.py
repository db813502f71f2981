"""Validating projects one after another, so that a broken one hides no other."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dago_cli.core.errors import Problem, ProjectError
from dago_cli.core.hints import suggest
from dago_cli.core.words import first_few
from dago_cli.project.files import schemas
from dago_cli.project.files.agent import AGENT_FILE
from dago_cli.project.files.environments import overlay_names
from dago_cli.project.files.jsonfile import parse_file
from dago_cli.project.files.mcp_urls import check_mapping
from dago_cli.project.findings import Findings
from dago_cli.project.load.loader import load_project, load_ref
from dago_cli.project.model import Project, ProjectRef


@dataclass(frozen=True)
class Report:
    """The result of validating one project.

    `ref` is None if agent.json is broken, and `project` if any file of the agent is.
    """

    folder: Path
    ref: ProjectRef | None
    project: Project | None
    problems: tuple[Problem, ...]

    @property
    def excluded(self) -> bool:
        """Whether the project is kept out of this environment, so that `--all` skips it."""
        return bool(self.ref and self.ref.excluded)

    @property
    def valid(self) -> bool:
        return not any(problem.severity == "error" for problem in self.problems)


def report_on(
    folder: Path, env: str | None, *, also: Callable[[Path, Project | None], Iterable[Problem]]
) -> Report:
    """Validate the project in a folder.

    `also` checks the files that are not the loader's. It gives warnings, and raises errors.
    """
    ref: ProjectRef | None = None
    project = None
    try:
        ref = project = load_project(folder, env=env)
        problems = project.warnings
    except ProjectError as error:
        problems = error.problems
        with contextlib.suppress(ProjectError):
            ref = load_ref(folder, env=env)
    try:
        problems += tuple(also(folder, project))
    except ProjectError as error:
        problems += error.problems
    return Report(folder, ref, project, problems)


def with_environments(report: Report) -> Report:
    """The report, with a warning for each problem that only an `--env` would stop at."""
    if report.ref is None:
        return report
    root, findings = report.ref.root, Findings()
    policy, files = report.ref.policy, report.project.spec.files if report.project else {}
    for environment in policy.environments.values():
        check_mapping(root, files, environment, policy, findings)
    found = list(findings.problems)
    for name in overlay_names([path.name for path in root.iterdir()]):
        try:
            load_ref(root, env=name)
        except ProjectError as error:
            found += error.problems
    warnings = (replace(p, severity="warning") for p in dict.fromkeys(found))
    return replace(report, problems=(*report.problems, *warnings))


def with_duplicates(reports: Sequence[Report]) -> list[Report]:
    """The reports, with an error on each project whose id another of them holds."""
    roots: dict[str | None, set[Path]] = {}
    for ref in (report.ref for report in reports if report.ref and report.ref.deployment_id):
        roots.setdefault(ref.deployment_id, set()).add(ref.root)
    return [with_twins(r, roots.get(r.ref.deployment_id, ())) if r.ref else r for r in reports]


def with_twins(report: Report, folders: Iterable[Path]) -> Report:
    """The report, with an error if any of these folders, which hold its id, is another one."""
    root = report.ref.root if report.ref else report.folder
    others = [Path(os.path.relpath(f, root)).as_posix() for f in sorted(folders) if f != root]
    if not others:
        return report
    places = parse_file(AGENT_FILE, (root / AGENT_FILE).read_bytes()).places
    problem = Problem(
        AGENT_FILE,
        f"The same {schemas.DEPLOYMENT_ID} is in {first_few(others, 3)}, "
        "so these projects would overwrite one agent.",
        f"In the copy, delete that line. `{suggest('adopt', folder='COPY')}` gives it a new id.",
        places["extras", schemas.DEPLOYMENT_ID].line,
    )
    return replace(report, problems=(*report.problems, problem))
