from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any, get_args

import click

from dago_cli.commands.app import App, Command, project_options, refuse_together
from dago_cli.commands.option_types import duration, whole_number
from dago_cli.commands.which_agent import (
    every_agent_option,
    owner_options,
    place_options,
    some_agents,
    workspace_at,
)
from dago_cli.core.runs import ThreadStatus
from dago_cli.core.threads import ThreadQuery
from dago_cli.ops.lookup import agent_names, require_text
from dago_cli.ops.threads import find_threads, follow_thread, watch_threads
from dago_cli.ui import exits
from dago_cli.ui.threads import TranscriptView, show_threads, thread_fields, transcript_fields


@click.command(
    "list",
    cls=Command,
    examples=[
        "dago threads list",
        "dago threads list --agent triage --status failed --since 1h",
        "dago threads list --all --watch",
    ],
)
@click.option(
    "--status",
    type=click.Choice(get_args(ThreadStatus)),
    metavar="STATE",
    help="Only if running, paused, failed or idle.",
)
@click.option("--since", type=duration, metavar="AGE", help="Only if active since, such as 1h.")
@click.option(
    "--limit",
    type=whole_number(1, 1_000_000),
    default=20,
    metavar="N",
    help="List only the newest N (default: 20).",
)
@click.option("--tests", is_flag=True, help="Add the threads of checks.")
@click.option("--watch", is_flag=True, help="Go on printing each thread whose state changes.")
@owner_options
@every_agent_option
@place_options
def list_command(
    app: App,
    status: ThreadStatus | None,
    since: timedelta | None,
    limit: int,
    tests: bool,
    watch: bool,
    app_name: str | None,
    user: str | None,
    **place: Any,
) -> int | None:
    """List threads, newest first.

    When piped, each row is id, agent, status, age, first prompt, waiting calls and the id of their
    pause, separated by tabs.
    """
    if watch:
        refuse_together("--watch", json=app.out.as_json)
    opened, agent = some_agents(app, **place)
    out, threads = app.out, opened.threads
    start = None if since is None else datetime.now(UTC) - since
    query = ThreadQuery(
        agent_id=agent.id if agent else None,
        app=app_name,
        user=user,
        status=status,
        since=start,
        tests=tests,
        limit=limit,
    )
    names = agent_names(opened.agents, agent)
    if threads.note:
        out.note(threads.note)
    if watch:
        try:
            for changed in watch_threads(threads, query):
                show_threads(out, changed, names)
                out.require_reader()
                out.status("Watching. Ctrl-C stops.")
        except KeyboardInterrupt:
            out.status("")
        return exits.INTERRUPTED
    found = find_threads(threads, query)
    show_threads(out, found, names)
    rows = [thread_fields(t) | {"agent": names.get(t.agent_id or "")} for t in found]
    out.data({"threads": rows, "note": threads.note})
    if len(found) == limit:
        out.remark("There may be more. --limit N lists them.")
    elif not found:
        filtered = status or start or app_name or user
        out.remark("No thread matches." if filtered else "There are no threads.")
    return None


@click.command(
    "show", cls=Command, examples=["dago threads show ID", "dago threads show ID --follow"]
)
@click.argument("thread_id", metavar="ID")
@click.option("--follow", is_flag=True, help="Go on printing until the run is over.")
@project_options
def show_command(app: App, thread_id: str, follow: bool, **place: Any) -> None:
    """Print a thread's whole transcript.

    It has each prompt, reply, tool call, result and approval, those of subagents too, with the
    revision that ran and the tokens that it used.
    """
    require_text(thread_id)
    threads, view = workspace_at(app, **place).threads, TranscriptView(app.out)
    for transcript in follow_thread(threads, thread_id):
        view.show(transcript)
        if not follow:
            break
        app.out.require_reader()
    view.close(transcript)
    app.out.data(transcript_fields(transcript))
