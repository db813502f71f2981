"""dago.kept: the record of pulled values that would be errors if a person had typed them.

A service holds values that dago does not know yet, and tolerates some that dago refuses. Each is
recorded as a digest of its place and value, so a typo, even in the same place, is still an error.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Set
from pathlib import Path
from typing import Any

from dago_cli.core.files import FileChanges, as_text, is_managed, normalised, plain_digest
from dago_cli.core.subagents import subagent_name
from dago_cli.core.tools import is_tools_file
from dago_cli.project.files import schemas
from dago_cli.project.files.agent import AGENT_FILE, is_subagent_name
from dago_cli.project.files.jsonfile import read_json
from dago_cli.project.files.shapes import check_shape
from dago_cli.project.files.skills import SKILL_FILE, check_skill, is_skill_file
from dago_cli.project.files.tools import check_tools
from dago_cli.project.findings import Findings, Flaw, Kept, value_digest
from dago_cli.project.load.contents import SKILL_FOLDER, SUBAGENT_FOLDER, settings_frontmatter
from dago_cli.system.versioned import versioned

KEPT = "dago.kept"
VERSION = 1

_OPEN_SECTIONS = (("backend",), ("permissions",))  # where a service adds values


def read_kept(root: Path) -> Kept:
    if not (path := root / KEPT).exists():
        return {}
    with versioned(path, VERSION, hint="Restore it from git, or delete it.") as document:
        return {name: frozenset(digests) for name, digests in document["files"].items()}


def encode_kept(kept: Kept) -> bytes | None:
    """The content of dago.kept. None if nothing is kept, and so there is no file."""
    files = {name: sorted(digests) for name, digests in sorted(kept.items()) if digests}
    text = json.dumps({"schema_version": VERSION, "files": files}, indent=2)
    return f"{text}\n".encode() if files else None


def note_kept(root: Path, edits: FileChanges, present: Iterable[str] = ()) -> FileChanges:
    """The change to dago.kept that a pull's edits need. `present` are the agent's earlier paths.

    A project is valid before a pull, so each error in the edits is the agent's, or is kept already.
    """
    before = read_kept(root)
    after = {**before, **{path: _digests(path, content) for path, content in edits.items()}}
    paths = {path for path in (*present, *edits) if edits.get(path, b"") is not None}
    after |= {path: {value_digest(None)} for path in _missing(paths)}
    content = encode_kept(after)
    return {} if content == encode_kept(before) else {KEPT: content}


def _missing(paths: Set[str]) -> Iterator[str]:
    """The files that skills and subagents lack, although their folders hold others."""
    for path in paths:
        if (skill := SKILL_FOLDER.match(path)) and f"{skill[0]}{SKILL_FILE}" not in paths:
            yield f"{skill[0]}{SKILL_FILE}"
        if (subagent := SUBAGENT_FOLDER.match(path)) and f"{subagent[0]}AGENTS.md" not in paths:
            yield from (f"{subagent[0]}AGENTS.md", f"{subagent[0]}{AGENT_FILE}")


def _digests(path: str, content: bytes | None) -> set[str]:
    if content is None:
        return set()
    content, findings = normalised(content), Findings()
    if name := subagent_name(path):
        odd_name = None if is_subagent_name(name) else name
        head = settings_frontmatter(as_text(content) or "")
        return {value_digest(value) for value in (odd_name, head) if value}
    if is_skill_file(path) and (text := as_text(content)) is not None:
        check_skill(path, text, findings)
        return {value_digest(text)} if findings.has_errors else set()
    if is_tools_file(path):
        file = read_json(path, content, findings)
        unreadable = {value_digest(plain_digest(content))} if findings.has_errors else set()
        return unreadable | (_of_errors(file.value, check_tools(file.value)) if file else set())
    if not is_managed(path) and (file := read_json(path, content, findings)):
        flaws = check_shape(file.value, schemas.AGENT)  # agent.json, or an overlay
        return _of_errors(file.value, (f for f in flaws if f.where[:1] in _OPEN_SECTIONS))
    return set()


def _of_errors(document: Any, flaws: Iterable[Flaw]) -> set[str]:
    return {value_digest(document, flaw.where) for flaw in flaws if flaw.severity == "error"}
