"""`--verify` and `--canary` on a workspace that can hold a revision without making it live.

The checks run on that candidate. Whatever stops them, the live agent has not been touched.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dago_cli.checks.file import load_checks, load_monitors
from dago_cli.checks.model import Check
from dago_cli.checks.preflight import require_runnable
from dago_cli.core.agent import Health, Observed
from dago_cli.core.deploys import FAILED, PASSED
from dago_cli.core.errors import (
    ChecksFailedError,
    ConflictError,
    DagoError,
    OutcomeUnknownError,
    RefusedError,
)
from dago_cli.core.hints import suggest
from dago_cli.core.rollouts import Canary, Rollout
from dago_cli.deploy import retries as pacing
from dago_cli.deploy.apply import Options, begin, origin_for, save_pin
from dago_cli.deploy.context import DeployContext, complete_health
from dago_cli.deploy.find import warn_of_namesakes
from dago_cli.deploy.interrupts import Shield
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.result import Deployed, NothingDeployedError, Verification
from dago_cli.deploy.verdict import NO_CHECKS, STOPPED, Verdict, judge, record
from dago_cli.deploy.write import Applied, change_of, sample_of_parts
from dago_cli.runtime.blueprint import make_blueprint
from dago_cli.runtime.mocks import real_names
from dago_cli.wire.values import dump
from dago_cli.workspace.candidates import Candidates
from dago_cli.workspace.runs import Runs


def deploy_candidate(
    context: DeployContext, candidates: Candidates, options: Options, shield: Shield
) -> Deployed:
    root, canary = context.ref.root, options.canary
    checks = load_checks(root)
    monitors = load_monitors(root) if canary else ()
    if canary:
        canary = replace(canary, monitors=tuple(dump(monitors)))
    elif not checks:
        context.warn(NO_CHECKS.format(context.ref.name))
    require_runnable(
        context.project, checks, context.workspace, monitors, warn=context.warn, drafts=False
    )
    try:
        plan, candidate = _stage(context, candidates, options, shield)
        if candidate is None:
            assert plan.agent is not None
            if canary and plan.is_rolling_out:
                context.warn("The rollout keeps its share, its monitors and its --promote-after.")
            return _deployed(context, Applied(plan, plan.agent, None), None, None)
        verdict = _check(context, plan, candidate, checks, shield)
        if verdict.failure:
            return _failed(context, plan, candidate, verdict)
        applied = _passed(context, plan, candidate, canary, len(verdict.results))
    finally:
        shield.let_go(context)
    return _deployed(context, applied, verdict.health, Verification(verdict.results))


def _stage(
    context: DeployContext, candidates: Candidates, options: Options, shield: Shield
) -> tuple[Plan, Rollout | None]:
    """The plan and its candidate. There is none during a rollout, when no change passes."""
    creator, checked_plan = begin(context, options, shield)
    origin = origin_for(context, options)
    failures = 0
    with context.survey.deploying():
        while True:
            plan = checked_plan(creator.observe())
            if plan.agent and plan.agent.running:
                return plan, None
            change = change_of(plan, origin, overwrite=options.overwrite)
            try:
                return plan, candidates.stage(change, sample_of_parts(plan, "new"))
            except (ConflictError, OutcomeUnknownError):  # a spare candidate does no harm
                if (failures := failures + 1) == pacing.ATTEMPTS:
                    raise
            pacing.pause(failures - 1)
            context.survey.look_again()


def _check(
    context: DeployContext, plan: Plan, candidate: Rollout, checks: Sequence[Check], shield: Shield
) -> Verdict:
    def runs() -> Runs:
        names = real_names(make_blueprint(plan.spec))
        return context.workspace.runs.on_candidate(candidate.revision, names)

    def health() -> Health | None:
        return context.workspace.candidates.health(candidate)

    return judge(context, candidate.agent_id, checks, shield, health=health, runs=runs)


def _passed(
    context: DeployContext, plan: Plan, candidate: Rollout, canary: Canary | None, checks_run: int
) -> Applied:
    candidates = context.workspace.candidates
    if plan.agent and not plan.changed:  # it was a copy of what is live
        _discard(context, candidate)
        applied = Applied(plan, plan.agent, None)
        return applied._replace(
            agent=record(context, applied, PASSED if checks_run else None, checks_run)
        )
    if canary and plan.agent is None:
        context.warn(f"{plan.name} has no live revision to compare with, so it gets all threads.")
    try:
        if canary and plan.agent and plan.changes_content:
            candidates.start(candidate, canary, checks_run)
        else:
            candidates.release(candidate, checks_run)
    except (ConflictError, RefusedError) as error:
        _discard(context, candidate)
        return _overtaken(plan, context.agents.observe(candidate.agent_id), error)
    except OutcomeUnknownError as error:
        error.hint = f"Run `{suggest('status')}` to see where the agent stands."
        raise
    agent = context.agents.observe(candidate.agent_id)
    if plan.agent is None:
        warn_of_namesakes(context, agent, is_new=True)
    return Applied(plan, agent, candidate.revision)


def _overtaken(plan: Plan, agent: Observed, cause: DagoError) -> Applied:
    """Someone came first. That is no failure if they checked and deployed the same content."""
    latest, running = agent.latest, agent.running
    is_live = latest and latest.content == plan.spec.digest and latest.verification == PASSED
    is_new = plan.agent is None or plan.agent.latest_id != agent.latest_id
    if running.content == plan.spec.digest if running else is_live and is_new and not agent.edit_id:
        return Applied(replace(plan, agent=agent).without_changes(), agent, None)
    if isinstance(cause, RefusedError):
        raise cause
    raise RefusedError(
        "The agent was changed while the checks ran, so nothing was deployed.",
        hint=f"See the change with `{suggest('history')}`, and deploy again.",
        code="overtaken",
    ) from cause


def _failed(context: DeployContext, plan: Plan, candidate: Rollout, verdict: Verdict) -> Deployed:
    assert verdict.failure is not None
    text, cause = verdict.failure
    agent, is_live = plan.agent, plan.agent is not None and not plan.changes_content
    is_judged = cause == "failed"
    _discard(context, candidate, "It failed its checks." if is_judged and not is_live else None)
    if verdict.failure == STOPPED:  # the interrupt ends the command, so no error will say it
        context.warn(f"{text} Nothing was deployed.")
    error = NothingDeployedError(text, verdict.results)
    if agent is None:
        raise error
    if is_live and is_judged and agent.latest and agent.latest.verification:
        agent = record(context, Applied(plan, agent, None), FAILED)
    failure = ChecksFailedError(error.message, hint=error.hint, details=error.details)
    verification = Verification(verdict.results, error=failure)
    link = context.agents.link(agent.id)
    return Deployed(Applied(plan, agent, None), link, verdict.health, verification)


def _discard(context: DeployContext, candidate: Rollout, failure: str | None = None) -> None:
    with suppress(DagoError):  # one that stays behind reaches nobody, and holds up nothing
        context.workspace.candidates.discard(candidate, failure)


def _deployed(
    context: DeployContext,
    applied: Applied,
    health: Health | None,
    verification: Verification | None,
) -> Deployed:
    save_pin(context, applied)
    agent = applied.agent
    if verification is None:
        health = context.health(agent)
    elif health:
        health = complete_health(health, agent, context.workspace, context.ref.root)
    started = (rollout for rollout in agent.rollouts if rollout.revision == applied.deploy_id)
    rollout = next(started, agent.running if applied.plan.is_rolling_out else None)
    return Deployed(applied, context.agents.link(agent.id), health, verification, rollout)
