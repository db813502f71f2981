"""Where a project's agent stands."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, TypeVar

from dago_cli.core.agent import AgentSpec, Health, Observed
from dago_cli.core.errors import AuthError, DagoError, UnsupportedError
from dago_cli.core.identity import Identity
from dago_cli.core.runs import ThreadStatus
from dago_cli.core.threads import ThreadQuery
from dago_cli.deploy.context import DeployContext, complete_health, health_of
from dago_cli.deploy.find import locate
from dago_cli.deploy.plan import Plan, drift_of
from dago_cli.deploy.planner import Planner
from dago_cli.deploy.schedules import with_schedules
from dago_cli.ops.threads import PAGE
from dago_cli.system.tasks import Task, each
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.base import Workspace

T = TypeVar("T")

_COUNTED: tuple[ThreadStatus, ...] = ("running", "paused", "failed")
_FEW = 100


class Activity(NamedTuple):
    """The counts of an agent's threads in the last hour.

    `threads` is None where they cannot be listed. Each count stops at a page.
    """

    threads: Mapping[ThreadStatus, int] | None = None
    paused: bool = False
    partial: bool = False  # the workspace lists only the caller's threads


def read_activity(workspace: Workspace, agent_id: str, warn: Warn) -> Activity:
    """What the agent has been doing. Whatever the workspace does not tell is left out."""

    def optional(read: Callable[[], T]) -> T | None:
        try:
            return read()
        except (UnsupportedError, AuthError):
            return None
        except DagoError as error:
            warn(f"Could not read what the agent is doing. {error.message}")
            return None

    paused = Task(lambda: optional(lambda: workspace.pausing.is_paused(agent_id)))
    counts = optional(lambda: _count(workspace, agent_id))
    return Activity(counts, bool(paused.result()), bool(counts and workspace.threads.note))


def _count(workspace: Workspace, agent_id: str) -> dict[ThreadStatus, int]:
    """The number of threads in each status.

    One short list is enough unless it is full. Then each status is listed by itself.
    """
    threads, since = workspace.threads, datetime.now(UTC) - timedelta(hours=1)
    query = ThreadQuery(agent_id=agent_id, since=since, limit=_FEW)
    found = threads.list(query).threads
    if len(found) == _FEW:
        pages = each(lambda s: threads.list(replace(query, status=s, limit=PAGE)), _COUNTED)
        found = tuple(thread for page in pages for thread in page.threads)
    return {status: sum(thread.status == status for thread in found) for status in _COUNTED}


@dataclass(frozen=True)
class Status:
    """What `dago status` shows of one agent."""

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
    """The status of an agent whose project is not at hand."""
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
