from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands.app import App, Command
from dago_cli.core.errors import UsageError


@click.command(
    "init",
    cls=Command,
    examples=[
        "dago init triage",
        "dago init agents/triage --model anthropic:claude-sonnet-4-6",
        "dago init --github --dir agents/triage",
    ],
)
@click.argument("name", required=False)
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The project folder (default: NAME).",
)
@click.option("--model", metavar="MODEL", help="The model, as provider:model.")
@click.option("--github", is_flag=True, help="Add a workflow that plans and deploys.")
@click.option("--force", is_flag=True, help="Overwrite the starter files, keeping the id.")
def command(
    app: App, name: str | None, folder: Path | None, model: str | None, github: bool, force: bool
) -> None:
    """Start a new agent project.

    NAME is the folder to make, and its last part names the agent.

    On a project that already exists, --github adds only the workflow, and --force then replaces
    only the workflow.
    """
    from dago_cli.project import scaffold
    from dago_cli.project.load import load_ref
    from dago_cli.ui.project import dir_argument, shown_path
    from dago_cli.ui.text import one_line

    _check_text("NAME", name)
    _check_text("--model", model)
    existing = github and (Path(folder or name or ".") / "agent.json").exists()
    if existing and model:
        raise UsageError("--model is for a new project.", hint="Change the model in agent.json.")
    if not existing and name is None and folder is None:
        name = _ask_name()
    agent = name.strip() if name and folder else Path(folder or name or ".").resolve().name
    folder = folder or Path(name or ".")

    files: dict[Path, bytes] = {}
    if not existing:
        files |= scaffold.starter_files(folder, agent, model=model and model.strip(), force=force)
    if github:
        files |= scaffold.workflow_file(folder, force=force)
    scaffold.write_files(files)

    ref = load_ref(folder)
    written = [shown_path(path) for path in files]
    app.out.data(
        {
            "dir": shown_path(folder),
            "name": ref.name,
            "deployment_id": ref.deployment_id,
            "files": written,
        }
    )
    done = "Added a workflow for " if existing else "Started "
    app.out.line((done, "good"), (one_line(ref.name), "strong"), ":")
    for path in written:
        app.out.line(f"  {one_line(path)}")
    if github:
        app.out.note("\nAdd LANGSMITH_API_KEY to the repository's secrets on GitHub, then push.")
    if not existing:
        app.out.note("\nWrite the agent's instructions in AGENTS.md. To try it with no account:")
        app.out.note(f"    dago deploy{one_line(dir_argument(folder))} -w local")


def _ask_name() -> str:
    from dago_cli.ui.prompts import ask

    name = ask("Project name", otherwise="Pass it: dago init NAME")
    _check_text("NAME", name)
    return name


def _check_text(label: str, value: str | None) -> None:
    if value is not None and not (value.strip() and value.isprintable()):
        message = f"{label} is blank or holds a character that cannot be printed."
        raise UsageError(message, hint="See `dago init --help`.")
