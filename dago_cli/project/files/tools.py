"""Checking a tools.json, and changing one to match another."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl

from dago_cli.core.gates import EXECUTE
from dago_cli.core.leaks import shortened
from dago_cli.core.mcp import shown_url
from dago_cli.core.secret import suggests_credential
from dago_cli.core.tools import (
    Tool,
    approval_matches,
    approval_rules,
    as_entry,
    read_tools,
    split_approval_key,
)
from dago_cli.core.urls import BUILTIN_SERVER, is_masked, url_key
from dago_cli.project.files import schemas
from dago_cli.project.files.jsonfile import dump_json
from dago_cli.project.files.shapes import check_shape
from dago_cli.project.findings import Flaw, closest

TOOLS_FILE = "tools.json"
# Each guess at a misspelt approval key looks at every tool.
_MAX_GUESSES = 50
_MAX_COMPARISONS = 50_000
_MEANT_AS_GATE = r"(?i)approv|interrupt|confirm|^gate"
_ENTRY_KEYS = schemas.TOOLS["properties"]["tools"]["items"]["properties"]


def check_tools(document: Any) -> Iterator[Flaw]:
    yield from check_shape(document, schemas.TOOLS)
    if not isinstance(document, dict):
        return
    seen = set()
    for index, entry in _entries(document):
        yield from _unknown_keys(index, entry)
        if isinstance(name := entry.get("name"), str):
            if name in seen:
                message = f"The tool `{shortened(name)}` is listed twice."
                fix = "Keep one: a model tells tools apart by name."
                yield Flaw(("tools", index), message, fix, "warning")
            seen.add(name)
    for key, rule in approval_rules(document).items():
        if isinstance(rule, dict) and not rule.keys() & {"allowed_decisions", "description"}:
            message = f"The rule for `{shortened(key)}` has no `allowed_decisions`."
            yield Flaw(
                ("interrupt_config", key), message, "Add it or a `description`, or write true."
            )
    yield from _secrets_in_urls(document)
    urls = dict(listed_tools(document))
    guesses = max(1, min(_MAX_GUESSES, _MAX_COMPARISONS // max(1, len(urls))))
    for number, key in enumerate(dead_approvals(document)):
        message = f"The approval key `{shortened(key)}` matches no tool, so it would never ask."
        yield Flaw(("interrupt_config", key), message, _approval_fix(key, urls, number < guesses))


def dead_approvals(document: dict[str, Any]) -> list[str]:
    """The keys of `interrupt_config` that match no tool."""
    tools = listed_tools(document)
    live = {(server, name) for name, url in tools for server in (None, url_key(url))}
    live.add((None, EXECUTE))  # no file lists it
    keys = {key: split_approval_key(key) for key in approval_rules(document)}
    return [
        key
        for key, (url, name) in keys.items()
        if (None if url is None else url_key(url), name) not in live
    ]


def server_of(entry: dict[str, Any]) -> str:
    return str(entry.get("mcp_server_url") or BUILTIN_SERVER)


def with_effect_of(ours: bytes, theirs: bytes) -> bytes:
    """Our file, changed as little as it takes to have their tools and approvals."""
    document, wanted = json.loads(ours), {tool.key: tool for tool in read_tools(theirs)}
    had = {
        tool.key: entry
        for tool, entry in zip(read_tools(ours), document.get("tools") or [], strict=True)
    }
    document["tools"] = [entry for key, entry in had.items() if key in wanted] + [
        {"name": tool.name, "mcp_server_url": tool.url}
        for key, tool in wanted.items()
        if key not in had
    ]

    def named_by(key: str) -> list[Tool]:
        return [tool for tool in wanted.values() if approval_matches(key, tool.name, tool.url)]

    rules = {
        key: rule
        for key, rule in approval_rules(document).items()
        if {tool.needs_approval for tool in named_by(key)} == {bool(rule)}
    }
    ruled = {tool for key in rules for tool in named_by(key)}
    gated = (tool for tool in wanted.values() if tool.needs_approval and tool not in ruled)
    rules |= {f"{tool.url}::{tool.name}": True for tool in gated}
    if approval_rules(json.loads(theirs)).get(EXECUTE):  # the shell's, which no entry lists
        rules[EXECUTE] = approval_rules(document).get(EXECUTE) or True
    return dump_json(document | {"interrupt_config": rules}, like=ours)


def _entries(document: dict[str, Any]) -> list[tuple[int, dict[str, Any]]]:
    entries = document.get("tools")
    listed = enumerate(map(as_entry, entries if isinstance(entries, list) else []))
    return [(index, entry) for index, entry in listed if isinstance(entry, dict)]


def listed_tools(document: dict[str, Any]) -> list[tuple[str, str]]:
    """The name and the server's URL of each entry."""
    return [(str(entry.get("name")), server_of(entry)) for _, entry in _entries(document)]


def _secrets_in_urls(document: dict[str, Any]) -> Iterator[Flaw]:
    first = {server_of(entry): index for index, entry in reversed(_entries(document))}
    for url, index in first.items():
        query = parse_qsl(url.partition("?")[2])
        if not is_masked(url) and any(suggests_credential(name) for name, _ in query):
            fix = f"Write {shown_url(url)}#NAME, with the server's registered name. Rotate the key."
            where = ("tools", index, "mcp_server_url")
            yield Flaw(where, "This URL seems to hold a key.", fix, "warning")


def _unknown_keys(index: int, entry: dict[str, Any]) -> Iterator[Flaw]:
    """Workspaces add keys of their own, so only a near miss or a supposed gate is an error."""
    for key in entry.keys() - _ENTRY_KEYS.keys():
        where, message = ("tools", index, key), f"Unknown key `tools[{index}].{shortened(key)}`."
        guess = "mcp_server_url" if key.lower().endswith("url") else closest(key, _ENTRY_KEYS)
        if guess and guess not in entry:
            yield Flaw(where, message, f"Did you mean `{guess}`?")
        else:
            fix = "dago does not read it. Approvals belong in `interrupt_config`."
            is_gate = re.search(_MEANT_AS_GATE, key) and entry[key]
            yield Flaw(where, message, fix, "error" if is_gate else "warning")


def _approval_fix(key: str, urls: Mapping[str, str], may_guess: bool) -> str:
    key_url, name = split_approval_key(key)
    last = key.rpartition("::")[2]
    guess = name if name in urls else last if last in urls else None
    if guess is None and may_guess:
        guess = closest(name, urls)
    if guess is None:
        return "Add the tool to `tools`, or remove the key. Keys are TOOL or URL::TOOL."
    return f"Did you mean `{urls[guess]}::{guess}`?" if key_url else f"Did you mean `{guess}`?"
