"""Deploying one project or many, with or without checks afterwards."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from dago_cli.core.errors import DagoError
from dago_cli.deploy.context import Site
from dago_cli.deploy.flow import Options, converge
from dago_cli.deploy.interrupts import Shield
from dago_cli.deploy.many import JOBS, OnEnd, for_each
from dago_cli.deploy.planner import plan_project
from dago_cli.deploy.result import Deployed
from dago_cli.deploy.saved import SavedPlans


def deploy(site: Site, options: Options) -> Deployed:
    """A deploy that fails its verification is returned too: see `Deployed.failure`."""
    shield = Shield()
    work = partial(_deploy, site, options, shield)
    return shield.run(work) if options.verify else work()


def deploy_all(
    sites: Sequence[Site],
    options: Options,
    *,
    saved: SavedPlans | None = None,
    jobs: int = JOBS,
    on_end: OnEnd = lambda name: None,
) -> list[Deployed | DagoError]:
    shield = Shield()

    def work(site: Site) -> Deployed:
        own = saved.plans[site.identity.deployment_id] if saved else None
        return _deploy(site, options._replace(saved=own), shield)

    return shield.run(lambda: for_each(sites, work, jobs=jobs, on_end=on_end))


def require_as_reviewed(
    sites: Sequence[Site], env: str | None, saved: SavedPlans, options: Options, *, jobs: int
) -> None:
    """Raise unless every agent is as the plan saw it and may be deployed, so none goes alone."""

    def check(site: Site) -> None:
        reviewed = saved.plans[site.identity.deployment_id]
        reviewed.require_same_target(site.identity)
        plan = plan_project(site, break_glass=bool(options.break_glass), verify=options.verify)
        reviewed.require_same(plan)
        plan.require_deployable(overwrite=options.overwrite)

    saved.require_projects(env, [site.identity.deployment_id for site in sites])
    for site, error in zip(sites, for_each(sites, check, jobs=jobs), strict=True):
        if error:
            error.message = f"{site.ref.name}: {error.message} Nothing was deployed."
            error.args = (error.message,)
            raise error


def _deploy(site: Site, options: Options, shield: Shield) -> Deployed:
    if options.verify:
        from dago_cli.deploy.verify import deploy_verified  # it loads the checks

        return deploy_verified(site, options, shield)
    agent = (applied := converge(site, options)).agent
    health = site.health(agent) if options.health else None
    return Deployed(applied, site.agents.link(agent.id), health)
