"""Subagents' tools.json files, to and from a service whose subagents inherit nothing.

A deploy writes out what `tool_access` says that each subagent has. A pull goes the other way.
"""

from __future__ import annotations

import json
from collections.abc import Iterator

from dago_cli.core.files import FileChanges, Files
from dago_cli.core.gates import AGENT, Access, tool_access, tools_path
from dago_cli.core.subagents import subagent_names
from dago_cli.core.tools import (
    Tool,
    approval_matches,
    approval_rules,
    canonical_tools,
    read_document,
    read_tools,
)

NO_TOOLS = b'{\n  "tools": []\n}\n'


def written_out(files: Files) -> dict[str, bytes]:
    """The tools.json of each subagent, by path, with the tools and gates that it inherits."""
    written = {}
    for name, access in tool_access(files).items():
        path = tools_path(name)
        if name != AGENT and path in files:
            written[path] = _with_gates(files[path], access)
        elif name != AGENT and access.tools:
            written[path] = files[tools_path(AGENT)]
    return written


def as_folder(live: Files) -> dict[str, bytes]:
    """An agent's files for a new project, in which each subagent has the tools that it has now."""
    files = {**live, **empty_tools_files(live)}
    for name in subagent_names(live):
        own = live.get(tools_path(name))
        if read_tools(own) and _is_same(own, live.get(tools_path(AGENT))):
            del files[tools_path(name)]
    return files


def empty_tools_files(live: Files) -> dict[str, bytes]:
    """A file for each subagent that has none, and so would get the agent's tools in a project."""
    return {path: NO_TOOLS for path in written_out(live) if path not in live}


def as_folder_changes(taken: FileChanges, project: Files, live: Files) -> FileChanges:
    """The edits that a pull takes, such that a deploy then leaves each subagent as it is."""
    changes = dict(taken)
    deployed = written_out(project)
    merged = {path: new for path, new in {**project, **taken}.items() if new is not None}
    paths = [tools_path(name) for name in subagent_names(merged.keys() & live.keys())]
    # What the subagents would get if the pull left their tools.json alone.
    untouched = {path: merged[path] for path in merged.keys() - paths}
    inherited = written_out(untouched | {path: project[path] for path in project.keys() & paths})
    for path in paths:
        if path not in taken and not _is_same(deployed.get(path), live.get(path)):
            continue  # an edit in the project, which the next deploy brings
        if _is_same(inherited.get(path), live.get(path)):
            changes.pop(path, None)
        else:
            changes[path] = live.get(path, NO_TOOLS)
    return changes


def bypassed_gates(live: Files) -> Iterator[tuple[str, Tool]]:
    """Each subagent's tools that run unasked there, although a project would gate them."""
    for name, access in tool_access(live).items():
        if name != AGENT and (own := live.get(tools_path(name))):
            yield from ((name, tool) for tool in _lacking_gates(own, access))


def _lacking_gates(own: bytes, access: Access) -> list[Tool]:
    return [t for t in read_tools(own) if not t.needs_approval and access.gate(t.name, t.url)]


def _with_gates(own: bytes, access: Access) -> bytes:
    document, lacking = read_document(own), _lacking_gates(own, access)
    if document is None or not lacking:
        return own
    # A `false` for the same tool goes, because a service need not let the gate outweigh it.
    rules = {
        key: rule
        for key, rule in approval_rules(document).items()
        if not any(approval_matches(key, tool.name, tool.url) for tool in lacking)
    }
    rules |= {gate.key: gate.rule for t in lacking if (gate := access.gate(t.name, t.url))}
    return (json.dumps(document | {"interrupt_config": rules}, indent=2) + "\n").encode()


def _is_same(one: bytes | None, other: bytes | None) -> bool:
    """Whether two tools.json files mean the same there. A missing one is an empty one."""
    if one == other:
        return True
    meaning = canonical_tools(one or NO_TOOLS)
    return meaning is not None and meaning == canonical_tools(other or NO_TOOLS)
