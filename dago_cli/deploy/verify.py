"""`deploy --verify`: require good health and passing checks, or put back what was there.

The deploy is written as unverified, and recorded as passed afterwards. So a deploy whose process
was killed shows as such, and the next `--verify` from any machine finishes the job.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dago_cli.checks.file import load_checks
from dago_cli.checks.model import Check
from dago_cli.checks.preflight import require_runnable
from dago_cli.checks.results import CheckResult
from dago_cli.checks.run import run_checks
from dago_cli.core.agent import AgentSpec, Health, Observed
from dago_cli.core.change import Earlier
from dago_cli.core.deploys import FAILED, PASSED, UNVERIFIED, Deploy, earlier_deploys
from dago_cli.core.errors import ChecksFailedError, ConflictError, DagoError, OutcomeUnknownError
from dago_cli.core.hints import suggest
from dago_cli.deploy import pacing
from dago_cli.deploy.deployed import Deployed, Verification
from dago_cli.deploy.flow import Options, converge
from dago_cli.deploy.plan import Plan, drift_of
from dago_cli.deploy.rollback import restore
from dago_cli.deploy.schedules import after
from dago_cli.deploy.shield import Shield
from dago_cli.deploy.site import Site
from dago_cli.deploy.write import Applied

_STOPPED = "The deploy was stopped before its checks had ended."
_OVERTAKEN = "Someone else has deployed since, so this result is not recorded."


def read_checks(site: Site) -> Sequence[Check]:
    checks = load_checks(site.ref.root)
    if not checks:
        site.warn(f"{site.ref.name} has no checks in checks.toml, so only health counts.")
    return checks


def deploy_verified(site: Site, options: Options, shield: Shield) -> Deployed:
    checks = read_checks(site)
    require_runnable(site.project, checks, site.workspace, warn=site.warn)
    try:
        applied = converge(site, options, shield)
        health, results, failure = _judge(site, applied.agent, checks, shield)
        if failure is None and shield.stop.is_set():  # quick checks can end before they notice
            failure = _STOPPED
        if failure is None:
            verification = Verification(results)
            ran = sum(not result.skipped for result in results)
            applied = applied._replace(agent=_record(site, applied, PASSED, ran))
        else:
            verification = _failed(site, applied, results, failure)
    finally:
        shield.let_go(site)
    return Deployed(applied, site.agents.link(applied.agent.id), health, verification)


def _failed(
    site: Site, applied: Applied, results: tuple[CheckResult, ...], failure: str
) -> Verification:
    restored, remedy = _undo(site, applied, failure)
    if failure == _STOPPED:  # the interrupt ends the command, so no error will say it
        site.warn(f"{failure} {remedy}")
    found = Verification(results, restored)
    hint = f"`{suggest('history')}` shows the deploys, and `{suggest('test')}` checks again."
    error = ChecksFailedError(f"{failure}\n{remedy}", hint=hint, details=found.as_json())
    return found._replace(error=error)


def _judge(
    site: Site, agent: Observed, checks: Sequence[Check], shield: Shield
) -> tuple[Health | None, tuple[CheckResult, ...], str | None]:
    """The agent's health, the checks' results, and why it failed if it did."""
    health = None
    try:
        health = site.agents.health(agent.id)
        if health is None:
            site.warn("This workspace does not report the agent's health, so only checks count.")
        elif not health.ok:
            return health, (), " ".join(["The agent is not healthy.", *health.faults])
        if not checks:
            return health, (), None
        runs = site.workspace.runs.for_project(site.ref.root, warn=site.warn).at(agent.revision)
        results = run_checks(runs, agent.id, checks, spec=site.project.spec, stop=shield.stop)
    except KeyboardInterrupt:
        return health, (), _STOPPED
    except (DagoError, OSError) as error:
        return health, (), f"The agent could not be checked. {error}"
    failed = any(result.failed for result in results)
    return health, results, "The agent failed its checks." if failed else None


def _record(site: Site, applied: Applied, verification: str, checks_run: int = 0) -> Observed:
    """Say on the agent how its latest deploy fared, unless it says so already."""
    agent = applied.agent
    if (judged := agent.latest) is None:
        return agent
    if judged.content != applied.plan.spec.digest:
        site.warn(_OVERTAKEN)
        return agent
    source = site.project.source.digest
    entry = replace(judged, verification=verification, checks_run=checks_run, source=source)
    if _gist(judged) == _gist(entry):
        return agent
    for attempt in range(pacing.ATTEMPTS):
        try:
            agent = site.agents.observe(agent.id)
            if agent.latest is None or agent.latest.id != judged.id:
                site.warn(_OVERTAKEN)
            elif agent.latest == entry:
                pass  # an earlier try has landed
            elif verification == PASSED and drift_of(agent):
                # The checks may have passed thanks to that edit.
                site.warn("Someone edited the agent during its checks, so no pass is recorded.")
            else:
                return site.agents.record(agent, entry)
            return agent
        except DagoError as error:
            problem = error.message
            if not isinstance(error, ConflictError | OutcomeUnknownError):
                break
        pacing.pause(attempt)
    site.warn(f"Could not record on the agent that it {verification}. {problem}")
    return agent


def _gist(deploy: Deploy) -> object:
    return deploy.verification, bool(deploy.checks_run), deploy.source


def _undo(site: Site, applied: Applied, failure: str) -> tuple[Observed | None, str]:
    """The agent after restoring it, if that was possible, and what happened in words."""
    plan, agent = applied.plan, applied.agent
    if applied.deploy_id not in (None, agent.latest_id):
        return None, "Nothing was restored: someone else has deployed since."
    try:
        if earlier := _last_trusted(site, plan):
            now = site.agents.observe(agent.id)
            restored = restore(site, now, earlier, undoing=agent.latest_id)
            return restored.agent, "The previous files and settings were restored."
    except DagoError as error:
        return None, f"Nothing was restored, and the deploy is still live. {error.message}"
    if failure != _STOPPED and agent.latest and agent.latest.verification:
        _record(site, applied, FAILED)
    if plan.agent is None or (len(agent.deploys) == 1 and not plan.changed and _awaited(plan)):
        return None, "This was the first deploy, so there is nothing to restore."
    return None, "This deploy changed nothing, so there is nothing to restore."


def _awaited(plan: Plan) -> bool:
    """Whether the agent held an unverified deploy before this one."""
    return bool(plan.agent and plan.agent.latest and plan.agent.latest.verification == UNVERIFIED)


def _last_trusted(site: Site, plan: Plan) -> Earlier | None:
    """What the agent held before this deploy, and before any that still await their checks."""
    if (before := plan.agent) is None:
        return None
    older = (d for d in earlier_deploys(before.deploys) if d.verification != UNVERIFIED)
    if _awaited(plan) and (deploy := next(older, None)):
        try:
            return site.workspace.history.of_deploy(before, deploy)
        except DagoError:
            if not plan.changes_content:
                raise
    if not plan.changes_content:
        return None
    # From the read before the deploy, so that it works where the history does not answer.
    keys = [*plan.spec.settings, *(change.key for change in plan.settings)]
    settings = {key: before.settings[key] for key in keys if key in before.settings}
    live = after(plan.spec.schedules, {change.name: change.old for change in plan.schedules})
    spec = AgentSpec(settings, before.files, schedules=live, revision=before.revision)
    unmerged = (*before.unmerged, *plan.drift.names) if before.latest else ()
    return Earlier(spec, before.latest, unmerged=unmerged)
