from __future__ import annotations

from typing import Any

import click

from dago_cli.commands.app import App, Group
from dago_cli.commands.which_agent import one_agent, place_options
from dago_cli.core.errors import NotFoundError
from dago_cli.core.hints import suggest
from dago_cli.core.schedules import FILE
from dago_cli.ui.schedules import schedule_fields, show_schedules
from dago_cli.ui.text import one_line
from dago_cli.workspace.operations import Schedules


@click.group(
    "schedules", cls=Group, examples=["dago schedules list", 'dago schedules run "morning digest"']
)
def command() -> None:
    """List an agent's schedules, or fire one now.

    A project's schedules are in schedules.toml, and `dago deploy` makes them.
    """


@command.command("list", examples=["dago schedules list", "dago schedules list --agent triage"])
@place_options
def list_schedules(app: App, **place: Any) -> None:
    """List the live schedules, with their next and last runs.

    Those times are in this machine's zone.
    """
    opened, agent = one_agent(app, **place)
    part = opened.schedules
    schedules = part.list(agent.id)
    show_schedules(app.out, schedules)
    rows = [*map(schedule_fields, schedules)]
    app.out.data({"agent_id": agent.id, "schedules": rows, "note": part.note})
    if not schedules:
        app.out.remark(f"{one_line(agent.name)} has no schedules. A deploy makes those in {FILE}.")
    if part.note:
        app.out.note(part.note)


@command.command("run", examples=['dago schedules run "morning digest"'])
@click.argument("name")
@place_options
def run_schedule(app: App, name: str, **place: Any) -> None:
    """Fire the schedule NAME now, on a new thread.

    No tool is approved. With -w local it waits for the run, and elsewhere it does not.
    """
    opened, agent = one_agent(app, **place)
    app.out.status(f"Running {name}...")
    thread_id = fire_schedule(opened.schedules, agent.id, name)
    app.out.line(("Fired ", "good"), one_line(f"{name}, on thread {thread_id}"))
    app.out.note(f"To see how it went:\n    {suggest('threads show --follow', thread_id)}")
    app.out.data({"agent_id": agent.id, "name": name, "thread_id": thread_id})


def fire_schedule(schedules: Schedules, agent_id: str, name: str) -> str:
    """Fire the schedule with this name, and return the id of the run's thread."""
    names = [live.schedule.name for live in schedules.list(agent_id)]
    if name not in names:
        raise NotFoundError(
            f"The agent has no schedule {name!r}.",
            hint=f"It has {', '.join(map(repr, names))}." if names else "It has none deployed.",
        )
    return schedules.fire(agent_id, name)
