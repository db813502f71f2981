from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command
from dago_cli.ui import prompts
from dago_cli.ui.text import one_line, when

if TYPE_CHECKING:
    from dago_cli.deploy.plan import Plan
    from dago_cli.deploy.rollback import Earlier


@click.command("rollback", cls=Command, examples=["dago rollback", "dago rollback 3f9a1c20 --yes"])
@click.argument("revision", required=False)
@shared.overwrite_option
@shared.yes_option
@shared.dir_option
@shared.env_option
@shared.workspace_option
def command(
    app: App,
    revision: str | None,
    overwrite: bool,
    yes: bool,
    folder: Path,
    env: str | None,
    workspace: str | None,
) -> None:
    """Restore the files and settings of the previous deploy, as a new deploy.

    REVISION names another: a revision from `dago history`, or the git commit that was deployed.
    The project folder is left as it is.
    """
    from dago_cli.deploy.rollback import roll_back
    from dago_cli.deploy.survey import Survey
    from dago_cli.project.load import load_ref
    from dago_cli.ui.deployed import deployed_fields, show_deployed
    from dago_cli.ui.plan import show_plan

    def confirm(plan: Plan, earlier: Earlier) -> None:
        show_plan(app.out, plan, diffs=False)
        goal = f"the deploy of {when(earlier.deploy.time)}" if earlier.deploy else revision
        prompts.confirm(one_line(f"Roll {plan.name} back to {goal}?"), yes=yes)

    ref = load_ref(folder, env=env)
    survey = Survey(app.workspace(workspace, ref))
    deployed, earlier = roll_back(
        ref, survey, revision, overwrite=overwrite, confirm=confirm, warn=app.out.warn
    )
    show_deployed(app.out, deployed, health=True, verb="Rolled back" if deployed.changed else "")
    if deployed.changed:
        app.out.note("The project is unchanged: revert it in git, or a deploy will redo this.")
    app.out.data(deployed_fields(deployed) | {"restored_revision": earlier.commit})
