"""`deploy --verify` where a change is live at once: it passes, or what was there is put back.

Checks that need a draft run first, and nothing is written unless they pass. The deploy is then
written as unverified, and recorded as passed afterwards. So a deploy whose process was killed shows
as such, and the next `--verify` from any machine finishes the job.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from dago_cli.checks.file import load_checks
from dago_cli.checks.model import Check
from dago_cli.checks.preflight import require_runnable
from dago_cli.checks.run import run_checks
from dago_cli.core.agent import AgentSpec, Health, Observed
from dago_cli.core.change import EarlierVersion
from dago_cli.core.deploys import FAILED, PASSED, UNVERIFIED, earlier_deploys
from dago_cli.core.errors import ChecksFailedError, DagoError
from dago_cli.core.hints import suggest
from dago_cli.deploy.apply import Options, write_agent
from dago_cli.deploy.context import DeployContext, complete_health
from dago_cli.deploy.interrupts import Shield
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.planner import plan_project
from dago_cli.deploy.result import Deployed, NothingDeployedError, Verification
from dago_cli.deploy.rollback import restore
from dago_cli.deploy.schedules import after
from dago_cli.deploy.verdict import (
    NO_CHECKS,
    STOPPED,
    Failure,
    Results,
    Verdict,
    failure_in,
    judge,
    record,
)
from dago_cli.deploy.write import Applied, Cause, Writer
from dago_cli.deploy.write_schedules import write_schedules


def deploy_verified(context: DeployContext, options: Options, shield: Shield) -> Deployed:
    checks = load_checks(context.ref.root)
    if not checks:
        context.warn(NO_CHECKS.format(context.ref.name))
    drafts = require_runnable(context.project, checks, context.workspace, warn=context.warn)
    results: Results = ()
    if drafts:
        plan = _deployable_plan(context, options)
        drafted = [check for check in checks if check.name in drafts]
        runs, spec = context.workspace.runs, context.project.spec
        results = run_checks(runs, "", drafted, spec=spec, substitutes=drafts, stop=shield.stop)
        if failure := failure_in(results):
            return _failed_as_draft(context, plan, results, failure, shield)
    try:
        applied = _write(context, options, shield)
        others = [check for check in checks if check.name not in drafts]
        health, live_results, failure = _judge(context, applied.agent, others, shield)
        by_name = {result.name: result for result in (*results, *live_results)}
        results = tuple(by_name[check.name] for check in checks if check.name in by_name)
        if failure is None:
            verification = Verification(results)
            agent = record(context, applied, PASSED if results else None, len(results))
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
    context: DeployContext, plan: Plan | None, results: Results, failure: Failure, shield: Shield
) -> Deployed:
    """Nothing is deployed. If the same content is live already, the verdict is on that deploy."""
    if plan is None or plan.agent is None or plan.changed:
        raise NothingDeployedError(failure.text, results)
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
    context: DeployContext, applied: Applied, results: Results, failure: Failure
) -> Verification:
    restored, remedy = _undo(context, applied, failure.cause)
    if restored is None and any(change.new for change in applied.plan.schedules):
        remedy += " Its schedules were not deployed."
    if failure == STOPPED:  # the interrupt ends the command, so no error will say it
        context.warn(f"{failure.text} {remedy}")
    found = Verification(results, restored)
    hint = f"`{suggest('history')}` shows the deploys, and `{suggest('test')}` checks again."
    error = ChecksFailedError(f"{failure.text}\n{remedy}", hint=hint, details=found.as_json())
    return found._replace(error=error)


def _judge(
    context: DeployContext, agent: Observed, checks: Sequence[Check], shield: Shield
) -> Verdict:
    def health() -> Health | None:
        reported = context.agents.health(agent.id)
        return complete_health(reported, agent, context.workspace, context.ref.root)

    runs = partial(context.workspace.runs.at, agent.revision)
    return judge(context, agent.id, checks, shield, health=health, runs=runs)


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
        record(context, applied, FAILED)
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
