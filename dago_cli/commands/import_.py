from __future__ import annotations

import hashlib
from functools import cache
from pathlib import Path

import click

from dago_cli.commands.app import App, Command, yes_option
from dago_cli.core.errors import ProjectError
from dago_cli.core.hints import suggest
from dago_cli.core.words import count
from dago_cli.mcp_servers.mcp_file import FILE_NAME
from dago_cli.project.importers.archive import read_archive
from dago_cli.project.importers.detect import read_foreign
from dago_cli.project.importers.fleet_export import Export, read_export
from dago_cli.project.load.loader import load_project
from dago_cli.project.write.editor import editing
from dago_cli.project.write.folder import new_deployment_id, write_project
from dago_cli.project.write.scaffold import slug, template
from dago_cli.system.paths import shown_path
from dago_cli.ui.prompts import agrees, can_ask
from dago_cli.ui.text import one_line


@click.command(
    "import",
    cls=Command,
    examples=["dago import export.zip", "dago import ../my-repo --dir agents/triage"],
)
@click.argument("source", metavar="SOURCE", type=click.Path(path_type=Path))
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="A new or empty folder (default: one named after the agent).",
)
@yes_option
def command(app: App, source: Path, folder: Path | None, yes: bool) -> None:
    """Turn another tool's agent into a project.

    SOURCE is a Fleet export (the zip or its folder), a Claude Code project or plugin, or a folder
    with a deepagents.toml. It is only read. The project gets a new id, so deploying it makes a
    new agent unless you first `dago adopt` an existing one.
    """

    @cache  # a plugin may name its servers twice
    def agrees_to(name: str, command: str) -> bool:
        app.out.note(f"The MCP server {one_line(name)} is started by:\n    {one_line(command)}")
        return yes or (can_ask() and agrees("Keep it in .mcp.json, for `sync` to register?"))

    foreign = read_foreign(source, agrees_to)
    export, own = foreign or (read_export(read_archive(source)), {})
    own[".gitignore"] = template("project/gitignore")
    if folder is None:
        folder = Path(slug(export.spec.settings["name"]) or "agent")
        if folder.resolve() == source.resolve():
            folder = Path(f"{folder}-agent")
    content = hashlib.sha256(ascii(export.spec).encode()).hexdigest()
    with editing(folder, f"import {content}") as editor:
        written = write_project(editor, export.spec, deployment_id=new_deployment_id(), own=own)
        _report(app, folder, export, sorted(written, key=lambda path: path not in own))
    _advise(app, shown_path(folder), export, is_export=not foreign, has_servers=FILE_NAME in own)


def _report(app: App, folder: Path, export: Export, written: list[str]) -> None:
    shown = shown_path(folder)

    for repair in export.repairs:
        app.out.warn(one_line(repair))
    if export.left_out:
        app.out.note(("Left out:", "dim"))
    for entry in export.left_out:
        app.out.note(one_line(f"  {entry.path} ({entry.reason})"))
    try:
        project = load_project(folder)
    except ProjectError as error:
        message = f"The agent is now in {shown}, but the project is not valid yet."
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


def _advise(app: App, shown: str, export: Export, *, is_export: bool, has_servers: bool) -> None:
    app.out.note("")
    if is_export:
        adopt = suggest("adopt AGENT", folder=shown)
        app.out.note(f"To manage the agent that was exported:\n    {adopt}")
    if has_servers:
        sync = suggest("mcp-servers sync", shown)
        tools = suggest("mcp-servers tools SERVER --write", folder=shown)
        app.out.note(f"The agent has no MCP tools until you choose them:\n    {sync}\n    {tools}")
    if export.spec.files.get("AGENTS.md", b"").strip():
        app.out.note(f"To make a new agent:\n    {suggest('deploy', folder=shown)}")
    else:
        app.out.note("The agent is not ready: write its instructions in AGENTS.md.")
