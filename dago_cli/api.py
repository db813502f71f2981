"""The Python API, which the commands use too. It prints nothing and asks nothing."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx

    from dago_cli.core.runs import RunResult
    from dago_cli.deploy.flow import Deployed
    from dago_cli.deploy.plan import Plan
    from dago_cli.project.model import Project, ProjectRef
    from dago_cli.workspace.base import Workspace


def load_project(folder: str | os.PathLike[str] = ".", *, env: str | None = None) -> Project:
    """Read and validate a project, offline. Raises ProjectError with every problem."""
    from dago_cli.project import load

    return load.load_project(Path(folder), env=env)


def open_workspace(
    name: str | None = None,
    *,
    project: ProjectRef | None = None,
    transport: httpx.BaseTransport | None = None,
    warn: Callable[[str], None] = lambda message: None,
) -> Workspace:
    """Open a workspace as `-w NAME` would.

    `project` supplies its environment's workspace and its .env file. `transport` replaces
    httpx's own. `warn` is told about settings that were ignored.
    """
    from dago_cli.config.resolve import resolve_target
    from dago_cli.providers.table import connect

    if name is None and project and project.environment:
        name = project.environment.workspace
    target = resolve_target(name, project.root if project else Path.cwd(), warn=warn)
    return connect(target, transport=transport)


def plan_project(
    project: Project,
    workspace: Workspace,
    *,
    warn: Callable[[str], None] = lambda message: None,
) -> Plan:
    """What a deploy would do. Nothing is written."""
    from dago_cli.deploy import preview
    from dago_cli.deploy.survey import Survey

    return preview.plan_project(project, Survey(workspace), warn)


def deploy_project(
    project: Project,
    workspace: Workspace,
    *,
    plan: Plan | None = None,
    overwrite: bool = False,
    reset: bool = False,
    health: bool = True,
    review: Callable[[Plan], None] = lambda plan: None,
    confirm: Callable[[str], bool] = lambda question: False,
    warn: Callable[[str], None] = lambda message: None,
) -> Deployed:
    """Create the agent, or bring it in line with the project.

    With `plan`, apply exactly that or raise RefusedError. `review` sees each plan before it is
    applied, and may raise to stop it. `confirm` is asked about an agent_id in agent.json.
    """
    from dago_cli.deploy import flow
    from dago_cli.deploy.saved import SavedPlan
    from dago_cli.deploy.survey import Survey

    def check(now: Plan) -> None:
        if plan:
            SavedPlan.of(plan).require_same(now)
        review(now)

    options = flow.Options(
        overwrite=overwrite, reset=reset, health=health, review=check, confirm=confirm
    )
    return flow.deploy_project(project, Survey(workspace), options, warn)


def run_agent(
    project: Project,
    workspace: Workspace,
    prompt: str,
    *,
    thread_id: str | None = None,
    timeout: float | None = None,
) -> RunResult:
    """Send a prompt to the project's deployed agent, and wait. No tool is ever approved."""
    from dago_cli.deploy.find import require_agent
    from dago_cli.ops import talk

    agent = require_agent(project, workspace)
    return talk.run_agent(
        workspace, agent.id, prompt, thread_id=thread_id, timeout=timeout, folder=project.root
    )
