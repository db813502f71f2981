from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any, get_args

import click

from dago_cli.commands.app import App, Command
from dago_cli.commands.durations import duration
from dago_cli.commands.place import every_agent_option, place_options, some_agents
from dago_cli.ops.lookup import agent_names
from dago_cli.ops.usage import Grouping, total_of, totals_by
from dago_cli.ui.deployed import short_revision
from dago_cli.ui.text import when
from dago_cli.ui.totals import show_totals


@click.command(
    "usage",
    cls=Command,
    examples=["dago usage --all", "dago usage --agent triage --since 7d --by day"],
)
@click.option(
    "--since", type=duration, default="24h", metavar="AGE", help="How far back (default: 24h)."
)
@click.option(
    "--by",
    type=click.Choice(get_args(Grouping)),
    default="agent",
    metavar="WHAT",
    help="A row for each agent (the default), model, revision or day.",
)
@every_agent_option
@place_options
def command(app: App, since: timedelta, by: Grouping, **place: Any) -> None:
    """Show runs, failures, tokens, time and cost.

    The cost is an estimate from list prices, and is unknown if any model's price is. Days are in
    UTC. When piped, each row is name, runs, failures, tokens in, tokens out, seconds and dollars,
    separated by tabs.
    """
    opened, agent = some_agents(app, **place)
    usage, start = opened.usage, datetime.now(UTC) - since
    rows = usage.rows(agent.id if agent else None, since=start)
    totals, whole = totals_by(by, rows), total_of(rows)
    labels = agent_names(opened.agents, agent) if by == "agent" else {}
    if by == "revision":
        labels = {key: short_revision(key) for key in totals}
    show_totals(app.out, by, totals, whole, labels)
    groups = [
        {"key": k, "name": labels.get(k, k), **total.as_json()} for k, total in totals.items()
    ]
    app.out.data(whole.as_json() | {"since": start, "by": by, "groups": groups, "note": usage.note})
    if usage.note:
        app.out.note(usage.note)
    if not rows:
        app.out.remark(f"There were no runs since {when(start)}.")
