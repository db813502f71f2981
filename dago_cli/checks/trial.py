"""One project's part in `dago test`: what is to run, and the report on it."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dago_cli.checks.compare import change_between
from dago_cli.checks.draft import Draft
from dago_cli.checks.file import load_checks
from dago_cli.checks.model import Check
from dago_cli.checks.results import CheckResult, usage_of, verdict_on
from dago_cli.checks.run import RunOptions, Suite, run_suites
from dago_cli.core.errors import ChecksFailedError, DagoError, ProjectError, UsageError
from dago_cli.core.hints import suggest
from dago_cli.mcp_servers.lock_file import read_lock
from dago_cli.ops.prices import usage_fields
from dago_cli.project.findings import closest
from dago_cli.project.git.revision import copy_revision, find_commit
from dago_cli.project.load.loader import load_project
from dago_cli.project.model import Project, ProjectRef
from dago_cli.project.own_files import TOOLS_LOCK
from dago_cli.system.paths import shown_path
from dago_cli.workspace.agents import Warn


@dataclass(frozen=True)
class PastDraft:
    """The revision to compare with. It has a `suite`, or else an `obstacle` that says why not."""

    revision: str
    commit: str
    suite: Suite | None = None
    obstacle: str | None = None
    results: tuple[CheckResult, ...] = ()


@dataclass(frozen=True)
class Trial:
    """One project's part in `dago test`, with its results once it has run.

    `differs` says whether the folder differs from the deployed agent, where that is known.
    """

    name: str
    folder: Path
    suite: Suite
    against: PastDraft | None = None
    differs: bool | None = None
    results: tuple[CheckResult, ...] = ()

    @property
    def suites(self) -> list[Suite]:
        earlier = self.against.suite if self.against else None
        return [self.suite, earlier] if earlier else [self.suite]

    @property
    def error(self) -> DagoError | None:
        """The error if the checks did not pass. Only the folder's own results count."""
        if verdict := verdict_on(self.name, self.results):
            return ChecksFailedError(verdict)
        if all(result.skipped for result in self.results):
            draft = suggest(
                "test --draft", folder=shown_path(self.folder), agent=None, workspace=None
            )
            return ChecksFailedError(
                f"Every check of {self.name} was skipped, because a deployed agent takes no mocks.",
                hint=f"Run them with `{draft}`.",
            )
        return None

    def as_json(self) -> dict[str, Any]:
        fields = {
            "agent_id": self.suite.agent_id or None,
            "draft": not self.suite.agent_id,
            "differs": self.differs,
            "passed": self.error is None,
            **_results_fields(self.results),
        }
        if then := self.against:
            about = {"revision": then.revision, "commit": then.commit, "error": then.obstacle}
            fields["against"] = about | _results_fields(then.results)
            for old, new in zip(fields["against"]["checks"], fields["checks"], strict=False):
                new["change"] = change_between(old["attempts"], new["attempts"])
        return fields


def draft_trial(
    project: Project, checks: Sequence[Check], warn: Warn, *, against: str | None, unreviewed: bool
) -> Trial:
    commit = "" if against is None else find_commit(project, against)
    draft = Draft(project, project.spec, warn, unreviewed=unreviewed)
    trial = Trial(project.name, project.root, Suite(draft, "", project.spec, checks))
    if against is None:
        return trial
    try:
        then = _draft_at(project, commit, warn, unreviewed)
    except DagoError as error:
        warn(obstacle := f"Nothing is compared with {against}. {_obstacle(error)}")
        return replace(trial, against=PastDraft(against, commit, obstacle=obstacle))
    # The folder's spec, so that one grader and one list of tool names judge both.
    return replace(trial, against=PastDraft(against, commit, Suite(then, "", project.spec, checks)))


def run_trials(trials: Sequence[Trial], options: RunOptions) -> list[Trial]:
    """The same trials with their results. All share `options.jobs`."""
    results = iter(run_suites([suite for trial in trials for suite in trial.suites], options))
    done = []
    for trial in trials:
        own, then = next(results), trial.against
        if then and then.suite:
            then = replace(then, results=next(results))
        done.append(replace(trial, results=own, against=then))
    return done


def _draft_at(project: Project, commit: str, warn: Warn, unreviewed: bool) -> Draft:
    with tempfile.TemporaryDirectory(prefix="dago-") as scratch:
        folder = copy_revision(project, commit, Path(scratch), also=[TOOLS_LOCK])
        if not (folder / "agent.json").exists():
            raise DagoError("The project is not in that revision.")
        spec, locked = load_project(folder, env=project.env).spec, read_lock(folder) or ()
    return Draft(project, spec, warn, unreviewed=unreviewed, locked=locked, today=project.spec)


def _obstacle(error: DagoError) -> str:
    problems = error.problems if isinstance(error, ProjectError) else ()
    first = next((f" {p.place}: {p.message}" for p in problems if p.severity == "error"), "")
    return error.message + first


def _results_fields(results: Sequence[CheckResult]) -> dict[str, Any]:
    return {
        "checks": [result.as_json() for result in results],
        "usage": usage_fields(usage_of(results)),
    }


def choose_checks(
    refs: Sequence[ProjectRef], only: Sequence[str], warn: Warn
) -> list[tuple[ProjectRef, list[Check]]]:
    """The projects that have checks to run, with those checks."""
    found = [(ref, load_checks(ref.root)) for ref in refs]
    if not (names := [check.name for _, checks in found for check in checks]):
        raise DagoError(
            "The project has no checks." if len(refs) == 1 else "No project has checks.",
            hint="Write one in checks.toml:\n"
            '    [[check]]\n    name = "greets"\n    prompt = "Say hello."\n'
            '    matches = ["(?i)hello"]',
            code="no_checks",
            details={"checks": []},
        )
    for name in only:
        if name not in names:
            guess = closest(name, names) or next((n for n in names if name in n), None)
            hint = f'Did you mean "{guess}"?' if guess else "checks.toml has the names."
            raise UsageError(f'No check is named "{name}".', hint=hint)
    for ref in (ref for ref, checks in found if not checks):
        warn(f"{shown_path(ref.root)} has no checks.")
    chosen = [(ref, [c for c in checks if not only or c.name in only]) for ref, checks in found]
    return [(ref, checks) for ref, checks in chosen if checks]
