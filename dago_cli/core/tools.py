"""What a tools.json means: which tools, from which servers, and which need approval."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from dago_cli.core.urls import BUILTIN_SERVER, url_key

_TOOLS_FILE = re.compile(r"(?:subagents/[^/]+/)?tools\.json")


class Tool(NamedTuple):
    name: str
    url: str
    needs_approval: bool = False
    has_rule: bool = False  # without one, a service may have a default of its own
    optional: bool = False  # a run may start while its server is down

    @property
    def key(self) -> tuple[str, str]:
        return url_key(self.url), self.name


def is_tools_file(path: str) -> bool:
    return _TOOLS_FILE.fullmatch(path) is not None


def read_tools(content: bytes | None) -> tuple[Tool, ...]:
    """The tools of one tools.json, under its own rules. `tool_access` adds what is inherited.

    What is malformed is skipped: validation reports it.
    """
    document = read_document(content) or {}
    rules = approval_rules(document)
    gates = [key for key, rule in rules.items() if rule]
    entries = document.get("tools")
    tools = []
    for entry in map(as_entry, entries if isinstance(entries, list) else []):
        if isinstance(entry, dict) and isinstance(name := entry.get("name"), str):
            url = str(entry.get("mcp_server_url") or BUILTIN_SERVER)
            is_gated = any(approval_matches(key, name, url) for key in gates)
            has_rule = is_gated or any(approval_matches(key, name, url) for key in rules)
            tools.append(Tool(name, url, is_gated, has_rule, entry.get("optional") is True))
    return tuple(tools)


def as_entry(tool: Any) -> Any:
    """An item of `tools` in its long form. A bare name is a tool of the built-in server."""
    return {"name": tool} if isinstance(tool, str) else tool


def tools_by_file(files: Mapping[str, bytes]) -> dict[str, tuple[Tool, ...]]:
    """The tools of the agent and of each subagent, by the path of their tools.json."""
    return {path: read_tools(files[path]) for path in sorted(filter(is_tools_file, files))}


def split_approval_key(key: str) -> tuple[str | None, str]:
    """The URL, if any, and the tool of `TOOL`, `URL::TOOL` or `URL::TOOL::SERVER`."""
    # An IPv6 host holds `::` of its own.
    start = key.find("]") + 1 if "://[" in key else 0
    cut = key.find("::", start)
    if cut < 0:
        return None, key
    return key[:cut], key[cut + 2 :].partition("::")[0]


def approval_matches(key: str, name: str, url: str) -> bool:
    key_url, key_name = split_approval_key(key)
    return key_name == name and (key_url is None or url_key(key_url) == url_key(url))


def canonical_tools(content: bytes) -> dict[str, Any] | None:
    """The file without formatting, order and filled-in defaults; None if it is malformed."""
    document = read_document(content)
    if document is None:
        return None
    entries, rules = document.get("tools") or [], document.get("interrupt_config") or {}
    if not (isinstance(entries, list) and isinstance(rules, dict)):
        return None
    entries = list(map(as_entry, entries))
    if not all(isinstance(entry, dict) for entry in entries):
        return None
    return {
        "tools": sorted(map(_canonical_entry, entries)),
        "interrupt_config": sorted(
            json.dumps([_canonical_key(key), rule], sort_keys=True) for key, rule in rules.items()
        ),
    }


def _canonical_key(key: str) -> str:
    url, name = split_approval_key(key)
    return name if url is None else f"{url_key(url)}::{name}"


def _canonical_entry(entry: dict[str, Any]) -> list[str]:
    name = str(entry.get("name") or "")
    url = url_key(str(entry.get("mcp_server_url") or BUILTIN_SERVER))
    server = url_key(str(entry.get("mcp_server_name") or url))
    parts = [url, name, server, str(entry.get("display_name") or name)]
    return [*parts, "optional"] if entry.get("optional") is True else parts


def approval_rules(document: dict[str, Any] | None) -> dict[str, Any]:
    rules = document.get("interrupt_config") if document else None
    return rules if isinstance(rules, dict) else {}


def read_document(content: bytes | None) -> dict[str, Any] | None:
    """A tools.json as JSON. None if it is missing or holds no object."""
    try:
        document = json.loads(content) if content else None
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None
