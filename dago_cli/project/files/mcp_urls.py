"""An environment's MCP URLs: checked, put into a tools.json, and taken out of one again."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from dago_cli.core.errors import DagoError
from dago_cli.core.files import MAX_AGENT_BYTES, Files, normalised
from dago_cli.core.tool_urls import Rename, renamed
from dago_cli.core.tools import is_tools_file, read_tools
from dago_cli.core.urls import hide_url_secrets, is_builtin, url_key
from dago_cli.project.files.environments import SHARED_FILE
from dago_cli.project.files.jsonfile import dump_json
from dago_cli.project.files.text import read_bytes
from dago_cli.project.files.tools import TOOLS_FILE
from dago_cli.project.findings import Findings
from dago_cli.project.git import files as gitfiles
from dago_cli.project.load.discover import agent_folders
from dago_cli.project.model import Environment, Policy


def check_mapping(
    root: Path, files: Files, environment: Environment, policy: Policy, findings: Findings
) -> None:
    """Report each entry of `mcp_urls` that may have been meant for a URL that stays unmapped.

    Projects share the entries, so it is no fault that this project does not use one of them.
    """
    if not (environment.mcp_urls and policy.folder):
        return
    sources = [url_key(source) for source in environment.mcp_urls]
    targets = {url_key(target) for target in environment.mcp_urls.values()}
    used = {url for path in filter(is_tools_file, files) for url in _urls_in(files[path])}
    unmapped = sorted(url for url in used - {*sources, *targets} if not is_builtin(url))
    if not unmapped:
        return
    label = Path(os.path.relpath(policy.folder / SHARED_FILE, root)).as_posix()
    table, env = f"[env.{environment.name}.mcp_urls]", environment.name
    unused = _unused(set(sources) - used, policy.folder)
    for source in sources:
        if moved := next((url for url in unmapped if _is_same_server(url, source)), None):
            findings.error(
                label,
                f"{table} maps {source} but not {moved}, so {env} would call that server as it is.",
                f"Correct the entry, or add one for {moved}. If {env} should call it, map it to "
                "itself.",
            )
        elif source in unused:
            findings.error(
                label,
                f"{table} maps {source}, which no tool uses, and {env} would call "
                f"{', '.join(unmapped)} unmapped.",
                "Correct the entry, or remove it.",
            )


def _urls_in(tools_file: bytes) -> Iterator[str]:
    return (url_key(tool.url) for tool in read_tools(normalised(tools_file)))


def _unused(urls: set[str], top: Path) -> set[str]:
    """Those that no project under `top` uses. A sparse checkout cannot tell."""
    if not urls or gitfiles.sparse_patterns(top) is not None:
        return set()
    for folder in agent_folders(top):
        for file in (folder / TOOLS_FILE, *folder.glob(f"subagents/*/{TOOLS_FILE}")):
            content = read_bytes(TOOLS_FILE, file, MAX_AGENT_BYTES, Findings())
            if not (urls := urls - set(_urls_in(content or b""))):
                return urls
    return urls


def _is_same_server(one: str, other: str) -> bool:
    """Whether two URLs differ only in scheme, query, version or transport, or by added parts."""
    (host, path), (other_host, other_path) = _host_and_path(one), _host_and_path(other)
    return host == other_host and (path <= other_path or other_path <= path)


def _host_and_path(url: str) -> tuple[str, set[str]]:
    host, _, path = re.split("[?#]", url.partition("://")[2])[0].lower().partition("/")
    parts = re.sub(r"\bv\d[^/]*", "", path).split("/")
    names = {"mcp" if part == "sse" else part.strip("-.") for part in parts}
    return host.rpartition("@")[2], names - {""}


def map_urls(content: bytes, urls: Mapping[str, str]) -> bytes:
    targets = {url_key(source): target for source, target in urls.items()}
    return _renamed(content, lambda url, _: targets.get(url_key(url), url)) if urls else content


def unmap_urls(path: str, content: bytes, urls: Mapping[str, str], current: bytes) -> bytes:
    """The shared file that `map_urls` turns into `content`. `current` is that file today."""
    targets = {url_key(source): url_key(target) for source, target in urls.items()}
    tools = read_tools(current)

    def shared(url: str, name: str) -> str:
        # Several URLs can map to one, so prefer what the file says for this tool, then for any.
        key = url_key(url)
        choices = [t.url for t in tools if t.name == name]
        choices += [t.url for t in tools if url_key(t.url) in targets] + [*urls, url]
        for choice in choices:
            if targets.get(url_key(choice), url_key(choice)) == key:
                return url if url_key(choice) == key else choice
        raise DagoError(
            f"{path} on the agent uses {hide_url_secrets(url)}, which this environment replaces"
            " with another URL, so the project cannot say the same. Nothing was written.",
            hint="Change the tool on the agent, or `mcp_urls` in dago.toml.",
        )

    return _renamed(content, shared) if urls else content


def _renamed(content: bytes, rename: Rename) -> bytes:
    document = renamed(content, rename)
    return content if document is None else dump_json(document, like=content)
