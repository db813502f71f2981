"""Which deployed agent a command is about: the project's, or the one that --agent names."""

from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands.app import App, Decorator, refuse_together
from dago_cli.core.agent import Observed
from dago_cli.deploy.find import require
from dago_cli.deploy.site import Site
from dago_cli.ops.lookup import find_agent
from dago_cli.project.load import load_ref
from dago_cli.workspace.base import Workspace

agent_option: Decorator = click.option(
    "--agent", metavar="AGENT", help="An agent's id or name, in place of the project's."
)


def deployed_agent(
    app: App, agent: str | None, folder: Path, env: str | None, workspace: str | None
) -> tuple[Workspace, Observed, Site | None]:
    """With --agent there need be no project, and so there is no Site."""
    if agent is None:
        ref = load_ref(folder, env=env)
        site = Site(ref, app.workspace(workspace, ref), app.out.warn)
        return site.workspace, require(site), site
    refuse_together("--agent", env=env, dir=folder != Path())
    opened = app.workspace(workspace)
    return opened, opened.agents.observe(find_agent(opened.agents, agent).id), None
