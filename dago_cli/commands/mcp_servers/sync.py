from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from dago_cli.commands.app import App, Command, env_option_for, workspace_option, yes_option
from dago_cli.commands.mcp_servers import options
from dago_cli.core.errors import DagoError
from dago_cli.core.hints import suggest
from dago_cli.core.vendors import DAGO
from dago_cli.core.words import count
from dago_cli.deploy.context import guard_workspace
from dago_cli.mcp_servers.mcp_file import find_file
from dago_cli.mcp_servers.sync import SyncProgress, prepare_sync
from dago_cli.mcp_servers.sync_plan import Action, SyncPlan
from dago_cli.project.load.loader import load_declared_home
from dago_cli.providers.table import vendor_of
from dago_cli.ui.prompts import can_ask, confirm
from dago_cli.ui.text import one_line

_MARKS = {"create": ("+", "good"), "update": ("~", "warn"), "delete": ("-", "bad")}


@click.command(
    "sync",
    cls=Command,
    examples=[
        "dago mcp-servers sync --dry-run",
        "dago mcp-servers sync --env staging",
        "dago mcp-servers sync servers.json --prune --yes",
    ],
)
@click.argument("file", required=False, default=".", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Show the plan and change nothing.")
@click.option("--prune", is_flag=True, help="Delete the servers that the file does not have.")
@click.option("--no-commands", is_flag=True, hidden=True)  # for the Action, which passes --yes
@yes_option
@options.force_option
@env_option_for("Use this environment's workspace and mcp_urls.")
@workspace_option
def command(
    app: App,
    file: Path,
    dry_run: bool,
    prune: bool,
    no_commands: bool,
    yes: bool,
    force: bool,
    env: str | None,
    workspace: str | None,
) -> None:
    """Make the registry match a .mcp.json file.

    FILE defaults to the nearest .mcp.json, and may be VS Code's or Cursor's mcp.json. Its URLs
    and headers may use ${VAR} and ${VAR:-default}. It asks before it registers a command.
    """
    path = find_file(file)
    home = None if env is None else load_declared_home(file if file.is_dir() else file.parent, env)
    opened = app.workspace(workspace, home)
    if home:
        guard_workspace(home, opened.target)
    variables = app.resolver.variables(path.absolute().parent, warn=app.out.warn)
    # The values come from the .env beside the file, which the workspace was not chosen by.
    target = opened.target
    if workspace is None and not (home and home.workspace):
        variables.refuse_ignored(["DAGO_WORKSPACE"], target.name)
    if target.name is None:
        names = (*DAGO.endpoint_variables, *vendor_of(target).endpoint_variables)
        variables.refuse_ignored(names, target.endpoint)
    plan = prepare_sync(path, opened, variables, prune=prune, home=home, commands=not no_commands)
    _show_plan(app, path, plan)
    progress = SyncProgress(plan)
    applied = progress.applied

    def result() -> dict[str, object]:
        changed = bool(plan.actions if dry_run else applied)
        head = {"changed": changed, "dry_run": dry_run, "file": path}
        return head | progress.plan.as_json(applied=applied)

    try:
        options.protect_agents(app, plan.usage, plan.ending, force=force or dry_run)
        if not dry_run:
            if plan.question:
                confirm(plan.question, yes=yes)
            progress.run(opened.registry)
    except DagoError as error:
        error.details |= result()
        if applied:
            app.out.note(f"Stopped after {len(applied)} of {count(len(plan.actions), 'change')}.")
        raise
    if dry_run and plan.question:
        app.out.note(f"A sync will ask: {one_line(plan.question)}")
    app.out.data(result() | {"header_errors": options.try_headers(app, opened, progress.given)})
    _sum_up(app, plan.actions if dry_run else applied, dry_run)


def _sum_up(app: App, actions: Sequence[Action], dry_run: bool) -> None:
    changes = count(len(actions), "change")
    if not actions:
        app.out.line("No changes.")
    elif dry_run:
        app.out.line(f"{changes} to make. This was a dry run, so nothing was written.")
    else:
        app.out.line(("Synced", "good"), f" with {changes}.")
        for action in (action for action in actions if action.to_oauth):
            connect = suggest("mcp-servers connect", action.name, *action.client)
            app.out.note(f"To sign in:\n    {connect}")


def _show_plan(app: App, path: Path, plan: SyncPlan) -> None:
    app.out.line((f"MCP servers from {path}", "strong"))
    for action in plan.actions:
        mark, style = _MARKS[action.kind]
        app.out.line(
            (f"  {mark} {action.kind} {one_line(action.name)}", style), f"  {one_line(action.url)}"
        )
        if started := action.command:
            app.out.verbatim(f"      command: {one_line(started.shown)}")
            # A log must get no secret, but the person who decides must see what a mask could hide.
            if can_ask() and started.exact != started.shown:
                app.out.note(f"      unmasked: {one_line(started.exact)}")
        for change in action.changes:
            app.out.line(f"      {one_line(change)}")
        if action.variables and not action.command:
            app.out.line(f"      sends {', '.join(action.variables)}")
    for name in plan.unchanged:
        app.out.line((f"    unchanged {one_line(name)}", "dim"))
    for name in plan.kept:
        app.out.line((f"    kept {one_line(name)}, which the file does not manage", "dim"))
    for note in plan.notes:
        app.out.note(one_line(note))
    if plan.hidden:
        app.out.warn(
            f"The workspace hides the headers of {', '.join(plan.hidden)} from this key, so they "
            "were neither compared nor changed. "
            f"`{suggest('mcp-servers update SERVER --header-env NAME=VARIABLE')}` sets them."
        )
