from __future__ import annotations

import hashlib
from pathlib import Path

import click

from dago_cli.commands.app import App, Command
from dago_cli.core.errors import ProjectError
from dago_cli.core.hints import suggest
from dago_cli.project.archive import read_archive
from dago_cli.project.edits import editing
from dago_cli.project.fleet_export import Export, read_export
from dago_cli.project.load import load_project
from dago_cli.project.scaffold import slug, template
from dago_cli.project.write import new_deployment_id, write_project
from dago_cli.system.paths import shown_path
from dago_cli.ui.project import show_left_out
from dago_cli.ui.text import count, one_line


@click.command(
    "import",
    cls=Command,
    examples=["dago import export.zip", "dago import export.zip --dir agents/triage"],
)
@click.argument("source", metavar="EXPORT", type=click.Path(path_type=Path))
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="A new or empty folder (default: one named after the agent).",
)
def command(app: App, source: Path, folder: Path | None) -> None:
    """Turn a Fleet export into a project.

    EXPORT is the zip, or the folder that it unpacks to. The project gets a new id, so deploying
    it makes a new agent unless you first `dago adopt` the one that was exported.
    """
    export = read_export(read_archive(source))
    folder = folder or Path(slug(export.spec.settings["name"]) or "agent")
    own = {".gitignore": template("project/gitignore")}
    content = hashlib.sha256(ascii(export.spec).encode()).hexdigest()
    with editing(folder, f"import {content}") as editor:
        written = write_project(editor, export.spec, deployment_id=new_deployment_id(), own=own)
        _report(app, folder, export, sorted(written, key=lambda path: path not in own))


def _report(app: App, folder: Path, export: Export, written: list[str]) -> None:
    shown = shown_path(folder)

    for repair in export.repairs:
        app.out.warn(one_line(repair))
    show_left_out(app.out, export.left_out, verbose=True)
    try:
        project = load_project(folder)
    except ProjectError as error:
        message = f"The export is now in {shown}, but the project is not valid yet."
        hint = f"Mend the errors above, then run:\n    {suggest('validate', folder=shown)}"
        raise ProjectError(message, error.problems, hint=hint) from error
    app.out.problems(project.warnings)

    app.out.data(
        {
            "dir": shown,
            "name": project.name,
            "deployment_id": project.deployment_id,
            "files": [shown_path(folder / path) for path in written],
            "left_out": [entry._asdict() for entry in export.left_out],
            "repairs": export.repairs,
        }
    )
    app.out.line(
        ("Imported ", "good"),
        (one_line(project.name), "strong"),
        f" into {one_line(shown)}: {count(len(written), 'file')}.",
    )
    adopt = suggest("adopt AGENT", folder=shown)
    app.out.note(f"\nTo manage the agent that was exported:\n    {adopt}")
    app.out.note(f"To make a new one:\n    {suggest('deploy', folder=shown)}")
