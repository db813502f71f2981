from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, get_args

import click

from dago_cli.commands.app import App, Command
from dago_cli.commands.option_types import duration
from dago_cli.commands.which_agent import (
    every_agent_option,
    owner_options,
    place_options,
    some_agents,
)
from dago_cli.core.owners import Owner
from dago_cli.core.usage import total_tokens
from dago_cli.ops.lookup import agent_names
from dago_cli.ops.prices import dollars
from dago_cli.ops.usage import Grouping, Total, total_of, totals_by
from dago_cli.ui.deployed import short_revision
from dago_cli.ui.output import Output, Span
from dago_cli.ui.text import span_of_time, when

_BAR = 12


@click.command(
    "usage",
    cls=Command,
    examples=[
        "dago usage --all",
        "dago usage --agent triage --since 7d --by day",
        "dago usage --all --app shop --by user",
    ],
)
@click.option(
    "--since", type=duration, default="24h", metavar="AGE", help="How far back (default: 24h)."
)
@click.option(
    "--by",
    type=click.Choice(get_args(Grouping)),
    default="agent",
    metavar="WHAT",
    help="A row for each agent (the default), model, revision, day, app or user.",
)
@owner_options
@every_agent_option
@place_options
def command(
    app: App, since: timedelta, by: Grouping, app_name: str | None, user: str | None, **place: Any
) -> None:
    """Show runs, failures, tokens, time and cost.

    The cost is an estimate from list prices, and is unknown if any model's price is. Days are in
    UTC. When piped, each row is name, runs, failures, tokens in, tokens out, seconds and dollars,
    separated by tabs.
    """
    opened, agent = some_agents(app, **place)
    usage, start = opened.usage, datetime.now(UTC) - since
    owner, part = Owner(app_name, user), by if by in ("app", "user") else None
    rows = usage.rows(agent.id if agent else None, since=start, owner=owner, by=part)
    totals, whole = totals_by(by, rows), total_of(rows)
    labels = agent_names(opened.agents, agent) if by == "agent" else {}
    if by == "revision":
        labels = {key: short_revision(key) for key in totals}
    _show_totals(app.out, by, totals, whole, labels)
    groups = [
        {"key": k, "name": labels.get(k, k), **total.as_json()} for k, total in totals.items()
    ]
    app.out.data(whole.as_json() | {"since": start, "by": by, "groups": groups, "note": usage.note})
    if usage.note:
        app.out.note(usage.note)
    if not rows:
        app.out.remark(f"There were no runs since {when(start)}.")


def _show_totals(
    out: Output, grouping: str, totals: Mapping[str, Total], whole: Total, labels: Mapping[str, str]
) -> None:
    """Print the table. Piped rows have plain numbers, and neither a bar nor a sum."""
    headers = [grouping, "runs", "failed", "in", "out", "time", "cost", ""]
    if not out.is_terminal:
        for key, total in totals.items():
            runs, failures, seconds, read, written, cost = total.as_json().values()
            numbers = map(str, (runs, failures, read, written, seconds))
            out.table([], [[labels.get(key, key), *numbers, "" if cost is None else f"{cost:.6f}"]])
        return
    most = max((total_tokens(total.usage) for total in totals.values()), default=0) or 1
    block = "\u2588" if (out.stdout.encoding or "utf").lower().startswith("utf") else "#"
    rows: list[Sequence[Span]] = [
        [
            labels.get(key, key),
            *_cells(total),
            (block * -(-_BAR * total_tokens(total.usage) // most), "accent"),
        ]
        for key, total in totals.items()
    ]
    if len(rows) > 1:
        rows.append([("total", "strong"), *_cells(whole), ""])
    out.table(headers, rows)


def _cells(total: Total) -> list[Span]:
    *_, read, written, cost = total.as_json().values()
    return [
        f"{total.runs:,}",
        (f"{total.failures:,}", "bad" if total.failures else ""),
        f"{read:,}",
        f"{written:,}",
        span_of_time(total.seconds),
        ("unknown", "dim") if cost is None else dollars(cost),
    ]
