from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command
from dago_cli.core.hints import suggest
from dago_cli.deploy.adopt import Adopted, adopt
from dago_cli.deploy.plan import Plan
from dago_cli.project.model import Project
from dago_cli.ui import prompts
from dago_cli.ui.plan import summary
from dago_cli.ui.text import one_line


@click.command("adopt", cls=Command, examples=["dago adopt", "dago adopt support-bot --yes"])
@click.argument("agent", required=False)
@shared.yes_option
@shared.project_options
def command(
    app: App, agent: str | None, yes: bool, folder: Path, env: str | None, workspace: str | None
) -> None:
    """Give a project an id, and bind it to an agent that already exists.

    AGENT is an id or a unique name. Without it, dago takes the agent that agent_id or a
    deepagents-cli pin names, and with none of those it only writes the id. A project that has lost
    its id is offered the old one.
    """
    adopted = run_adopt(app, app.project(folder, env), agent, workspace, yes=yes)
    app.out.data(
        {
            "deployment_id": adopted.deployment_id,
            "agent_id": adopted.agent.id if adopted.agent else None,
            "changed": adopted.id_written or adopted.bound,
        }
    )


def run_adopt(
    app: App, project: Project, agent: str | None, workspace: str | None, *, yes: bool = False
) -> Adopted:
    def confirm(plan: Plan) -> None:
        assert plan.agent is not None
        if plan.changes_content:
            app.out.warn(
                f"The project differs from the agent, so the next deploy has {summary(plan)}. "
                f"`{suggest('plan')}` will show them."
            )
        name = one_line(plan.agent.name)
        prompts.confirm(f"Bind this project to {name} ({plan.agent.id})?", yes=yes)

    def take_back(old: str) -> bool:
        question = (
            f"This project had the id {one_line(old)}. Any other id makes a new agent, "
            "without the threads and memory of the old one. Put that id back?"
        )
        if prompts.can_ask() and not yes:
            return prompts.agrees(question)
        return prompts.confirm(question, yes=yes)

    adopted = adopt(
        project,
        agent,
        lambda: app.workspace(workspace, project),
        confirm=confirm,
        take_back=take_back,
        warn=app.out.warn,
    )
    if adopted.id_written:
        written = one_line(adopted.deployment_id)
        app.out.line(f"Wrote the id {written} to agent.json. Commit that file.")
    if adopted.agent:
        state = "Bound" if adopted.bound else "Nothing to change: already bound"
        app.out.line(one_line(f"{state} to {adopted.agent.name} ({adopted.agent.id})."))
    elif not adopted.id_written:
        app.out.line("Nothing to change: the project has an id, and no agent was named.")
    return adopted
