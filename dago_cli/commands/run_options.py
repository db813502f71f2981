"""The options that `run` and `test` share."""

from __future__ import annotations

import click

from dago_cli.commands.app import App, Decorator, refuse_together
from dago_cli.commands.option_types import whole_number

draft_option: Decorator = click.option(
    "--draft", is_flag=True, help="Run the folder as it is, on this machine, and deploy nothing."
)
max_steps_option: Decorator = click.option(
    "--max-steps",
    type=whole_number(1, 10**9),
    metavar="N",
    help="End a run after N model calls (default: 500).",
)


def require_draft_options(app: App, draft: bool, workspace: str | None, **others: object) -> None:
    """Refuse --draft together with `others`, the flags that name something deployed."""
    if draft:
        refuse_together("--draft", **others)
    if draft and workspace:
        app.out.warn("A draft runs on this machine, so -w has no effect.")
