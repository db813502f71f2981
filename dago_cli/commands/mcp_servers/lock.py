from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands.app import App, Command, project_options
from dago_cli.core.words import count
from dago_cli.mcp_servers.lock import lock_tools
from dago_cli.mcp_servers.preflight import require_servers, unregistered
from dago_cli.project.load.loader import load_project
from dago_cli.project.own_files import TOOLS_LOCK
from dago_cli.project.write.snapshot import FileSnapshot
from dago_cli.ui.diff import show_diff
from dago_cli.ui.text import one_line


@click.command(
    "lock",
    cls=Command,
    examples=["dago mcp-servers lock", "dago mcp-servers lock --dir support --env staging"],
)
@project_options
def command(app: App, folder: Path, env: str | None, workspace: str | None) -> None:
    """Record the project's tools in tools.lock.

    From then on, a deploy stops if a server drops one of them, or changes its description or
    input schema.
    """
    project = load_project(folder, env=env)
    seen = FileSnapshot(project.root, [TOOLS_LOCK])
    opened = app.workspace(workspace, project)
    servers = opened.registry.list()
    require_servers(project.spec.files, servers, opened.agents.capabilities)
    others = unregistered(project.spec.files, servers, opened.agents.capabilities)
    locked = lock_tools(project, opened.registry, [*servers, *others], seen)

    if locked.unlisted:
        app.out.warn(
            "The workspace does not describe its built-in tools, so these are not locked: "
            + ", ".join(locked.unlisted)
        )
    app.out.data(
        {
            "changed": locked.written,
            "file": TOOLS_LOCK,
            "environment": project.env,
            "tools": [{"url": tool.url, "name": tool.name} for tool in locked.tools],
            "changes": [change.as_json() for change in locked.changes],
            "unlisted": locked.unlisted,
        }
    )
    for change in locked.changes:
        mark = ("  ~ ", "warn") if change.kind == "changed" else ("  + ", "good")
        app.out.line(mark, one_line(change.name), (f"  {one_line(change.url)}", "dim"))
        if change.kind == "changed":
            show_diff(app.out, change.before, change.after, change.name)
    tools = count(len(locked.tools), "tool") + (f" for {env}" if env else "")
    if locked.written:
        app.out.line(("Locked", "good"), f" {tools} in {TOOLS_LOCK}. Commit it with the project.")
    else:
        app.out.line(f"{TOOLS_LOCK} is up to date, with {tools}.")
