from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any

import click

from dago_cli.commands.app import App, Command, refuse_together, yes_option
from dago_cli.commands.option_types import duration
from dago_cli.commands.which_agent import (
    every_agent_option,
    place_options,
    some_agents,
    workspace_at,
)
from dago_cli.core.errors import UsageError
from dago_cli.core.threads import ThreadQuery
from dago_cli.core.words import count
from dago_cli.ops.lookup import require_text
from dago_cli.ops.threads import all_threads, cancel_runs, require_thread
from dago_cli.system.tasks import each
from dago_cli.ui.prompts import confirm
from dago_cli.ui.text import one_line, when
from dago_cli.ui.threads import show_cancelled
from dago_cli.workspace.operations import Threads


@click.command(
    "cancel",
    cls=Command,
    examples=["dago threads cancel ID", "dago threads cancel --agent triage"],
)
@click.argument("thread_id", metavar="[ID]", required=False)
@every_agent_option
@place_options
def cancel_command(app: App, thread_id: str | None, **place: Any) -> None:
    """Stop a thread's run, or all runs of an agent.

    It asks for no confirmation, and the threads stay usable. With an ID it also ends a pause, and
    the calls that waited are never made.
    """
    if thread_id is None:
        opened, agent = some_agents(app, **place)
        threads = opened.threads
        cancelled = cancel_runs(threads, agent.id if agent else None)
        if threads.note:
            app.out.note(threads.note)
    else:
        was_running = _threads_for(app, thread_id, **place).cancel(thread_id)
        cancelled = [thread_id] if was_running else []
    show_cancelled(app.out, cancelled)
    if not cancelled:
        app.out.line("Nothing was running.")
    app.out.data({"cancelled": cancelled})


@click.command(
    "delete",
    cls=Command,
    examples=["dago threads delete ID", "dago threads delete --all --older-than 30d --yes"],
)
@click.argument("thread_id", metavar="[ID]", required=False)
@click.option(
    "--older-than", type=duration, metavar="AGE", help="Every thread not active since, such as 30d."
)
@yes_option
@every_agent_option
@place_options
def delete_command(
    app: App, thread_id: str | None, older_than: timedelta | None, yes: bool, **place: Any
) -> None:
    """Delete a thread, or an agent's old ones. A run is cancelled first."""
    if thread_id is not None and older_than is None:
        threads, doomed = _threads_for(app, thread_id, **place), [thread_id]
        require_thread(threads, thread_id)
        confirm(f"Delete thread {one_line(thread_id)} for good?", yes=yes)
    elif older_than is not None and thread_id is None:
        opened, agent = some_agents(app, **place)
        threads, before = opened.threads, datetime.now(UTC) - older_than
        if threads.note:
            app.out.note(threads.note)
        query = ThreadQuery(agent_id=agent.id if agent else None, before=before)
        if old := all_threads(threads, query):
            whose = one_line(agent.name) if agent else "any agent"
            waiting = sum(thread.status == "paused" for thread in old)
            if waiting:
                app.out.warn(f"This includes {count(waiting, 'thread')} waiting for an approval.")
            what = f"{count(len(old), 'thread')} of {whose} from before {when(before)}"
            confirm(f"Delete {what} for good?", yes=yes)
        # Someone may have come back to a thread while the question was open.
        still_old = {thread.id for thread in (old if yes else all_threads(threads, query))}
        doomed = [thread.id for thread in old if thread.id in still_old]
    else:
        raise UsageError("Give either a thread's ID or --older-than.")
    each(threads.delete, doomed)
    app.out.line(("Deleted ", "good"), f"{count(len(doomed), 'thread')}.")
    app.out.data({"deleted": doomed})


def _threads_for(app: App, thread_id: str, every: bool, agent: str | None, **place: Any) -> Threads:
    """The workspace's threads. A thread's id is enough, so --agent is not needed."""
    refuse_together("A thread's ID", all=every)
    require_text(thread_id)
    return workspace_at(app, **place).threads
