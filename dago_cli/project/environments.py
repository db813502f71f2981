"""Which environments exist, and what dago.toml says about each."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from dago_cli.core.urls import url_key
from dago_cli.project import schemas
from dago_cli.project.findings import Findings, Flaw, Where, closest, shortened
from dago_cli.project.model import Environment
from dago_cli.project.overlays import is_environment_name, overlay_file
from dago_cli.project.shapes import check_shape
from dago_cli.system.tomlfile import TomlError, read_toml

SHARED_FILE = "dago.toml"
VERSION = 1

_MAX_PLACED = 50  # finding a line takes a search of the whole file
_NAME_RULE = "Use up to 64 letters, digits, `-` and `_`."
_TEXT = {"type": "string", "pattern": schemas.NOT_BLANK}
_URL = {"type": "string", "pattern": schemas.URL}
_ENVIRONMENT = {
    "type": "object",
    "properties": {
        "workspace": _TEXT,
        "workspace_id": _TEXT,
        "mcp_urls": {"type": "object", "additionalProperties": _URL},
    },
    "additionalProperties": False,
}
_SHAPE = {
    "properties": {
        "version": {"type": "integer", "minimum": 1},
        "env": {"type": "object", "additionalProperties": _ENVIRONMENT},
    },
    "additionalProperties": False,
}


def find_environment(
    name: str, root: Path, repository: Path | None, entries: Collection[str], findings: Findings
) -> Environment | None:
    """The environment, if dago.toml or an overlay among the project's `entries` declares it."""
    if not is_environment_name(name):
        findings.error(SHARED_FILE, f"`{shortened(name)}` cannot name an environment.", _NAME_RULE)
        return None
    tables = read_tables(root, repository, findings)
    if tables is None:
        return Environment(name)
    if name in tables or overlay_file(name) in entries:
        table = tables.get(name, {})
        return Environment(
            name, table.get("workspace"), table.get("workspace_id"), table.get("mcp_urls", {})
        )
    declared = sorted({*tables, *overlay_names(entries)})
    place = "at the repository's root" if repository else "in or above the project"
    fix = f"Create this file with {{}} in it, or add [env.{name}] to {SHARED_FILE} {place}."
    if guess := closest(name, declared):
        fix = f"Did you mean `{guess}`? {fix}"
    elif declared:
        fix = f"{fix} Declared: {', '.join(declared)}."
    findings.error(overlay_file(name), f"The environment `{name}` is not declared.", fix)
    return None


def overlay_names(entries: Collection[str]) -> list[str]:
    """The environments that these files declare. agent.schema.json is a saved `dago schema`."""
    names = (match[1] for e in entries if (match := re.fullmatch(r"agent\.(.+)\.json", e)))
    return sorted(name for name in names if is_environment_name(name) and name != "schema")


def read_tables(root: Path, repository: Path | None, findings: Findings) -> dict[str, Any] | None:
    """The [env.NAME] tables that apply to a project; None if dago.toml is broken."""
    folders = [repository] if repository else [root, *root.parents]
    path = next((f / SHARED_FILE for f in folders if os.path.lexists(f / SHARED_FILE)), None)
    if path is None:
        return {}
    label = Path(os.path.relpath(path, root)).as_posix()
    try:
        document = read_toml(path)
    except TomlError as error:
        findings.error(label, error.reason, error.hint or "Correct the file.", error.line)
        return None
    flaws = list(_check(document))
    text = path.read_bytes().decode(errors="replace") if flaws else ""
    for number, flaw in enumerate(flaws):
        findings.add(label, flaw, _line(text, flaw.where) if number < _MAX_PLACED else None)
    return None if flaws else dict(document.get("env", {}))


def _check(document: dict[str, Any]) -> Iterator[Flaw]:
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        message = f"This file is of version {version}, and this dago reads version {VERSION}."
        yield Flaw(("version",), message, "Run `dago update`.")
        return
    flaws = list(check_shape(document, _SHAPE))
    for flaw in flaws:
        if flaw.where[-1] in ("endpoint", "api_key"):
            message = f"No file in a repository can set `{flaw.where[-1]}`."
            fix = 'Name a workspace from your own config instead: workspace = "NAME".'
            yield Flaw(flaw.where, message, fix)
        else:
            yield flaw
    for name, table in {} if flaws else document.get("env", {}).items():
        if not is_environment_name(name):
            yield Flaw(("env", name), f"`{name}` cannot name an environment.", _NAME_RULE)
        seen = set()
        for url in table.get("mcp_urls", {}):
            where = ("env", name, "mcp_urls", url)
            if not re.search(schemas.URL, url):
                fix = 'Write "https://shared.example/mcp" = "https://other.example/mcp".'
                yield Flaw(where, f"`{shortened(url)}` in `mcp_urls` is not a URL.", fix)
            elif url_key(url) in seen:
                yield Flaw(where, f"{url} is mapped twice.", "Keep one of them.")
            seen.add(url_key(url))


def _line(text: str, where: Where) -> int | None:
    """The line of a key, found by following its path: tomllib keeps no positions."""
    at = 0
    for step in where:
        key = rf"""(?<![\w-]){re.escape(str(step))}["']?[ \t]*[].=]"""
        match = re.compile(key).search(text, at)
        if not match:
            return None
        at = match.end()
    return text.count("\n", 0, at) + 1
