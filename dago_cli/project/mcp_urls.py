"""An environment's MCP URLs: put into a tools.json, and taken out of one again."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from dago_cli.core.errors import DagoError
from dago_cli.core.tools import as_entry, canonical_tools, read_tools, split_approval_key
from dago_cli.core.urls import hide_url_secrets, url_key
from dago_cli.project.jsonfile import dump_json
from dago_cli.project.tools_file import server_of

Rename = Callable[[str, str], str]  # a URL and a tool's name give the new URL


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
    if canonical_tools(content) is None:
        return content
    before, document = json.loads(content), json.loads(content)
    for index, entry in enumerate(map(as_entry, document.get("tools") or [])):
        name, url = str(entry.get("name")), server_of(entry)
        if (new := rename(url, name)) != url:
            entry["mcp_server_url"] = new
            document["tools"][index] = entry
            # A workspace fills in the URL where a server has no name.
            if url_key(str(entry.get("mcp_server_name"))) == url_key(url):
                entry["mcp_server_name"] = new
    if document.get("interrupt_config"):
        rules: dict[str, Any] = {}
        for key, rule in document["interrupt_config"].items():
            key = _renamed_key(key, rename)
            rules[key] = rules.get(key) or rule  # where two become one, the gate stays
        document["interrupt_config"] = rules
    return content if document == before else dump_json(document, like=content)


def _renamed_key(key: str, rename: Rename) -> str:
    url, name = split_approval_key(key)
    if url is None or (new := rename(url, name)) == url:
        return key
    server = key.removeprefix(f"{url}::{name}")
    return f"{new}::{name}{f'::{new}' if url_key(server[2:]) == url_key(url) else server}"
