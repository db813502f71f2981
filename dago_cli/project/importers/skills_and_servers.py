"""Importing skills and MCP servers, which other tools' projects keep in much the same way."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Callable, Collection
from typing import Any

from dago_cli.core.frontmatter import split_frontmatter
from dago_cli.core.secret import suggests_credential
from dago_cli.project.files.mcp import read_servers, url_of
from dago_cli.project.files.skills import MAX_DESCRIPTION, SKILL_FILE, with_quoted_values
from dago_cli.project.importers.conversion import Conversion

# Given a skill's SKILL.md, its name and its frontmatter: why it must be left out, if it must.
Veto = Callable[[str, str, dict[str, Any]], str | None]


def take_skills(new: Conversion, folder: str, home: str, veto: Veto | None = None) -> None:
    """Copy each skill under `folder` to `home`, out of any category that it is in."""
    paths = list(new.walk(folder))
    heads = {posixpath.dirname(p) for p in paths if p.endswith(f"/{SKILL_FILE}")} - {folder}
    skills: dict[str, list[str]] = {}
    for path in paths:
        above = (path[:at] for at, char in enumerate(path) if char == "/")
        if skill := next((each for each in above if each in heads), None):
            skills.setdefault(skill, []).append(path)
        else:
            new.leave(path, "not part of a skill")
    for skill, inside in skills.items():
        name, head = posixpath.basename(skill), f"{skill}/{SKILL_FILE}"
        text = new.text(head) or ""
        is_taken = f"{home}/{name}/{SKILL_FILE}" in new.files
        reason = "another skill has that name" if is_taken else None
        if reason := reason or (veto and veto(head, name, split_frontmatter(text)[0])):
            new.leave(f"{skill}/", reason)
            continue
        for path in inside:
            content = _mended(new, head, name, text).encode() if path == head else new.read(path)
            new.files[f"{home}/{name}{path.removeprefix(skill)}"] = content or b""


def take_servers(new: Conversion, path: str, disabled: Collection[str] = ()) -> None:
    """Keep the entries that have a URL. The others' settings often hold keys."""
    if (content := new.read(path)) is None:
        return
    servers = read_servers(path, content)
    if servers is None:
        new.leave(path, "it lists no MCP servers")
    for name, entry in (servers or {}).items():
        if name in disabled or (isinstance(entry, dict) and entry.get("disabled") is True):
            new.leave(f"{path}: {name}", "it is disabled")
        elif not url_of(entry):
            new.leave(f"{path}: {name}", "it has no URL; a bridge such as mcp-proxy gives it one")
        elif new.servers.setdefault(name, entry) != entry:
            new.leave(f"{path}: {name}", "another server has that name")
        elif isinstance(headers := entry.get("headers"), dict):
            new.notes += [
                f".mcp.json: the header {key} of {name} is written out. If it is a secret, "
                "replace it with ${VAR} before you commit."
                for key, value in headers.items()
                if suggests_credential(key) and "${" not in str(value)
            ]


def _mended(new: Conversion, path: str, name: str, text: str) -> str:
    """Claude Code takes a missing name from the folder, and a description from the text."""
    keys, body = split_frontmatter(text)
    if body == text and text.lstrip().startswith("---"):
        return text  # validation says what is wrong with its frontmatter
    opening = next(filter(None, (line.strip("# \t") for line in body.split("\n"))), name)
    defaults = {"name": name, "description": opening[:MAX_DESCRIPTION]}
    lacking = {key: value for key, value in defaults.items() if key not in keys}
    lines = "".join(f"{k}: {json.dumps(v, ensure_ascii=False)}\n" for k, v in lacking.items())
    rest = f"---\n\n{text}" if body == text else text.lstrip().partition("\n")[2]
    whole = f"---\n{lines}{rest}"
    if lacking:
        new.notes.append(f"{path}: added the {' and the '.join(lacking)} that it lacked.")
    if (quoted := with_quoted_values(whole)) != whole:
        new.notes.append(f"{path}: put quotes around a frontmatter value that was not valid YAML.")
    return quoted
