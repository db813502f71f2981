"""Reading all that a plan rests on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dago_cli.core.agent import RemoteAgent
from dago_cli.core.errors import RefusedError
from dago_cli.core.files import Files
from dago_cli.core.tools import tools_by_file
from dago_cli.deploy.find import Finder, Warn
from dago_cli.deploy.plan import Plan, make_plan
from dago_cli.deploy.pulled import read_pulled
from dago_cli.deploy.survey import Survey
from dago_cli.project.model import Project, ProjectRef
from dago_cli.system.tasks import Task

if TYPE_CHECKING:
    from dago_cli.mcp_servers.lock import ToolChange

Planner = Callable[[RemoteAgent | None], Plan]


def plan_project(project: Project, survey: Survey, warn: Warn) -> Plan:
    """What a deploy would do. It writes nothing, here or there."""
    finder = Finder(project, survey, warn)
    return start_planner(project, finder)(finder.locate())


def start_planner(project: Project, finder: Finder) -> Planner:
    """Start the checks that need no agent, so that they run while it is being found."""
    survey = finder.survey
    pulled = read_pulled(project.root)
    copies = Task(lambda: survey.copies_of(project))
    tool_changes = Task(lambda: _check_tools(project, survey))

    def planner(agent: RemoteAgent | None) -> Plan:
        refuse_copies(project, copies.result())
        plan = make_plan(project.spec, finder.identity, agent, pulled, survey.rules)
        for warning in plan.warnings:
            finder.warn(warning)
        return replace(plan, tool_changes=tool_changes.result())

    return planner


def _check_tools(project: Project, survey: Survey) -> tuple[ToolChange, ...]:
    if not require_usable_servers(project.spec.files, survey):
        return ()
    from dago_cli.mcp_servers.lock import check_lock

    return check_lock(project, survey.workspace.registry, survey.servers())


def require_usable_servers(files: Files, survey: Survey) -> bool:
    """Raise if a tool's server is not registered or cannot be invoked. False: no tools."""
    if not any(tools_by_file(files).values()):
        return False
    from dago_cli.mcp_servers.preflight import require_servers

    require_servers(files, survey.servers(), api=survey.workspace.api)
    return True


def refuse_copies(ref: ProjectRef, copies: list[Path]) -> None:
    if not copies:
        return
    base = ref.repository or ref.root
    folders = sorted(path.relative_to(base).as_posix() for path in [ref.root, *copies])
    raise RefusedError(
        f"These folders share one dago_deployment_id, and so would overwrite one agent: "
        f"{', '.join(folders)}.",
        hint="In the copy, remove extras.dago_deployment_id (and any agent_id) from agent.json, "
        "then run `dago adopt` there to give it a new id.",
        code="duplicate_id",
    )
