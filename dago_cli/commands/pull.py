from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command
from dago_cli.core.errors import ProjectError
from dago_cli.core.hints import suggest
from dago_cli.core.words import count, first_few
from dago_cli.deploy.pull import PullResult, pull_into_project, pull_new_project
from dago_cli.project.load.loader import load_project
from dago_cli.project.write.editor import editing
from dago_cli.ui.deployed import describe_deploy
from dago_cli.ui.output import Output
from dago_cli.ui.project import ask_about_shared, note_brought_back
from dago_cli.ui.text import one_line


@click.command("pull", cls=Command, examples=["dago pull", "dago pull support-bot --dir support"])
@click.argument("agent", required=False)
@click.option("--force", is_flag=True, help="Take the remote side of what changed on both.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask before changing shared files.")
@shared.project_options
def command(
    app: App,
    agent: str | None,
    force: bool,
    yes: bool,
    folder: Path,
    env: str | None,
    workspace: str | None,
) -> None:
    """Bring the agent's remote edits into the project, keeping local ones.

    In a new or empty folder, make a whole project from AGENT, an id or a unique name.
    """
    out = app.out
    with editing(
        folder, f"pull {agent}", lambda found: ask_about_shared(out, found, yes)
    ) as editor:
        if editor.is_new:
            result = pull_new_project(editor, agent, env, app.workspace(workspace), out.warn)
        else:
            project = load_project(folder, env=env)
            opened = app.workspace(workspace, project)
            result = pull_into_project(editor, project, agent, opened, force=force, warn=out.warn)
        _report(out, folder, result, editor.is_new)
        if editor.resumed:
            out.note("This finished an interrupted pull. Pull again for edits made since.")


def _report(out: Output, folder: Path, result: PullResult, is_new: bool) -> None:
    name = one_line(result.agent.name)
    if result.written:
        out.line(("Pulled ", "good"), (name, "strong"), f": {count(len(result.written), 'file')}.")
    else:
        out.line(f"Nothing to pull: the project has every outside edit of {name}.")
    for path in result.written:
        out.line(f"  {one_line(path)}", "" if (folder / path).exists() else ("  (removed)", "dim"))
    if result.noted:
        out.note("Commit dago.pulled with these, so that no machine takes them for drift.")
    note_brought_back(out, result.written)
    if result.kept:
        _note_kept(out, result)
    if is_new and result.environment:
        out.note(f"The agent belongs to an environment: use --env {one_line(result.environment)}.")
    if is_new and result.agent.mark is None:
        out.note(f"Next, run `{suggest('adopt')}` to bind the project to the agent.")
    try:
        out.problems(load_project(folder, env=result.environment).warnings)
    except ProjectError as error:
        out.problems(error.problems)
        out.warn("What was pulled does not validate. Mend it before the next deploy.")
    out.data(
        {
            "name": result.agent.name,
            "agent_id": result.agent.id,
            "environment": result.environment,
            "changed": bool(result.written),
            "files": result.written,
            "settings": result.settings,
        }
    )


def _note_kept(out: Output, result: PullResult) -> None:
    """To a pull, a checkout from before a teammate's deploy looks just like local edits."""
    text = f"Kept the project's {first_few(result.kept)}."
    if (latest := result.agent.latest) and latest.kind != "adopt":
        text += (
            f" What the agent has is from the deploy of {describe_deploy(latest)}. "
            "If this checkout is older, update it in git before you deploy."
        )
    out.line(("Note: ", "accent"), one_line(text))
