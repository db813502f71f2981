"""Restoring an earlier state of the agent, as a new deploy."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.change import EarlierVersion
from dago_cli.core.deploys import FAILED, Deploy, earlier_deploys, is_named, with_failures
from dago_cli.core.errors import (
    DagoError,
    NoHistoryError,
    OverwriteError,
    RefusedError,
    WorkspaceError,
)
from dago_cli.core.hints import suggest
from dago_cli.core.rollouts import Rollout, running_refusal
from dago_cli.core.tool_urls import secret_urls, with_rotated_keys
from dago_cli.deploy.apply import apply_loop
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.planner import plan_for, refuse_copies, require_usable_servers
from dago_cli.deploy.result import Deployed
from dago_cli.deploy.write import Applied, Cause, Writer, origin_of
from dago_cli.deploy.write_schedules import write_schedules
from dago_cli.workspace.agents import History


def plan_rollback(
    context: DeployContext, agent: Observed, revision: str | None, *, overwrite: bool
) -> tuple[Plan, EarlierVersion]:
    """What a rollback would change. Raises if it would be refused."""
    refuse_copies(context)
    if agent.running:
        raise running_refusal(agent.running)
    earlier = _find_earlier(context, agent, revision)
    if earlier.deploy and not overwrite:
        _refuse_failed(agent, earlier.deploy)
    if secret_urls(earlier.spec.files) and not context.agents.capabilities.calls_unregistered:
        files = with_rotated_keys(earlier.spec.files, agent.files, context.survey.servers())
        earlier = earlier._replace(spec=replace(earlier.spec, files=files))
    require_usable_servers(context, earlier.spec.files)
    return _plan(context, agent, earlier, agent.latest_id, overwrite), earlier


def roll_back(
    context: DeployContext, plan: Plan, earlier: EarlierVersion, *, overwrite: bool
) -> Deployed:
    assert plan.agent is not None
    # The user may have been asked, and have taken a long time to answer.
    agent = context.agents.observe(plan.agent.id) if plan.changed else plan.agent
    latest = plan.agent.latest_id
    applied = restore(context, agent, earlier, undoing=latest, cause="asked", overwrite=overwrite)
    return Deployed(applied, context.agents.link(agent.id), context.health(agent))


def withdraw(context: DeployContext, agent: Observed, rollout: Rollout) -> Deployed:
    """During a rollout, going back means aborting it. The live revision stays."""
    aborted = context.workspace.rollouts.abort(agent.id, rollout.revision).rollout
    spec = AgentSpec(agent.settings, agent.files, schedules=agent.schedules)
    applied = Applied(Plan(identity=context.identity, spec=spec, agent=agent), agent, None)
    return Deployed(applied, context.agents.link(agent.id), context.health(agent), rollout=aborted)


def restore(
    context: DeployContext,
    agent: Observed,
    earlier: EarlierVersion,
    *,
    undoing: str | None,
    cause: Cause,
    overwrite: bool = False,
) -> Applied:
    """Undo the deploy with this id, and no later one."""
    origin = origin_of(context.ref, "rollback", restores=earlier.deploy)._replace(cause=cause)
    applied = apply_loop(
        Writer(context, overwrite=overwrite),
        agent,
        observe=lambda: context.agents.observe(agent.id),
        make_plan=lambda now: _plan(context, now, earlier, undoing, overwrite),
        origin=lambda: origin,
    )
    return write_schedules(context, applied, overwrite=overwrite)


def _plan(
    context: DeployContext,
    agent: Observed,
    earlier: EarlierVersion,
    undoing: str | None,
    overwrite: bool,
) -> Plan:
    if agent.latest_id != undoing:
        raise RefusedError(
            "Someone else has deployed in the meantime, and that deploy was left in place.",
            hint=f"Run `{suggest('history')}` to see it.",
            code="overtaken",
        )
    required = context.agents.capabilities.required & agent.settings.keys()
    settings = {**{key: agent.settings[key] for key in required}, **earlier.spec.settings}
    plan = plan_for(context, replace(earlier.spec, settings=settings), agent, restoring=True)
    plan.require_deployable(overwrite=overwrite)
    return replace(plan, unmerged=earlier.unmerged)


def _refuse_failed(agent: Observed, wanted: Deploy) -> None:
    # The log has the newest word on a deploy, as long as the deploy is in it.
    deploy = next((d for d in with_failures(agent.deploys) if d.id == wanted.id), wanted)
    if deploy.verification == FAILED and deploy.id != agent.latest_id:
        raise OverwriteError(
            f"The deploy {deploy.id} failed its checks.",
            hint=f"Choose another from `{suggest('history')}`, "
            "or add `--overwrite` to restore it all the same.",
            code="failed_before",
        )


def _find_earlier(context: DeployContext, agent: Observed, revision: str | None) -> EarlierVersion:
    previous = earlier_deploys(agent.deploys)
    if revision is None and not previous:
        some_failed = any(d.verification == FAILED for d in [*with_failures(agent.deploys)][1:])
        but = ", other than what failed its checks" if some_failed else ""
        raise DagoError(
            f"There is no earlier deploy to go back to{but}.",
            hint=f"`{suggest('rollback REVISION')}` restores any revision "
            f"that `{suggest('history')}` lists.",
            code="no_earlier_deploy",
        )
    history = context.workspace.history
    try:
        if revision is None:
            return history.of_deploy(agent, previous[0])
        return _at(history, agent, revision)
    except WorkspaceError as error:
        raise NoHistoryError(
            f"A rollback needs the old files from the workspace. {error.message}",
            hint=f"Check out the earlier version in git and run `{suggest('deploy')}`.",
            status=error.status,
        ) from error


def _at(history: History, agent: Observed, text: str) -> EarlierVersion:
    """The earlier state that a deploy's id, a git commit or a revision names."""
    if earlier := history.at(agent, text):
        return earlier
    revisions = [agent.revision, *(newer.replaced_revision for newer, _ in pairwise(agent.deploys))]
    named = [
        deploy
        for deploy, revision in zip(with_failures(agent.deploys), revisions, strict=False)
        if any(is_named(name, text) for name in (deploy.id, deploy.git_commit, revision))
    ]
    if not named:  # the history goes further back than the agent's log
        entries = history.entries(agent)
        older = with_failures(e.deploy for e in entries if e.deploy and e.was_live)
        named = [d for d in older if is_named(d.id, text) or is_named(d.git_commit, text)]
        if not named and any(e.deploy and is_named(e.deploy.id, text) for e in entries):
            raise DagoError(
                f"{text} was a candidate that never went live.",
                hint=f"To try it again, check it out and run `{suggest('deploy --overwrite')}`.",
                code="unknown_revision",
            )
    if len({deploy.content for deploy in named}) != 1:
        raise DagoError(
            f"{text} names {'more than one' if named else 'no'} revision of this agent.",
            hint=f"Run `{suggest('history')}`, and give a revision that it lists.",
            code="unknown_revision",
        )
    return history.of_deploy(agent, named[0])
