"""What every `--all` shares: validate all, open each workspace once, and report on all."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from dago_cli.commands import validation
from dago_cli.commands.app import App
from dago_cli.config.envfile import nearest_env_file
from dago_cli.core.errors import DagoError
from dago_cli.core.target import Target
from dago_cli.deploy.identity import identify
from dago_cli.deploy.rollout import attempt
from dago_cli.deploy.survey import Survey
from dago_cli.project.model import Project
from dago_cli.system.tasks import each
from dago_cli.ui import exits
from dago_cli.ui.output import Span, error_fields
from dago_cli.ui.progress import progress
from dago_cli.ui.project import shown_path
from dago_cli.ui.text import count

T = TypeVar("T")

_FAILURES = {"drift": "drifted", "checks_failed": "failed checks"}


@dataclass(frozen=True)
class Member:
    project: Project
    folder: str
    survey: Survey
    warn: Callable[[str], None]


@dataclass(frozen=True)
class Row:
    fields: Mapping[str, Any]
    cells: Sequence[Span]
    exit_code: int = exits.DONE


class Batch:
    def __init__(
        self,
        app: App,
        folder: Path,
        env: str | None,
        workspace: str | None,
        jobs: int,
        verbose: bool = False,
    ) -> None:
        self.app, self.out, self.jobs = app, app.out, jobs
        self._workspace = workspace
        self._by_source: dict[object, Survey] = {}
        self._by_target: dict[Target, Survey] = {}
        projects = _load_all(app, folder, env, verbose=verbose)
        _require_ids(projects)
        self.members = [self._member(project) for project in projects]
        for survey in self._by_target.values():
            survey.list_ahead()

    def map(self, doing: str, work: Callable[[Member], T]) -> list[T | DagoError]:
        with progress(self.out, doing, len(self.members)) as advance:

            def run(member: Member) -> T | DagoError:
                result = attempt(lambda: work(member))
                advance(member.project.name)
                return result

            return each(run, self.members, jobs=self.jobs)

    def report(
        self,
        headers: Sequence[str],
        results: Sequence[T | DagoError],
        describe: Callable[[Member, T], Row],
    ) -> int:
        """Print each project's details, then the closing table. Returns the worst exit code."""
        rows, table, entries = [], [], []
        for member, result in zip(self.members, results, strict=True):
            try:
                if isinstance(result, DagoError):
                    raise result
                row = describe(member, result)
            except DagoError as error:
                row = self._failure(member, error, len(headers))
            rows.append(row)
            table.append([member.project.name, *row.cells])
            known = {"dir": member.folder, "name": member.project.name}
            entries.append({**known, "exit_code": row.exit_code, **row.fields})
        self.out.table(["agent", *headers], table)
        fields = {"changed": any(row.fields.get("changed") for row in rows), "projects": entries}
        if failed := sum("error" in row.fields for row in rows):
            overall = DagoError(f"{failed} of {count(len(rows), 'agent')} did not succeed.")
            self.out.error(overall)
            fields |= error_fields(overall)
        self.out.data(fields)
        return exits.worst(row.exit_code for row in rows)

    def _failure(self, member: Member, error: DagoError, columns: int) -> Row:
        self.out.error(error, folder=member.folder)
        code = exits.exit_code(error)
        word = _FAILURES.get(error.code, "refused" if code == exits.REFUSED else "failed")
        return Row(error_fields(error), [(word, "bad"), *[""] * (columns - 1)], code)

    def _member(self, project: Project) -> Member:
        # A project goes where it would go alone, and its .env can give it a key of its own.
        named = project.environment and project.environment.workspace
        source = (named, nearest_env_file(project.root))
        if source not in self._by_source:
            opened = self.app.workspace(self._workspace, project)
            survey = self._by_target.setdefault(opened.target, Survey(opened, many=True))
            self._by_source[source] = survey
        survey, folder = self._by_source[source], shown_path(project.root)
        # The wrong workspace stops all, before any write.
        identify(project, survey.workspace.target)
        return Member(project, folder, survey, lambda text: self.out.warn(f"{folder}: {text}"))


def _load_all(app: App, folder: Path, env: str | None, *, verbose: bool) -> list[Project]:
    reports = validation.report_on_all(folder, env)
    for report in reports:
        validation.show_report(app.out, report, verbose=verbose, every=True)
    validation.require_valid(reports, env, every=True)
    return [report.project for report in reports if report.project]


def _require_ids(projects: Sequence[Project]) -> None:
    if lacking := [shown_path(p.root) for p in projects if p.deployment_id is None]:
        raise DagoError(
            f"These projects have no extras.dago_deployment_id: {', '.join(lacking)}.",
            hint="Run `dago adopt --dir DIR` for each, and commit its agent.json.",
            code="no_deployment_id",
        )
