"""After a deploy: require good health and passing checks, or put back what was there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from dago_cli.checks.model import Check
from dago_cli.checks.results import CheckResult
from dago_cli.checks.run import run_checks
from dago_cli.core.agent import AgentSpec, RemoteAgent
from dago_cli.core.errors import DagoError
from dago_cli.deploy import state
from dago_cli.deploy.find import Finder, Warn
from dago_cli.deploy.manifest import read_manifest
from dago_cli.deploy.rollback import Earlier, restore
from dago_cli.deploy.survey import Survey
from dago_cli.deploy.update import Applied
from dago_cli.project.model import Project
from dago_cli.workspace.base import Workspace


@dataclass(frozen=True)
class Verdict:
    checks: tuple[CheckResult, ...] = ()
    failure: str | None = None  # None: it passed
    restored: Applied | None = None
    remedy: str = ""  # what was done about the failure, in words


def verify_deploy(
    project: Project, applied: Applied, checks: Sequence[Check], workspace: Workspace, warn: Warn
) -> Verdict:
    results: tuple[CheckResult, ...] = ()
    agent_id = applied.agent.id
    try:
        health = workspace.agents.health(agent_id)
        if health is None:
            warn("This workspace does not report the agent's health, so only checks count.")
        if health is None or health.ok:
            if checks:
                runs = workspace.runs.for_project(project.root, warn=warn)
                results = run_checks(runs, agent_id, checks, spec=project.spec)
            passed = not any(result.failed for result in results)
            failure = None if passed else "The agent failed its checks."
        else:
            failure = " ".join(["The agent is not healthy.", *health.faults])
    except DagoError as error:
        failure = f"The agent could not be checked. {error.message}"
    if failure is None:
        return Verdict(results)
    return Verdict(results, failure, *_undo(applied, Finder(project, Survey(workspace), warn)))


def _undo(applied: Applied, finder: Finder) -> tuple[Applied | None, str]:
    before, manifest = applied.plan.agent, read_manifest(applied.agent.tree)
    if before is None:
        return None, "This was the first deploy, so there is nothing to restore."
    if not (applied.plan.files or applied.plan.settings):
        return None, "This deploy changed nothing, so there is nothing to restore."
    if manifest is None or manifest.latest.id != applied.deploy_id:
        return None, "Nothing was restored: someone else has deployed since."
    try:
        now = finder.agents.get(before.id)
        restored = restore(finder, applied.agent, now, _as_it_was(applied, before), overwrite=False)
    except DagoError as error:
        return None, f"Nothing was restored, and the failed deploy is still live. {error.message}"
    return restored, "The previous files and settings were restored."


def _as_it_was(applied: Applied, before: RemoteAgent) -> Earlier:
    """From the read before the deploy, so that it works where the hub does not answer."""
    plan = applied.plan
    keys = [*plan.spec.settings, *(change.key for change in plan.settings)]
    settings = {key: before.settings[key] for key in keys if key in before.settings}
    spec = AgentSpec(settings, state.managed_files(before.tree))
    if plan.manifest is None:
        return Earlier(spec, None)
    unmerged = (*plan.manifest.unmerged, *plan.drift.settings, *plan.drift.files)
    return Earlier(spec, plan.manifest.latest, unmerged=unmerged)
