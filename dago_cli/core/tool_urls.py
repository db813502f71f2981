"""Changing the URLs by which a tools.json names its servers."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any

from dago_cli.core.files import Files
from dago_cli.core.mcp import McpServer, server_at, shown_url
from dago_cli.core.tools import as_entry, canonical_tools, split_approval_key, tools_by_file
from dago_cli.core.urls import BUILTIN_SERVER, is_masked, url_key

Rename = Callable[[str, str], str]  # a URL and a tool's name give the new URL


def renamed(content: bytes, rename: Rename) -> dict[str, Any] | None:
    """The document with new URLs in its tools and approvals. None if nothing changes."""
    if canonical_tools(content) is None:
        return None
    before, document = json.loads(content), json.loads(content)
    for index, entry in enumerate(map(as_entry, document.get("tools") or [])):
        name, url = str(entry.get("name")), str(entry.get("mcp_server_url") or BUILTIN_SERVER)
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
    return None if document == before else document


def _renamed_key(key: str, rename: Rename) -> str:
    url, name = split_approval_key(key)
    if url is None or (new := rename(url, name)) == url:
        return key
    server = key.removeprefix(f"{url}::{name}")
    return f"{new}::{name}{f'::{new}' if url_key(server[2:]) == url_key(url) else server}"


def has_masked_urls(files: Files) -> bool:
    return any(is_masked(tool.url) for tools in tools_by_file(files).values() for tool in tools)


def with_whole_urls(files: Files, servers: Sequence[McpServer]) -> Files:
    """The files for a service that calls a URL as it is written, and so needs its secret."""

    def whole(url: str, _: str) -> str:
        server = server_at(servers, url) if is_masked(url) else None
        return server.url if server and not server.takes_public_url else url

    return _with_urls(files, whole)


def with_rotated_keys(earlier: Files, live: Files, servers: Sequence[McpServer]) -> Files:
    """An earlier revision's files, with the key that the live one has in a server's URL.

    Only a URL that is no longer registered changes, and only if no other could be meant.
    """
    old, new = secret_urls(earlier), secret_urls(live)

    def current(url: str, _: str) -> str:
        then, now = ([u for u in urls if shown_url(u) == shown_url(url)] for urls in (old, new))
        return now[0] if len(then) == len(now) == 1 and not server_at(servers, url) else url

    return _with_urls(earlier, current)


def _with_urls(files: Files, rename: Rename) -> Files:
    filled = dict(files)
    for path in tools_by_file(files):
        if document := renamed(files[path], rename):
            filled[path] = (json.dumps(document, indent=2) + "\n").encode()
    return filled


def secret_urls(files: Files) -> list[str]:
    """The tools' URLs that may hold a secret."""
    urls = (tool.url for tools in tools_by_file(files).values() for tool in tools)
    return [url for url in dict.fromkeys(urls) if not is_masked(url) and is_masked(shown_url(url))]


def public_urls(urls: Sequence[str], own: Files, servers: Sequence[McpServer]) -> dict[str, str]:
    """What a project says in place of each URL. Its `own` files keep the form that they have."""
    named = [tool.url for tools in tools_by_file(own).values() for tool in tools]
    public: dict[str, str] = {}
    for url in map(url_key, urls):
        if url in public or url in map(url_key, named):
            continue
        if server := server_at(servers, url):
            spelt = (other for other in named if server_at(servers, other) == server)
            public[url] = next(spelt, server.public_url)
        else:
            # Two servers that are not registered may look alike, and must stay apart.
            shown = shown_url(url)
            public[url] = f"{shown}#{len(public) + 1}" if shown in public.values() else shown
    return public
