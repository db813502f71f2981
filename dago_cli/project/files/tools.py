"""Checking a tools.json, and adding tools to one."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dago_cli.core.errors import DagoError
from dago_cli.core.tools import (
    Tool,
    approval_matches,
    approval_rules,
    as_entry,
    read_tools,
    split_approval_key,
)
from dago_cli.core.urls import BUILTIN_SERVER, url_key
from dago_cli.project.files import schemas
from dago_cli.project.files.jsonfile import dump_json, parse_file
from dago_cli.project.files.kept import read_kept
from dago_cli.project.files.shapes import check_shape
from dago_cli.project.findings import Findings, Flaw, closest, shortened
from dago_cli.project.write.safe_paths import destination
from dago_cli.project.write.saved_meanwhile import Seen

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
    urls = dict(_tools(document))
    guesses = max(1, min(_MAX_GUESSES, _MAX_COMPARISONS // max(1, len(urls))))
    for number, key in enumerate(dead_approvals(document)):
        message = f"The approval key `{shortened(key)}` matches no tool, so it would never ask."
        yield Flaw(("interrupt_config", key), message, _approval_fix(key, urls, number < guesses))


def dead_approvals(document: dict[str, Any]) -> list[str]:
    """The keys of `interrupt_config` that match no tool."""
    tools = _tools(document)
    live = {(server, name) for name, url in tools for server in (None, url_key(url))}
    keys = {key: split_approval_key(key) for key in approval_rules(document)}
    return [
        key
        for key, (url, name) in keys.items()
        if (None if url is None else url_key(url), name) not in live
    ]


def server_of(entry: dict[str, Any]) -> str:
    return str(entry.get("mcp_server_url") or BUILTIN_SERVER)


def see_tools(folder: Path) -> Seen:
    """Every tools.json of the project, as `merge_tools` must still find it."""
    root = folder.resolve()
    others = (path.relative_to(root).as_posix() for path in root.glob(f"subagents/*/{TOOLS_FILE}"))
    return Seen(root, [TOOLS_FILE, *others])


def merge_tools(
    seen: Seen,
    entries: Sequence[dict[str, Any]],
    *,
    gated: Collection[str],
    subagent: str | None,
) -> list[str]:
    """Add the entries that tools.json lacks, gate those named, and return the names added."""
    root = seen.root
    label = f"{_owner(root, subagent)}{TOOLS_FILE}"
    path = destination(root, label)
    seen.require_unchanged([label])
    old = path.read_bytes() if path.exists() else b"{}"
    file, findings = parse_file(label, old), Findings(read_kept(root))
    file.report(check_shape(file.value, schemas.TOOLS), findings)
    findings.raise_errors(label)
    tools, rules = file.value.get("tools") or [], file.value.get("interrupt_config") or {}
    present = {(name, url_key(url)) for name, url in _tools(file.value)}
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
        document = file.value | {"tools": tools, "interrupt_config": rules}
        seen.write(label, path, dump_json(document, like=old))
    return added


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
    return dump_json(document | {"interrupt_config": rules}, like=ours)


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


def _entries(document: dict[str, Any]) -> list[tuple[int, dict[str, Any]]]:
    entries = document.get("tools")
    listed = enumerate(map(as_entry, entries if isinstance(entries, list) else []))
    return [(index, entry) for index, entry in listed if isinstance(entry, dict)]


def _tools(document: dict[str, Any]) -> list[tuple[str, str]]:
    return [(str(entry.get("name")), server_of(entry)) for _, entry in _entries(document)]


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
