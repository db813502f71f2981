"""Which deployed agent a command is about: the project's, or the one that --agent names."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from dago_cli.commands.app import App, Decorator, project_options, refuse_together
from dago_cli.core.agent import AgentSummary, Observed
from dago_cli.core.errors import UsageError, WorkspaceError
from dago_cli.core.owners import checked_user
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.find import require
from dago_cli.ops.lookup import find_agent
from dago_cli.project.files.agent import AGENT_FILE
from dago_cli.project.load.loader import load_home, load_ref
from dago_cli.workspace.base import Workspace

agent_option: Decorator = click.option(
    "--agent", metavar="AGENT", help="An agent's id or name, in place of the project's."
)
every_agent_option: Decorator = click.option(
    "--all", "every", is_flag=True, help="Take every agent in the workspace."
)


def owner_name(text: str) -> str:
    """An empty name, as from an unset variable, must not pass for no filter."""
    try:
        return checked_user(text)
    except WorkspaceError as error:
        raise ValueError(error.message) from None


def owner_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """--app and --user, which a command gets as `app_name` and `user`."""
    app = click.option(
        "--app", "app_name", type=owner_name, metavar="NAME", help="Only this application's."
    )
    user = click.option("--user", type=owner_name, metavar="USER", help="Only this user's.")
    return app(user(command))


def place_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """--agent, --dir, --env and -w. A command can pass them on as `**place`."""
    return agent_option(project_options(command))


def deployed_agent(
    app: App, agent: str | None, folder: Path, env: str | None, workspace: str | None
) -> tuple[Workspace, Observed, DeployContext | None]:
    """The workspace, the agent and its project's context, which is None with --agent."""
    if agent is None:
        ref = load_ref(folder, env=env)
        context = DeployContext(ref, app.workspace(workspace, ref), app.out.warn)
        return context.workspace, require(context), context
    opened, found = one_agent(app, agent, folder, env, workspace)
    return opened, opened.agents.observe(found.id), None


def one_agent(
    app: App, agent: str | None, folder: Path, env: str | None, workspace: str | None
) -> tuple[Workspace, AgentSummary]:
    """Like `deployed_agent`, for a command that needs nothing of the agent's content."""
    if agent is not None:
        refuse_together("--agent", env=env, dir=folder != Path())
        opened = app.workspace(workspace)
        return opened, find_agent(opened.agents, agent)
    if folder == Path() and not Path(AGENT_FILE).exists():
        raise UsageError(
            "There is no project in this folder, and no agent was named.",
            hint="Name one with --agent AGENT, or its project with --dir DIR.",
        )
    return deployed_agent(app, None, folder, env, workspace)[:2]


def some_agents(
    app: App, every: bool, agent: str | None, folder: Path, env: str | None, workspace: str | None
) -> tuple[Workspace, AgentSummary | None]:
    """The workspace and the chosen agent, which is None with --all."""
    if not every:
        return one_agent(app, agent, folder, env, workspace)
    refuse_together("--all", agent=agent is not None)
    return workspace_at(app, folder, env, workspace), None


def workspace_at(app: App, folder: Path, env: str | None, workspace: str | None) -> Workspace:
    """The workspace, for a command that needs no project. --env and --dir still choose it."""
    if env is None and folder == Path():
        return app.workspace(workspace)
    home = load_home(folder, env)
    known = env is None or env in home.policy.environments
    return app.workspace(workspace, home if known else load_ref(folder, env=env))
