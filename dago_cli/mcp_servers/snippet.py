"""Making tools.json entries from a server's tools, and adding them to a project."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dago_cli.core.errors import DagoError
from dago_cli.core.mcp import McpServer, McpTool, server_at, shown_url
from dago_cli.core.tools import approval_matches, read_tools
from dago_cli.core.urls import url_key
from dago_cli.mcp_servers.changes import default_name
from dago_cli.mcp_servers.lookup import find_server
from dago_cli.project.files import schemas
from dago_cli.project.files.jsonfile import dump_json, parse_file
from dago_cli.project.files.shapes import check_shape
from dago_cli.project.files.tools import TOOLS_FILE, listed_tools, server_of
from dago_cli.project.findings import Findings
from dago_cli.project.kept import read_kept
from dago_cli.project.write.safe_paths import destination
from dago_cli.project.write.snapshot import FileSnapshot


@dataclass(frozen=True)
class Snippet:
    """The tools.json entries for a server's tools.

    `gated` need approval. `left_out` need it too, but no approval key can spell their names.
    """

    url: str = field(repr=False)
    entries: tuple[dict[str, str], ...] = field(repr=False)
    gated: tuple[str, ...]
    left_out: tuple[str, ...]

    def as_json(self) -> dict[str, Any]:
        approvals = {f"{self.url}::{name}": True for name in self.gated}
        return {"tools": list(self.entries), "interrupt_config": approvals}


def choose_tools(tools: Sequence[McpTool], only: Collection[str]) -> list[McpTool]:
    offered = [tool.name for tool in tools]
    if unknown := [name for name in only if name not in offered]:
        raise DagoError(
            f"The server has no tool named {', '.join(unknown)}.",
            hint=f"It offers: {', '.join(offered) or 'nothing'}.",
            code="tool_not_offered",
        )
    return [tool for tool in tools if not only or tool.name in only]


def make_snippet(tools: Sequence[McpTool], *, url: str, server_name: str) -> Snippet:
    gated = dict.fromkeys(tool.name for tool in tools if not tool.read_only)
    left_out = [name for name in gated if not approval_matches(f"{url}::{name}", name, url)]
    entries = [
        {"name": name, "mcp_server_url": url, "mcp_server_name": server_name, "display_name": name}
        for name in dict.fromkeys(tool.name for tool in tools)
        if name not in left_out
    ]
    return Snippet(url, tuple(entries), tuple(n for n in gated if n not in left_out), (*left_out,))


def urls_in(root: Path) -> list[str]:
    """The URLs that a project's tools name, as they are written."""
    paths = filter(Path.is_file, [root / "tools.json", *root.glob("subagents/*/tools.json")])
    return [tool.url for path in paths for tool in read_tools(path.read_bytes())]


def find_in_environment(
    servers: Sequence[McpServer], text: str, mcp_urls: Mapping[str, str]
) -> tuple[McpServer, str, str]:
    """The server to ask, and the URL and name that stand for it in files that environments share.

    A shared URL, or the server registered at one, means the environment's own server.
    """
    shared = next((url for url in mcp_urls if url_key(url) == url_key(text)), None)
    if shared is None:
        shared = next(filter(find_server(servers, text).is_at, mcp_urls), None)
    server = find_server(servers, mcp_urls[shared] if shared else text)
    mapped = [url for url, own in mcp_urls.items() if server.is_at(own)]
    if shared is None and len(mapped) > 1:
        raise DagoError(
            f"dago.toml maps several URLs to {server.shown_url}: "
            f"{', '.join(map(shown_url, mapped))}.",
            hint="Name the server by the one that belongs in tools.json.",
            code="ambiguous",
        )
    if not mapped:
        return server, server.public_url, server.name
    url = shared or mapped[0]
    name = (server_at(servers, url) or server).name
    # A server that was never named has its host for a name, and that host is not the shared one.
    return server, url, default_name(url) if name == default_name(server.url) else name


def snapshot_tools(folder: Path) -> FileSnapshot:
    """A snapshot of every tools.json of the project, for `merge_tools`."""
    root = folder.resolve()
    others = (path.relative_to(root).as_posix() for path in root.glob(f"subagents/*/{TOOLS_FILE}"))
    return FileSnapshot(root, [TOOLS_FILE, *others])


def merge_tools(
    seen: FileSnapshot,
    entries: Sequence[dict[str, Any]],
    *,
    gated: Collection[str],
    subagent: str | None,
) -> list[str]:
    """Add the entries that tools.json lacks, gate those named, and return the names added."""
    label, old, document = read_tools_file(seen, subagent)
    tools, rules = document.get("tools") or [], document.get("interrupt_config") or {}
    present = {(name, url_key(url)) for name, url in listed_tools(document)}
    added = []
    for entry in entries:
        name, url = entry["name"], server_of(entry)
        if (name, url_key(url)) not in present:
            present.add((name, url_key(url)))
            tools.append(entry)
            added.append(name)
            if name in gated and not any(approval_matches(k, name, url) for k in rules if rules[k]):
                rules[f"{url}::{name}"] = True
    if added:
        document |= {"tools": tools, "interrupt_config": rules}
        seen.write(label, destination(seen.root, label), dump_json(document, like=old))
    return added


def read_tools_file(seen: FileSnapshot, subagent: str | None) -> tuple[str, bytes, dict[str, Any]]:
    """The path, bytes and JSON of the agent's or a subagent's tools.json, if it is valid."""
    label = f"{_owner(seen.root, subagent)}{TOOLS_FILE}"
    path = destination(seen.root, label)
    seen.require_unchanged([label])
    old = path.read_bytes() if path.exists() else b"{}"
    file, findings = parse_file(label, old), Findings(read_kept(seen.root))
    file.report(check_shape(file.value, schemas.TOOLS), findings)
    findings.raise_errors(label)
    return label, old, file.value


def _owner(root: Path, subagent: str | None) -> str:
    """The folder, as a prefix, of the agent or subagent that gets the tools."""
    if not (root / "agent.json").exists():
        raise DagoError(f"{root} is not a project: it has no agent.json.", hint="Pass --dir.")
    if subagent is None:
        return ""
    names = sorted(path.parent.name for path in root.glob("subagents/*/agent.json"))
    if subagent not in names:
        hint = f"It has: {', '.join(names)}." if names else "It has no subagents."
        raise DagoError(f"The project has no subagent `{subagent}`.", hint=hint)
    return f"subagents/{subagent}/"
