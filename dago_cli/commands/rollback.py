from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command
from dago_cli.commands.which_agent import deployed_agent, place_options
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.rollback import plan_rollback, roll_back, withdraw
from dago_cli.ui import prompts
from dago_cli.ui.deployed import deployed_fields, describe_deploy, show_deployed
from dago_cli.ui.plan import show_plan
from dago_cli.ui.text import one_line

_REFUSES = "The project is unchanged. A deploy refuses it until you revert or mend it."


@click.command(
    "rollback", cls=Command, examples=["dago rollback", "dago rollback 3f9a1c20b7e4 --yes"]
)
@click.argument("revision", required=False)
@shared.overwrite_option
@shared.yes_option
@place_options
def command(
    app: App,
    revision: str | None,
    overwrite: bool,
    yes: bool,
    agent: str | None,
    folder: Path,
    env: str | None,
    workspace: str | None,
) -> None:
    """Restore the files and settings of the previous deploy, as a new deploy.

    One that failed its checks is passed over. REVISION names another: a revision from
    `dago history`, or the git commit that was deployed.
    The project folder is left as it is. During a rollout, this aborts it instead.
    """
    opened, found, context = deployed_agent(app, agent, folder, env, workspace)
    context = context or DeployContext.of_agent(found, opened, app.out.warn)
    if found.running and revision is None:
        question = f"Abort the rollout of {found.running.revision}, and keep the live revision?"
        prompts.confirm(one_line(question), yes=yes)
        deployed = withdraw(context, found, found.running)
        show_deployed(app.out, deployed, health=True, verb="Rolled back")
        app.out.note(_REFUSES)
        app.out.data(deployed_fields(deployed) | {"changed": True, "restored_revision": None})
        return
    plan, earlier = plan_rollback(context, found, revision, overwrite=overwrite)
    if plan.changed:
        show_plan(app.out, plan, "brief" if yes else "diffs")
        goal = f"the deploy of {describe_deploy(earlier.deploy)}" if earlier.deploy else revision
        prompts.confirm(one_line(f"Roll {plan.name} back to {goal}?"), yes=yes)
    deployed = roll_back(context, plan, earlier, overwrite=overwrite)
    show_deployed(app.out, deployed, health=True, verb="Rolled back" if deployed.changed else "")
    if deployed.changed:
        app.out.note(_REFUSES)
    restored = earlier.deploy.id if earlier.deploy else earlier.revision
    app.out.data(deployed_fields(deployed) | {"restored_revision": restored})
