from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import click

from dago_cli.commands.app import App, Command, workspace_option_for
from dago_cli.config.profiles import chosen_name
from dago_cli.core.errors import UsageError
from dago_cli.core.hints import suggest
from dago_cli.core.target import LOCAL
from dago_cli.core.vendors import Vendor
from dago_cli.core.words import has_control_character
from dago_cli.project.files.agent import AGENT_FILE
from dago_cli.project.git.repository import find_repository
from dago_cli.project.load.discover import find_projects
from dago_cli.project.load.loader import load_ref
from dago_cli.project.model import ProjectRef
from dago_cli.project.write import scaffold
from dago_cli.system.paths import shown_path
from dago_cli.system.tasks import attempt
from dago_cli.ui.prompts import ask
from dago_cli.ui.text import one_line


@click.command(
    "init",
    cls=Command,
    examples=[
        "dago init triage",
        "dago init agents/triage --model anthropic:claude-sonnet-4-6",
        "dago init triage -w claude",
        "dago init --github --dir agents",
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
@workspace_option_for("Fit the starter files to this workspace, such as `claude`.")
@click.option("--github", is_flag=True, help="Add a workflow that plans and deploys.")
@click.option("--force", is_flag=True, help="Overwrite the starter files, keeping the id.")
def command(
    app: App,
    name: str | None,
    folder: Path | None,
    model: str | None,
    workspace: str | None,
    github: bool,
    force: bool,
) -> None:
    """Start a new agent project.

    NAME is the folder to make, and its last part names the agent.

    On a project that already exists, or a folder of projects, --github adds only the workflow,
    and --force then replaces only the workflow.
    """
    _check_text("NAME", name)
    _check_text("--model", model)
    vendor = app.vendor(workspace)
    target = folder or Path(name or ".")

    def vendor_of(named: str | None) -> Vendor:
        """The runner's inputs stand for a workspace that this machine does not know."""
        variables = app.resolver.variables(Path.cwd(), warn=lambda message: None)
        if (named or chosen_name(workspace, variables)) == LOCAL:
            raise UsageError(
                "A workflow cannot deploy to `local`, which only this machine reaches.",
                hint="Choose a remote workspace, with -w or for each environment in dago.toml.",
            )
        found = attempt(lambda: app.vendor(named)) if named else vendor
        return found if isinstance(found, Vendor) else vendor

    if github and (projects := find_projects(target)):
        if model:
            raise UsageError("--model is for a new project.", hint="Change it in agent.json.")
        files = scaffold.workflow_file(
            target, vendor_of, app.out.warn, every=projects != [target.resolve()], force=force
        )
        _report(app, target, scaffold.write_files(files), None)
    else:
        if name is None and folder is None:
            target = Path(_ask_name())
        agent = name.strip() if name and folder else target.resolve().name
        model = model.strip() if model else vendor.starter_model
        _start(app, target, agent, model, vendor_of, github=github, force=force)
        way = "To deploy it" if workspace else "To try it with no account"
        app.out.note(f"\nWrite the agent's instructions in AGENTS.md. {way}:")
        deploy = suggest("deploy", folder=shown_path(target), workspace=workspace or LOCAL)
        app.out.note(f"    {deploy}")
    if github:
        app.out.note("\nBefore you push, follow the steps at the top of the workflow.")


def _start(
    app: App,
    folder: Path,
    name: str,
    model: str | None,
    vendor_of: scaffold.VendorOf,
    *,
    github: bool,
    force: bool,
) -> None:
    files = [scaffold.starter_files(folder, name, model=model, force=force)]
    if github:
        files.append(
            scaffold.workflow_file(folder, vendor_of, app.out.warn, every=False, force=force)
        )
    written = scaffold.write_files(*files)
    _report(app, folder, written, load_ref(folder))
    _warn_of_nesting(app, folder.resolve())


def _warn_of_nesting(app: App, root: Path) -> None:
    top = find_repository(root)
    above = [folder for folder in root.parents if top is None or folder.is_relative_to(top)]
    pairs = [(root, outer) for outer in above if (outer / AGENT_FILE).is_file()]
    pairs += [(inner, root) for inner in find_projects(root) if inner != root]
    for inner, outer in pairs[:1]:
        app.out.warn(
            f"The project {shown_path(inner)} is inside the project {shown_path(outer)}. "
            "Deploying the outer one, as its workflow does, leaves out the inner one. "
            "Keep projects side by side, in a folder that has no agent.json."
        )


def _report(app: App, folder: Path, files: Iterable[Path], started: ProjectRef | None) -> None:
    written = [shown_path(path) for path in files]
    app.out.data(
        {
            "dir": shown_path(folder),
            "name": started.name if started else None,
            "deployment_id": started.deployment_id if started else None,
            "files": written,
        }
    )
    if started:
        app.out.line(("Started ", "good"), (one_line(started.name), "strong"), ":")
    else:
        app.out.line(("Added a workflow:", "good"))
    for path in written:
        app.out.line(f"  {one_line(path)}")


def _ask_name() -> str:
    name = ask("Project name", otherwise=f"Pass it: {suggest('init NAME')}")
    _check_text("NAME", name)
    return name


def _check_text(label: str, value: str | None) -> None:
    if value is not None and (not value.strip() or has_control_character(value)):
        message = f"{label} is blank or holds a character that cannot be printed."
        raise UsageError(message, hint="See `dago init --help`.")
