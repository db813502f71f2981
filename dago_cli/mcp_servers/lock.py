"""Comparing the tools that a project uses with the wording recorded in its tools.lock."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from dago_cli.core.errors import DagoError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import McpServer, McpTool, server_at, shown_url
from dago_cli.core.tools import tools_by_file
from dago_cli.core.urls import url_key
from dago_cli.mcp_servers.lock_file import LockedTool, read_lock, write_lock
from dago_cli.project.model import Project
from dago_cli.project.own_files import TOOLS_LOCK
from dago_cli.project.write.snapshot import FileSnapshot
from dago_cli.system.tasks import each
from dago_cli.workspace.registry import Registry

# By URL and name, each tool in use as its server offers it now; None if it does not.
Offers = Mapping[tuple[str, str], McpTool | None]


@dataclass(frozen=True)
class ToolChange:
    """How one tool differs from tools.lock.

    `url` is safe to show. `before` and `after` are texts to diff.
    """

    url: str
    name: str
    kind: Literal["changed", "vanished", "unlocked"]
    before: str
    after: str

    def as_json(self) -> dict[str, str]:
        return asdict(self)


@dataclass(frozen=True)
class Locked:
    """The result of locking a project's tools.

    `unlisted` are the built-in tools that the workspace would not describe.
    """

    tools: tuple[LockedTool, ...]
    changes: tuple[ToolChange, ...]
    unlisted: tuple[str, ...]
    written: bool


def check_lock(
    project: Project, registry: Registry, servers: Sequence[McpServer]
) -> tuple[ToolChange, ...]:
    """How the servers' tools differ from tools.lock. Without that file, nothing is asked."""
    locked = read_lock(project.root)
    if locked is None:
        return ()
    offers, _ = _ask(project, registry, servers, locked)
    return compare(locked, offers, project.env)


def lock_tools(
    project: Project,
    registry: Registry,
    servers: Sequence[McpServer],
    seen: FileSnapshot | None = None,
) -> Locked:
    """Record the tools for the project's environment, keeping other environments' entries."""
    seen = seen or FileSnapshot(project.root, [TOOLS_LOCK])
    before = read_lock(project.root) or ()
    offers, unlisted = _ask(project, registry, servers, ())
    if gone := [f"  {name} ({shown_url(url)})" for (url, name), t in offers.items() if t is None]:
        raise DagoError(
            "\n".join(["The project uses tools that their servers do not offer:", *gone]),
            hint="Remove or rename them in tools.json, then lock again. To see what is offered:\n"
            f"    {suggest('mcp-servers tools SERVER')}",
            code="tool_not_offered",
        )
    tools = [_entry(url, tool, project.env) for (url, _), tool in offers.items() if tool]
    others = [entry for entry in before if entry.environment != project.env]
    written = write_lock(project.root, [*others, *tools], seen)
    return Locked(tuple(tools), compare(before, offers, project.env), unlisted, written)


def compare(
    locked: Sequence[LockedTool], offers: Offers, env: str | None
) -> tuple[ToolChange, ...]:
    changes = []
    for (url, name), tool in offers.items():
        known = recorded(locked, shown_url(url), name, env)
        before = known[0].text if known else ""
        if tool is None:
            changes.append(ToolChange(shown_url(url), name, "vanished", before, ""))
            continue
        now = _entry(url, tool, env)
        if not any(entry.wording == now.wording for entry in known):
            kind: Literal["changed", "unlocked"] = "changed" if known else "unlocked"
            changes.append(ToolChange(now.url, name, kind, before, now.text))
    return tuple(changes)


def recorded(
    locked: Sequence[LockedTool], url: str, name: str, env: str | None
) -> list[LockedTool]:
    """The lock's entries for one tool.

    The environment's own entries, else the default one's, else any for the same URL.
    """
    same = [entry for entry in locked if (entry.url, entry.name) == (url, name)]
    own = [entry for entry in same if entry.environment == env]
    return own or [entry for entry in same if entry.environment is None] or same


def _entry(url: str, tool: McpTool, env: str | None) -> LockedTool:
    return LockedTool(env, shown_url(url), tool.name, tool.description, tool.input_schema)


def _ask(
    project: Project, registry: Registry, servers: Sequence[McpServer], locked: Sequence[LockedTool]
) -> tuple[Offers, tuple[str, ...]]:
    """Ask the servers at once. Also returns the built-in tools that had to be left out."""
    by_file = tools_by_file(project.spec.files).values()
    used = sorted({(url_key(tool.url), tool.name) for tools in by_file for tool in tools})
    urls = sorted({url for url, _ in used})
    listed = dict(zip(urls, each(lambda url: _tools_at(url, registry, servers), urls), strict=True))
    offers: dict[tuple[str, str], McpTool | None] = {}
    unlisted = []
    for url, name in used:
        if listed[url] is None and not recorded(locked, url, name, project.env):
            unlisted.append(name)
        else:
            offers[url, name] = (listed[url] or {}).get(name)
    return offers, tuple(unlisted)


def _tools_at(
    url: str, registry: Registry, servers: Sequence[McpServer]
) -> dict[str, McpTool] | None:
    """None if this is a built-in server and the workspace does not list its tools.

    `require_servers` has passed, so a server that is not registered is built in.
    """
    registered = server_at(servers, url)
    try:
        tools = registry.tools(registered or McpServer(id="", name="built-in", url=url))
    except WorkspaceError as error:
        if registered is None and error.status in (400, 404, 405):
            return None
        error.message = f"Cannot compare {TOOLS_LOCK} with {shown_url(url)}. {error.message}"
        error.args = (error.message,)
        raise
    return {tool.name: tool for tool in tools}
