"""`deploy --verify`: require good health and passing checks, or put back what was there.

Checks that need a draft run first, and nothing is written unless they pass. The deploy is then
written as unverified, and recorded as passed afterwards. So a deploy whose process was killed shows
as such, and the next `--verify` from any machine finishes the job.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dago_cli.checks.file import load_checks
from dago_cli.checks.model import Check
from dago_cli.checks.preflight import require_runnable
from dago_cli.checks.results import CheckResult, verdict_on
from dago_cli.checks.run import run_checks
from dago_cli.core.agent import AgentSpec, Health, Observed
from dago_cli.core.change import EarlierVersion
from dago_cli.core.deploys import FAILED, PASSED, UNVERIFIED, Deploy, earlier_deploys
from dago_cli.core.errors import ChecksFailedError, ConflictError, DagoError, OutcomeUnknownError
from dago_cli.core.hints import suggest
from dago_cli.deploy import retries as pacing
from dago_cli.deploy.apply import Options, write_agent
from dago_cli.deploy.context import DeployContext, complete_health
from dago_cli.deploy.interrupts import Shield
from dago_cli.deploy.plan import Plan, drift_of
from dago_cli.deploy.planner import plan_project
from dago_cli.deploy.result import Deployed, DraftFailedError, Verification
from dago_cli.deploy.rollback import restore
from dago_cli.deploy.schedules import after
from dago_cli.deploy.write import Applied, Cause, Writer
from dago_cli.deploy.write_schedules import write_schedules

Results = tuple[CheckResult, ...]


class _Failure(NamedTuple):
    """Why a deploy did not pass. Only the cause `failed` is held against its content."""

    text: str
    cause: Cause


_STOPPED = _Failure("The deploy was stopped before its checks had ended.", "unjudged")
_OVERTAKEN = "Someone else has deployed since, so this result is not recorded."


def deploy_verified(context: DeployContext, options: Options, shield: Shield) -> Deployed:
    checks = load_checks(context.ref.root)
    if not checks:
        context.warn(
            f"{context.ref.name} has no checks in checks.toml, so no pass can be recorded."
        )
    drafts = require_runnable(context.project, checks, context.workspace, warn=context.warn)
    results: Results = ()
    if drafts:
        plan = _deployable_plan(context, options)
        drafted = [check for check in checks if check.name in drafts]
        runs, spec = context.workspace.runs, context.project.spec
        results = run_checks(runs, "", drafted, spec=spec, substitutes=drafts, stop=shield.stop)
        if failure := _failure_in(results):
            return _failed_as_draft(context, plan, results, failure, shield)
    try:
        applied = _write(context, options, shield)
        others = [check for check in checks if check.name not in drafts]
        health, live_results, failure = _judge(context, applied.agent, others, shield)
        by_name = {result.name: result for result in (*results, *live_results)}
        results = tuple(by_name[check.name] for check in checks if check.name in by_name)
        if failure is None and shield.stop.is_set():  # quick checks can end before they notice
            failure = _STOPPED
        if failure is None:
            verification = Verification(results)
            agent = _record(context, applied, PASSED if results else None, len(results))
            # Only now, or a schedule would start runs of an agent that fails its checks.
            applied = write_schedules(
                context, applied._replace(agent=agent), overwrite=options.overwrite
            )
        else:
            verification = _failed(context, applied, results, failure)
    finally:
        shield.let_go(context)
    return Deployed(applied, context.agents.link(applied.agent.id), health, verification)


def _deployable_plan(context: DeployContext, options: Options) -> Plan | None:
    """Raise if the deploy would be refused, so that no draft runs in vain."""
    if options.reset:  # only the deploy itself looks past the agent that it leaves behind
        return None
    plan = plan_project(context, break_glass=bool(options.break_glass), verify=True)
    if plan.refusals:
        options.review(plan)
        plan.require_deployable(overwrite=options.overwrite)
    return plan


def _failed_as_draft(
    context: DeployContext, plan: Plan | None, results: Results, failure: _Failure, shield: Shield
) -> Deployed:
    """Nothing is deployed. If the same content is live already, the verdict is on that deploy."""
    if plan is None or plan.agent is None or plan.changed:
        raise DraftFailedError(f"{failure.text}\nNothing was deployed.", results)
    applied = Applied(plan, plan.agent, None)
    try:
        shield.hold(context)
        verification = _failed(context, applied, results, failure)
    finally:
        shield.let_go(context)
    return Deployed(applied, context.agents.link(plan.agent.id), None, verification)


def _write(context: DeployContext, options: Options, shield: Shield) -> Applied:
    """Deploy. If that fails halfway, put back what was there, since nothing will check the half."""
    writer = Writer(context, overwrite=options.overwrite)
    try:
        return write_agent(context, options, writer, shield)
    except DagoError as error:
        if landed := writer.landed():
            restored, remedy = _undo(context, landed, "unjudged")
            error.message = f"{error.message}\n{remedy}"
            error.args = (error.message,)
            error.details |= Verification((), restored).as_json()
        raise


def _failed(
    context: DeployContext, applied: Applied, results: Results, failure: _Failure
) -> Verification:
    restored, remedy = _undo(context, applied, failure.cause)
    if restored is None and any(change.new for change in applied.plan.schedules):
        remedy += " Its schedules were not deployed."
    if failure == _STOPPED:  # the interrupt ends the command, so no error will say it
        context.warn(f"{failure.text} {remedy}")
    found = Verification(results, restored)
    hint = f"`{suggest('history')}` shows the deploys, and `{suggest('test')}` checks again."
    error = ChecksFailedError(f"{failure.text}\n{remedy}", hint=hint, details=found.as_json())
    return found._replace(error=error)


def _judge(
    context: DeployContext, agent: Observed, checks: Sequence[Check], shield: Shield
) -> tuple[Health | None, Results, _Failure | None]:
    """The agent's health, the checks' results, and why it failed if it did."""
    health = None
    try:
        health = complete_health(
            context.agents.health(agent.id), agent, context.workspace, context.ref.root
        )
        if health is None:
            context.warn("This workspace does not report the agent's health, so only checks count.")
        elif not health.ok:
            text = " ".join(["The agent is not healthy.", *health.faults])
            return health, (), _Failure(text, "failed")
        if not checks:
            return health, (), None
        runs = context.workspace.runs.for_project(context.ref.root, warn=context.warn).at(
            agent.revision
        )
        results = run_checks(runs, agent.id, checks, spec=context.project.spec, stop=shield.stop)
    except KeyboardInterrupt:
        return health, (), _STOPPED
    except (DagoError, OSError) as error:
        return health, (), _Failure(f"The agent could not be checked. {error}", "unjudged")
    return health, results, _failure_in(results)


def _failure_in(results: Results) -> _Failure | None:
    if (text := verdict_on("The agent", results)) is None:
        return None
    return _Failure(text, "failed" if any(r.failed and r.judged for r in results) else "unjudged")


def _record(
    context: DeployContext, applied: Applied, verification: str | None, checks_run: int = 0
) -> Observed:
    """Say on the agent how its latest deploy fared, unless it says so already.

    None means that it is healthy and has no checks. That ends the wait, and is no verdict.
    """
    agent = applied.agent
    if (judged := agent.latest) is None:
        return agent
    if verification is None and judged.verification in (None, PASSED):
        return agent
    if judged.content != applied.plan.spec.digest:
        context.warn(_OVERTAKEN)
        return agent
    source = context.project.source.digest
    entry = replace(judged, verification=verification, checks_run=checks_run, source=source)
    if _gist(judged) == _gist(entry):
        return agent
    for attempt in range(pacing.ATTEMPTS):
        try:
            agent = context.agents.observe(agent.id)
            if agent.latest is None or agent.latest.id != judged.id:
                context.warn(_OVERTAKEN)
            elif agent.latest == entry:
                pass  # an earlier try has landed
            elif verification == PASSED and drift_of(agent):
                # The checks may have passed thanks to that edit.
                context.warn("Someone edited the agent during its checks, so no pass is recorded.")
            else:
                return context.agents.record(agent, entry)
            return agent
        except DagoError as error:
            problem = error.message
            if not isinstance(error, ConflictError | OutcomeUnknownError):
                break
        pacing.pause(attempt)
    context.warn(f"Could not record the result on the agent. {problem}")
    return agent


def _gist(deploy: Deploy) -> object:
    return deploy.verification, bool(deploy.checks_run), deploy.source


def _undo(context: DeployContext, applied: Applied, cause: Cause) -> tuple[Observed | None, str]:
    """The agent after restoring it, if that was possible, and what happened in words."""
    plan, agent = applied.plan, applied.agent
    if applied.deploy_id not in (None, agent.latest_id):
        return None, "Nothing was restored: someone else has deployed since."
    try:
        if earlier := _last_trusted(context, plan):
            now = context.agents.observe(agent.id)
            restored = restore(context, now, earlier, undoing=agent.latest_id, cause=cause)
            return restored.agent, "The previous files and settings were restored."
    except DagoError as error:
        return None, f"Nothing was restored, and the deploy is still live. {error.message}"
    if cause == "failed" and agent.latest and agent.latest.verification:
        _record(context, applied, FAILED)
    if plan.agent is None or (len(agent.deploys) == 1 and not plan.changed and _awaited(plan)):
        return None, "This was the first deploy, so there is nothing to restore."
    return None, "This deploy changed nothing, so there is nothing to restore."


def _awaited(plan: Plan) -> bool:
    """Whether the agent held an unverified deploy before this one."""
    return bool(plan.agent and plan.agent.latest and plan.agent.latest.verification == UNVERIFIED)


def _last_trusted(context: DeployContext, plan: Plan) -> EarlierVersion | None:
    """What the agent held before this deploy, and before any that still await their checks."""
    if (before := plan.agent) is None:
        return None
    older = (d for d in earlier_deploys(before.deploys) if d.verification != UNVERIFIED)
    if _awaited(plan) and (deploy := next(older, None)):
        try:
            return context.workspace.history.of_deploy(before, deploy)
        except DagoError:
            if not plan.changes_content:
                raise
    # Schedules wait for the checks, so a deploy that only catches up on them has changed nothing.
    is_repeat = before.latest is not None and before.latest.content == plan.spec.digest
    if not (plan.files or plan.settings or (plan.schedules and not is_repeat)):
        return None
    # From the read before the deploy, so that it works where the history does not answer.
    keys = [*plan.spec.settings, *(change.key for change in plan.settings)]
    settings = {key: before.settings[key] for key in keys if key in before.settings}
    live = after(plan.spec.schedules, {change.name: change.old for change in plan.schedules})
    spec = AgentSpec(settings, before.files, schedules=live, revision=before.revision)
    unmerged = (*before.unmerged, *plan.drift.names) if before.latest else ()
    return EarlierVersion(spec, before.latest, unmerged=unmerged)
