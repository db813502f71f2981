"""Reading and writing tools.lock."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from dago_cli.core.documents import dig
from dago_cli.core.errors import DagoError
from dago_cli.core.files import normalised
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import shown_url
from dago_cli.project.files.jsonfile import parse_json
from dago_cli.project.own_files import TOOLS_LOCK
from dago_cli.project.write.snapshot import FileSnapshot
from dago_cli.system.versioned import refuse_newer

VERSION = 1

_FIELDS: Mapping[str, Any] = {
    "environment": str | None,
    "url": str,
    "name": str,
    "description": str,
    "input_schema": dict,
}


@dataclass(frozen=True)
class LockedTool:
    """One tool as tools.lock records it. `url` has its secrets masked."""

    environment: str | None
    url: str
    name: str
    description: str
    input_schema: Mapping[str, Any]

    @property
    def wording(self) -> tuple[str, Mapping[str, Any]]:
        return self.description, self.input_schema

    @property
    def text(self) -> str:
        """The wording for people to compare."""
        schema = json.dumps(self.input_schema, indent=2, sort_keys=True, ensure_ascii=False)
        return _visible(f"{self.description}\n\nInput schema: {schema}\n")


def read_lock(root: Path) -> tuple[LockedTool, ...] | None:
    """The tools in tools.lock, or None if the project has no lock."""
    path = root / TOOLS_LOCK
    if path.is_file():
        return _parse(path.read_bytes())
    if path.exists() or path.is_symlink():
        raise _invalid("is not a regular file")  # a pipe or a device might never end
    return None


def _parse(content: bytes) -> tuple[LockedTool, ...]:
    # People merge this file, so it is read as agent.json is: strictly, and with lines in errors.
    document = parse_json(TOOLS_LOCK, content)
    version = dig(document, "version")
    if type(version) is not int or version < 1:
        raise _invalid("has no version")
    refuse_newer(TOOLS_LOCK, version, VERSION)
    entries = document.get("tools")
    if not isinstance(entries, list):
        raise _invalid("has no list of tools")
    return tuple(_locked_tool(number, entry) for number, entry in enumerate(entries, 1))


def write_lock(root: Path, tools: Iterable[LockedTool], seen: FileSnapshot) -> bool:
    """Write the file unless it already says this. Returns whether it was written."""
    unique = {(t.environment or "", t.url, t.name, t.text): t for t in tools}
    entries = [_as_json(unique[key]) for key in sorted(unique)]
    text = json.dumps({"version": VERSION, "tools": entries}, indent=2, ensure_ascii=False)
    content = (_visible(text) + "\n").encode()
    _parse(content)  # a schema can hold what the reader refuses, and the old lock is worth more
    path = root / TOOLS_LOCK
    if path.is_file() and normalised(path.read_bytes()) == content:
        return False
    seen.write(TOOLS_LOCK, path, content)
    return True


def _as_json(tool: LockedTool) -> dict[str, Any]:
    entry = {key: value for key, value in asdict(tool).items() if value is not None}
    return entry | {"input_schema": json.loads(json.dumps(tool.input_schema, sort_keys=True))}


def _locked_tool(number: int, entry: object) -> LockedTool:
    for key, kind in _FIELDS.items():
        if not isinstance(dig(entry, key), kind):
            raise _invalid(f"has no valid `{key}` in tool {number}")
    tool = LockedTool(**{key: dig(entry, key) for key in _FIELDS})
    return replace(tool, url=shown_url(tool.url))  # an older lock can hold a key in the path


def _visible(text: str) -> str:
    """Escape the characters that a model reads and a reviewer cannot see."""
    return re.sub(
        r"[^\x00-\x7e]", lambda c: c[0] if c[0].isprintable() else json.dumps(c[0])[1:-1], text
    )


def _invalid(fault: str) -> DagoError:
    hint = f"Restore it from git, or delete it and run `{suggest('mcp-servers lock')}`."
    return DagoError(f"{TOOLS_LOCK} {fault}.", hint=hint, code="invalid_lock")
