"""Where a project's agent stands."""

from __future__ import annotations

from dataclasses import dataclass

from dago_cli.core.agent import Health
from dago_cli.deploy.find import locate
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.preview import Planner
from dago_cli.deploy.site import Site


@dataclass(frozen=True)
class Status:
    plan: Plan
    link: str | None = None
    health: Health | None = None

    @property
    def state(self) -> str:
        """The plan's verdict, or `not_deployed`."""
        return self.plan.verdict if self.plan.agent else "not_deployed"


def read_status(site: Site) -> Status:
    planner = Planner(site)
    if (agent := locate(site, thorough=True)) is None:
        return Status(planner.plan(None))
    site.ask_health(agent.id)
    return Status(planner.plan(agent), site.agents.link(agent.id), site.health(agent.id))
