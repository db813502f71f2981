"""Where a project's agent stands."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from dago_cli.core.agent import Health
from dago_cli.deploy.find import Finder, Warn
from dago_cli.deploy.flow import read_health
from dago_cli.deploy.plan import Plan, make_plan
from dago_cli.deploy.pulled import read_pulled
from dago_cli.deploy.survey import Survey
from dago_cli.project.model import Project


@dataclass(frozen=True)
class Status:
    plan: Plan
    link: str | None = None
    health: Health | None = None

    @property
    def state(self) -> Literal["not_deployed", "drifted", "changes", "in_sync"]:
        if self.plan.agent is None:
            return "not_deployed"
        if self.plan.drift:
            return "drifted"
        return "in_sync" if self.plan.action == "none" else "changes"


def read_status(project: Project, survey: Survey, warn: Warn) -> Status:
    finder = Finder(project, survey, warn)
    agent = finder.locate(thorough=True)
    plan = make_plan(project.spec, finder.identity, agent, read_pulled(project.root), survey.rules)
    if agent is None:
        return Status(plan)
    return Status(plan, finder.agents.link(agent.id), read_health(finder.agents, agent.id, warn))
