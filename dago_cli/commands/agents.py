from __future__ import annotations

from typing import Any

import click

from dago_cli.commands.app import App, Group, workspace_options, yes_option
from dago_cli.commands.which_agent import one_agent, place_options, workspace_at
from dago_cli.core.agent import AgentSummary, oldest_first
from dago_cli.core.errors import RefusedError, UsageError
from dago_cli.core.hints import suggest
from dago_cli.deploy.survey import Survey
from dago_cli.mcp_servers.lookup import with_public_urls
from dago_cli.ops.lookup import find_agent, require_text
from dago_cli.ops.threads import retire_agent
from dago_cli.ui.prompts import confirm
from dago_cli.ui.text import one_line, when
from dago_cli.ui.threads import show_cancelled
from dago_cli.workspace.base import Workspace


@click.group(
    "agents",
    cls=Group,
    examples=["dago agents list", "dago agents get triage", "dago agents pause triage"],
)
def command() -> None:
    """List, read, pause and delete agents."""


@command.command("list", examples=["dago agents list", "dago agents list --name triage -w local"])
@click.option("--name", metavar="TEXT", help="Only agents whose name holds this, in any case.")
@workspace_options
def list_agents(app: App, name: str | None, env: str | None, workspace: str | None) -> None:
    """List the workspace's agents, oldest first.

    When piped, each row is id, name and time of the last change, separated by tabs.
    """
    require_text(name or "")
    opened = app.workspace_in(env, workspace)
    listed = opened.agents.list(name=name)
    agents, complete = oldest_first(listed), listed.complete
    if app.out.as_json:  # only that shows whose agent each is
        agents = Survey(opened).showing_marks(agents)
    app.out.data({"agents": [_row(agent) for agent in agents], "complete": complete})
    app.out.table(
        ["id", "name", "updated"],
        [
            [agent.id, agent.name, when(agent.updated_at) if app.out.is_terminal else _stamp(agent)]
            for agent in agents
        ],
    )
    if not complete:
        app.out.warn(
            "This list may be incomplete: the workspace limits what it lists for this key. "
            "--name narrows it."
        )
    elif not agents:
        app.out.remark(
            f"No agent's name holds {name!r}."
            if name
            else f"No agents yet. `{suggest('deploy')}` makes one."
        )


@command.command(
    "get", examples=["dago agents get triage", "dago agents get triage --include-files"]
)
@click.argument("agent")
@click.option("--include-files", is_flag=True, help="Add the content of every file.")
@workspace_options
def get_agent(
    app: App, agent: str, include_files: bool, env: str | None, workspace: str | None
) -> None:
    """Print the workspace's JSON for AGENT, an id or a unique name."""
    opened = app.workspace_in(env, workspace)
    document = opened.agents.describe(find_agent(opened.agents, agent).id, files=include_files)
    document = with_public_urls(document, opened.registry)
    if app.out.as_json:
        app.out.data({key: value for key, value in document.items() if key != "schema_version"})
    else:
        app.out.document(document)


@command.command(
    "delete", examples=["dago agents delete triage", "dago agents delete triage --yes"]
)
@click.argument("agent")
@yes_option
@workspace_options
def delete_agent(app: App, agent: str, yes: bool, env: str | None, workspace: str | None) -> None:
    """Delete AGENT, an id or a unique name, with its files and history.

    Its runs are cancelled first. A service that cannot delete an agent archives it for good.
    """
    opened = app.workspace_in(env, workspace)
    found = find_agent(opened.agents, agent)
    if env is not None:
        _require_in_environment(opened.agents.observe(found.id), env)
    label = one_line(f"{found.name} ({found.id})")
    rules = opened.agents.capabilities
    if rules.archives:
        app.out.warn("This service archives an agent instead. An archived one cannot be restored.")
    if rules.deletes_threads:
        app.out.warn(
            "In this workspace, deleting an agent deletes its threads too, with its history, its "
            "schedules and every user's memory. Applications can no longer call it."
        )
    confirm(f"{'Archive' if rules.archives else 'Delete'} {label} for good?", yes=yes)
    cancelled = retire_agent(opened, found.id, app.out.warn)
    show_cancelled(app.out, cancelled)
    app.out.line(("Archived " if rules.archives else "Deleted ", "good"), label)
    app.out.data(
        {"id": found.id, "name": found.name, "deleted": True, "archived": rules.archives}
        | {"threads_deleted": rules.deletes_threads, "cancelled": cancelled}
    )


def _require_in_environment(agent: AgentSummary, env: str) -> None:
    """Environments may share a workspace, where `triage` is not staging's `triage-staging`."""
    if agent.mark and agent.mark.environment != env:
        raise RefusedError(
            f"{agent.name} is not an agent of the environment {env}. Nothing was deleted.",
            hint=f"`{suggest('agents list')}` shows the names.",
            code="wrong_environment",
        )


def _row(agent: AgentSummary) -> dict[str, Any]:
    return {
        "id": agent.id,
        "name": agent.name,
        "description": agent.settings.get("description"),
        "model": agent.settings.get("model"),
        "deployment_id": agent.mark and agent.mark.deployment_id,
        "environment": agent.mark and agent.mark.environment,
        "created_at": agent.created_at,
        "updated_at": agent.updated_at,
    }


def _stamp(agent: AgentSummary) -> str:
    """The time as the workspace wrote it, which is what the older tools print."""
    return str(agent.raw.get("updated_at") or "")


@command.command("pause", examples=["dago agents pause triage"])
@click.argument("named", metavar="[AGENT]", required=False)
@place_options
def pause_agent(app: App, **place: Any) -> None:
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


@command.command("resume", examples=["dago agents resume triage"])
@click.argument("named", metavar="[AGENT]", required=False)
@place_options
def resume_agent(app: App, **place: Any) -> None:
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
