"""Deploying one project, and planning or deploying many. The commands and the API call these."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from dago_cli.core.errors import DagoError, UnsupportedError
from dago_cli.deploy.apply import Options, converge
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.interrupts import Shield
from dago_cli.deploy.many import JOBS, OnEnd, for_each
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.planner import plan_project
from dago_cli.deploy.result import Deployed

if TYPE_CHECKING:
    from dago_cli.deploy.saved_plan import SavedPlans


def deploy(context: DeployContext, options: Options) -> Deployed:
    """Deploy one project.

    A deploy that fails its verification is returned too: see `Deployed.failure`.
    """
    shield = Shield()
    work = partial(_deploy, context, options, shield)
    return shield.run(work) if options.verify else work()


def plan_each(
    contexts: Sequence[DeployContext], *, jobs: int = JOBS, on_end: OnEnd = lambda name: None
) -> list[Plan | DagoError]:
    return for_each(contexts, plan_project, jobs=jobs, on_end=on_end)


def deploy_each(
    contexts: Sequence[DeployContext],
    options: Options,
    *,
    saved: SavedPlans | None = None,
    jobs: int = JOBS,
    on_end: OnEnd = lambda name: None,
) -> list[Deployed | DagoError]:
    shield = Shield()

    def work(context: DeployContext) -> Deployed:
        own = saved.plans[context.identity.deployment_id] if saved else None
        return _deploy(context, options._replace(saved=own), shield)

    return shield.run(lambda: for_each(contexts, work, jobs=jobs, on_end=on_end))


def require_as_reviewed(
    contexts: Sequence[DeployContext],
    env: str | None,
    saved: SavedPlans,
    options: Options,
    *,
    jobs: int,
) -> None:
    """Raise unless every agent is as the plan saw it and may be deployed, so none goes alone."""

    def check(context: DeployContext) -> None:
        reviewed = saved.plans[context.identity.deployment_id]
        reviewed.require_same_target(context.identity)
        plan = plan_project(context, break_glass=bool(options.break_glass), verify=options.verify)
        reviewed.require_same(plan)
        plan.require_deployable(overwrite=options.overwrite)

    saved.require_projects(env, [context.identity.deployment_id for context in contexts])
    for context, error in zip(contexts, for_each(contexts, check, jobs=jobs), strict=True):
        if error:
            error.message = f"{context.ref.name}: {error.message} Nothing was deployed."
            error.args = (error.message,)
            raise error


def _deploy(context: DeployContext, options: Options, shield: Shield) -> Deployed:
    if options.verify:
        return _deploy_checked(context, options, shield)
    agent = (applied := converge(context, options)).agent
    health = context.health(agent) if options.health else None
    rollout = agent.running if applied.plan.is_rolling_out else None
    return Deployed(applied, context.agents.link(agent.id), health, rollout=rollout)


def _deploy_checked(context: DeployContext, options: Options, shield: Shield) -> Deployed:
    from dago_cli.deploy.candidate import deploy_candidate  # both load the checks
    from dago_cli.deploy.verify import deploy_verified

    try:
        candidates = context.workspace.candidates
    except UnsupportedError:
        if options.canary:
            raise
        candidates = None
    if candidates is None:
        return deploy_verified(context, options, shield)
    return deploy_candidate(context, candidates, options, shield)
