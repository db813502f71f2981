from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from dago_cli.commands.app import App, Command, project_options
from dago_cli.commands.mcp_servers.options import server_argument
from dago_cli.core.errors import UsageError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import McpTool, server_at
from dago_cli.core.words import count
from dago_cli.mcp_servers.snippet import (
    Snippet,
    choose_tools,
    find_in_environment,
    make_snippet,
    merge_tools,
    read_tools_file,
    snapshot_tools,
    urls_in,
)
from dago_cli.project.load.loader import load_ref
from dago_cli.project.own_files import TOOLS_LOCK
from dago_cli.project.write.snapshot import FileSnapshot
from dago_cli.ui.output import to_json
from dago_cli.ui.text import one_line, plain


@click.command(
    "tools",
    cls=Command,
    examples=[
        "dago mcp-servers tools notes",
        "dago mcp-servers tools notes --write --only search --subagent researcher",
    ],
)
@server_argument
@click.option("--write", is_flag=True, help="Merge the tools into the project's tools.json.")
@click.option("--only", multiple=True, metavar="NAME", help="Take just this tool. Repeatable.")
@click.option(
    "--subagent",
    "subagents",
    multiple=True,
    metavar="NAME",
    help="With --write, give them to this subagent. Repeatable.",
)
@project_options
def command(
    app: App,
    server_name: str,
    write: bool,
    only: tuple[str, ...],
    subagents: tuple[str, ...],
    folder: Path,
    env: str | None,
    workspace: str | None,
) -> None:
    """Show a server's tools, or add them to a project.

    A tool that the server does not mark read-only is set to need approval.
    """
    if subagents and not write:
        raise UsageError("--subagent needs --write.")
    project = load_ref(folder, env=env) if write or env or folder != Path() else None
    seen = snapshot_tools(project.root) if write and project else None
    mcp_urls = project.environment.mcp_urls if project and project.environment else {}
    registry = app.workspace(workspace, project).registry
    servers = registry.list()
    server, url, name = find_in_environment(servers, server_name, mcp_urls)
    if seen and url == server.public_url != server.url:
        # Approvals go by the URL as it is written, so a project keeps to one form of it.
        url = next((u for u in urls_in(seen.root) if server_at(servers, u) == server), url)
    try:
        tools = choose_tools(registry.tools(server), only)
    except WorkspaceError as error:
        if server.auth_type == "oauth" and server.login is None:
            connect = suggest("mcp-servers connect", server.id)
            error.hint = f"If you have not signed in yet:\n    {connect}"
        raise
    snippet = make_snippet(tools, url=url, server_name=name)
    for left_out in snippet.left_out:
        app.out.warn(f"Left out {left_out}: it needs approval, and no approval key can name it.")

    result = {"server": server.as_json(), "tools": tools_json(tools)}
    if seen:
        app.out.data(result | _write_all(app, seen, snippet, subagents))
        return
    app.out.data(result | {"snippet": snippet.as_json()})
    show_tools(app, tools)
    if snippet.entries:
        app.out.line("\nAdd this to tools.json, or run the command again with --write:")
        app.out.verbatim(to_json(snippet.as_json()))


def _write_all(
    app: App, seen: FileSnapshot, snippet: Snippet, subagents: Sequence[str]
) -> dict[str, Any]:
    """`files` has the outcome for each file, and the other fields sum them up."""
    owners: list[str | None] = [*dict.fromkeys(subagents)] or [None]
    for owner in owners:
        read_tools_file(seen, owner)  # so that a wrong name or a broken file stops every write
    files = [_write(app, seen, snippet, owner) for owner in owners]
    changed = any(file["added"] for file in files)
    if changed and (seen.root / TOOLS_LOCK).exists():
        lock = suggest("mcp-servers lock")
        app.out.note(f"Run `{lock}` to record the new tools in {TOOLS_LOCK}.")
    names = {
        key: [*dict.fromkeys(name for file in files for name in file[key])]
        for key in ("added", "needs_approval")
    }
    return {"changed": changed, "file": files[-1]["file"], **names, "files": files}


def _write(app: App, seen: FileSnapshot, snippet: Snippet, subagent: str | None) -> dict[str, Any]:
    added = merge_tools(seen, snippet.entries, gated=snippet.gated, subagent=subagent)
    gated = [name for name in added if name in snippet.gated]
    path = f"subagents/{subagent}/tools.json" if subagent else "tools.json"
    if not added:
        app.out.line(f"Nothing to add to {path}.")
    else:
        app.out.line(("Added", "good"), f" {count(len(added), 'tool')} to {path}")
        for name in added:
            app.out.line(
                f"  {one_line(name)}", ("  needs approval" if name in gated else "", "warn")
            )
    return {"file": path, "added": added, "needs_approval": gated}


def tools_json(tools: Sequence[McpTool]) -> list[dict[str, Any]]:
    return [
        {
            "name": tool.name,
            "description": tool.description,
            "input_schema": tool.input_schema,
            "read_only": tool.read_only,
        }
        for tool in tools
    ]


def show_tools(app: App, tools: Sequence[McpTool]) -> None:
    """Descriptions are shown whole, since a model will read all of them."""
    rows = [
        (
            tool.name,
            ("read-only", "dim") if tool.read_only else ("may write", "warn"),
            tool.description,
        )
        for tool in tools
    ]
    if not tools:
        app.out.note("The server offers no tools.")
    if not app.out.is_terminal:
        app.out.table(["name", "access", "description"], rows)
        return
    for name, access, description in rows:
        app.out.line((one_line(name), "accent"), "  ", access)
        for paragraph in filter(str.strip, plain(description).splitlines()):
            app.out.line(f"    {paragraph}", indent=4)
