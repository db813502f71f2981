"""Deploying one project or many, with or without checks afterwards."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from dago_cli.core.errors import DagoError
from dago_cli.deploy.deployed import Deployed
from dago_cli.deploy.flow import Options, converge
from dago_cli.deploy.many import JOBS, OnEnd, for_each
from dago_cli.deploy.shield import Shield
from dago_cli.deploy.site import Site


def deploy(site: Site, options: Options) -> Deployed:
    """A deploy that fails its verification is returned too: see `Deployed.failure`."""
    shield = Shield()
    work = partial(_deploy, site, options, shield)
    return shield.run(work) if options.verify else work()


def deploy_all(
    sites: Sequence[Site], options: Options, *, jobs: int = JOBS, on_end: OnEnd = lambda name: None
) -> list[Deployed | DagoError]:
    shield = Shield()
    work = partial(_deploy, options=options, shield=shield)
    return shield.run(lambda: for_each(sites, work, jobs=jobs, on_end=on_end))


def _deploy(site: Site, options: Options, shield: Shield) -> Deployed:
    if options.verify:
        from dago_cli.deploy.verify import deploy_verified  # it loads the checks

        return deploy_verified(site, options, shield)
    agent = (applied := converge(site, options)).agent
    health = site.health(agent.id) if options.health else None
    return Deployed(applied, site.agents.link(agent.id), health)
