"""Where a project's agent stands."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from dago_cli.core.agent import AgentSpec, Health, Observed
from dago_cli.core.identity import Identity
from dago_cli.deploy.context import DeployContext, health_of
from dago_cli.deploy.find import locate
from dago_cli.deploy.health import complete_health
from dago_cli.deploy.plan import Plan, drift_of
from dago_cli.deploy.planner import Planner
from dago_cli.deploy.schedules import with_schedules
from dago_cli.ops.activity import Activity, read_activity
from dago_cli.system.tasks import Task
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.base import Workspace


@dataclass(frozen=True)
class Status:
    plan: Plan
    link: str | None = None
    health: Health | None = None
    activity: Activity = field(default_factory=Activity)
    has_project: bool = True  # without one, the plan holds only the agent and its drift

    @property
    def state(self) -> str:
        """The plan's verdict, or `not_deployed`. Where no project can be in sync, `deployed`."""
        if not (self.has_project or self.plan.drift):
            return "deployed"
        return self.plan.verdict if self.plan.agent else "not_deployed"


def read_status(context: DeployContext) -> Status:
    planner = Planner(context)
    if (agent := locate(context, thorough=True)) is None:
        return Status(planner.plan(None))
    context.ask_health(agent.id)
    activity = Task(lambda: read_activity(context.workspace, agent.id, context.warn))
    plan = planner.plan(agent)
    return Status(plan, context.agents.link(agent.id), context.health(agent), activity.result())


def read_agent_status(workspace: Workspace, agent: Observed, warn: Warn) -> Status:
    """For an agent whose project is not at hand."""
    mark, target, agents = agent.mark, workspace.target, workspace.agents
    project = (mark.deployment_id or "", mark.environment) if mark else ("", None)
    plan = Plan(
        identity=Identity(*project, target.endpoint, target.workspace_id),
        spec=AgentSpec(agent.settings, agent.files, schedules=agent.schedules),
        agent=agent,
        drift=drift_of(agent),
    )
    plan = replace(plan, drift=with_schedules(plan, workspace, {}).drift)
    asked = Task(lambda: agents.health(agent.id))
    activity = read_activity(workspace, agent.id, warn)
    health = complete_health(health_of(asked, warn), agent, workspace, Path.cwd())
    return Status(plan, agents.link(agent.id), health, activity, has_project=False)
