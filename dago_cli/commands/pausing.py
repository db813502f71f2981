"""`dago agents pause` and `dago agents resume`."""

from __future__ import annotations

from typing import Any

import click

from dago_cli.commands.app import App, Command
from dago_cli.commands.place import one_agent, place_options, workspace_at
from dago_cli.core.agent import AgentSummary
from dago_cli.core.errors import UsageError
from dago_cli.core.hints import suggest
from dago_cli.ops.lookup import find_agent
from dago_cli.ui.text import one_line
from dago_cli.ui.threads import show_cancelled
from dago_cli.workspace.base import Workspace


@click.command("pause", cls=Command, examples=["dago agents pause triage"])
@click.argument("named", metavar="[AGENT]", required=False)
@place_options
def pause_command(app: App, **place: Any) -> None:
    """Cancel an agent's runs, and refuse new ones.

    AGENT is an id or a unique name, by default the project's agent. It asks for no confirmation.
    The agent can still be deployed and rolled back, and its schedules do not fire.
    """
    opened, agent = _chosen(app, **place)
    cancelled = opened.pausing.pause(agent.id)
    show_cancelled(app.out, cancelled)
    app.out.line(("Paused ", "warn"), one_line(f"{agent.name} ({agent.id})"))
    app.out.note(f"`{suggest('agents resume', agent.id, agent=None)}` lets it run again.")
    app.out.data({"id": agent.id, "name": agent.name, "paused": True, "cancelled": cancelled})


@click.command("resume", cls=Command, examples=["dago agents resume triage"])
@click.argument("named", metavar="[AGENT]", required=False)
@place_options
def resume_command(app: App, **place: Any) -> None:
    """Let a paused agent run again."""
    opened, agent = _chosen(app, **place)
    opened.pausing.resume(agent.id)
    app.out.line(("Resumed ", "good"), one_line(f"{agent.name} ({agent.id})"))
    app.out.data({"id": agent.id, "name": agent.name, "paused": False})


def _chosen(
    app: App, named: str | None, agent: str | None, **place: Any
) -> tuple[Workspace, AgentSummary]:
    if named is None:
        return one_agent(app, agent, **place)
    opened = workspace_at(app, **place)
    found = find_agent(opened.agents, named)
    if agent is not None and find_agent(opened.agents, agent).id != found.id:
        raise UsageError("AGENT and --agent name two different agents.", hint="Give one of them.")
    return opened, found
