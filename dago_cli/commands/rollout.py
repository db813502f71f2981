from __future__ import annotations

from time import sleep
from typing import Any

import click

from dago_cli.commands.app import App, Group, yes_option
from dago_cli.commands.option_types import whole_number
from dago_cli.commands.which_agent import one_agent, place_options
from dago_cli.core.agent import AgentSummary
from dago_cli.core.comparison import Comparison
from dago_cli.core.hints import suggest
from dago_cli.ui.output import Output
from dago_cli.ui.prompts import confirm
from dago_cli.ui.rollout import comparison_fields, show_comparison, show_state
from dago_cli.ui.text import one_line
from dago_cli.workspace.rollouts import Rollouts

POLL_SECONDS = 2
_MOST_TO_COMPARE = 50  # percent, above which the live side has too few runs to withdraw quickly


@click.group("rollout", cls=Group, examples=["dago rollout status --watch", "dago rollout abort"])
def command() -> None:
    """Watch a canary, change its share, or end it.

    `dago deploy --canary PERCENT` starts one, on dago's own workspace.
    """


@command.command(
    "status", examples=["dago rollout status", "dago rollout status --agent triage --watch"]
)
@click.option("--watch", is_flag=True, help="Go on showing it until the rollout ends.")
@place_options
def show_status(app: App, watch: bool, **place: Any) -> None:
    """Compare the candidate with the live revision.

    It shows the agent's latest rollout, running or ended: each side's runs, failures, monitors,
    tokens, cost and time, and the candidate's threads that failed.
    """
    opened, agent = one_agent(app, **place)
    comparison = opened.rollouts.status(agent.id)
    if comparison is None:
        start = suggest("deploy --canary 10", agent=None)
        app.out.line(f"{one_line(agent.name)} has had no rollout.")
        app.out.remark(f"`{start}` starts one.")
    elif watch:
        comparison = _watch(app.out, opened.rollouts, comparison)
    else:
        show_comparison(app.out, comparison)
    _give(app.out, agent, comparison)


@command.command("set", examples=["dago rollout set 50"])
@click.argument("percent", type=whole_number(0, 100))
@place_options
def set_share(app: App, percent: int, **place: Any) -> None:
    """Give the candidate PERCENT of new threads.

    A thread that exists stays on its side.
    """
    opened, agent = one_agent(app, **place)
    comparison = opened.rollouts.set_share(agent.id, percent)
    show_state(app.out, comparison.rollout)
    if percent > _MOST_TO_COMPARE:
        app.out.warn(
            "With few runs on the live revision to compare with, "
            "the server withdraws a bad candidate late, and at 100% never."
        )
    _give(app.out, agent, comparison)


@command.command("promote", examples=["dago rollout promote", "dago rollout promote --yes"])
@yes_option
@place_options
def promote(app: App, yes: bool, **place: Any) -> None:
    """Make the candidate live for all threads."""
    opened, agent = one_agent(app, **place)
    seen = opened.rollouts.status(agent.id)
    if seen and seen.rollout.state == "running" and not yes:
        show_comparison(app.out, seen)
        confirm(f"Make {seen.rollout.revision} live for all of {agent.name}'s threads?", yes=False)
    comparison = opened.rollouts.promote(agent.id, seen.rollout.revision if seen else None)
    show_state(app.out, comparison.rollout)
    _give(app.out, agent, comparison)


@command.command("abort", examples=["dago rollout abort", "dago rollout abort --agent triage"])
@place_options
def abort(app: App, **place: Any) -> None:
    """Withdraw the candidate.

    Its threads go on with the live revision, and its content counts as rolled back.
    """
    opened, agent = one_agent(app, **place)
    seen = opened.rollouts.status(agent.id)
    comparison = opened.rollouts.abort(agent.id, seen.rollout.revision if seen else None)
    show_state(app.out, comparison.rollout)
    _give(app.out, agent, comparison)


def _give(out: Output, agent: AgentSummary, comparison: Comparison | None) -> None:
    out.data({"agent_id": agent.id, **comparison_fields(comparison)})


def _watch(out: Output, rollouts: Rollouts, latest: Comparison) -> Comparison:
    """Show the comparison whenever it changes, and give the last. A terminal is drawn anew."""
    shown = None
    while True:
        if latest != shown:
            if out.is_terminal and out.as_text:
                click.clear()
            elif shown:
                out.line()
            show_comparison(out, shown := latest)
            out.require_reader()
        if latest.rollout.state != "running":
            out.status("")
            return latest
        out.status("Watching. Ctrl-C stops, and the rollout goes on.")
        sleep(POLL_SECONDS)
        latest = rollouts.status(latest.rollout.agent_id, latest.rollout.revision) or latest
