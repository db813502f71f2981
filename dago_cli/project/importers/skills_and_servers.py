"""Importing skills and MCP servers, which other tools' projects keep in much the same way."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from dago_cli.core.files import as_text
from dago_cli.core.frontmatter import split_frontmatter
from dago_cli.core.secret import suggests_credential
from dago_cli.project.files.mcp import read_servers, url_of
from dago_cli.project.files.skills import (
    MAX_DESCRIPTION,
    SKILL_FILE,
    beside,
    relative_links,
    with_quoted_values,
)
from dago_cli.project.importers.conversion import Conversion

# Given a skill's SKILL.md, its name and its frontmatter: why it must be left out, if it must.
Veto = Callable[[str, str, dict[str, Any]], str | None]
_IN_PLUGIN = re.compile(r"\$\{?CLAUDE_PLUGIN_ROOT\}?/[\w./-]*\w")


def take_skills(new: Conversion, folder: str, home: str, veto: Veto | None = None) -> None:
    """Copy the skill at `folder`, or each one under it, to `home`, out of any category."""
    origins: dict[str, str] = {}
    for skill, inside in _skills_in(new, folder).items():
        name, head = posixpath.basename(skill) or new.root.name, posixpath.join(skill, SKILL_FILE)
        text = new.text(head) or ""
        is_taken = f"{home}/{name}/{SKILL_FILE}" in new.files
        reason = "another skill has that name" if is_taken else None
        if reason := reason or (veto and veto(head, name, split_frontmatter(text)[0])):
            new.leave(f"{skill}/", reason)
            continue
        for path in inside:
            content = _mended(new, head, name, text).encode() if path == head else new.read(path)
            copy = f"{home}/{name}/{path.removeprefix(skill).lstrip('/')}"
            new.files[copy], origins[copy] = content or b"", path
    for copy, origin in origins.items():
        name_lost_links(new, copy, origin)


def _skills_in(new: Conversion, folder: str) -> dict[str, list[str]]:
    """The files of each skill, by its folder."""
    paths = list(new.walk(folder))
    heads = {posixpath.dirname(p) for p in paths if posixpath.basename(p) == SKILL_FILE}
    if posixpath.basename(folder) == "skills" and len(heads) > 1:
        heads.discard(folder)  # a stray file there would swallow every skill
    skills: dict[str, list[str]] = {}
    for path in paths:
        above = ("", *(path[:at] for at, char in enumerate(path) if char == "/"))
        if (skill := next((each for each in above if each in heads), None)) is not None:
            skills.setdefault(skill, []).append(path)
        else:
            new.leave(path, "not part of a skill")
    return skills


def name_lost_links(new: Conversion, copy: str, origin: str) -> None:
    """List the files that a skill's file refers to in the source, and cannot reach any more."""
    content, reason = new.files[copy], "it is outside the skill's folder"
    for link in relative_links(copy, content):
        if beside(copy, link) not in new.files and new.find(beside(origin, link)):
            new.leave(f"{origin}: {link}", reason)
    for mention in _IN_PLUGIN.findall(as_text(content) or ""):
        new.leave(f"{origin}: {mention}", "the plugin's folder is not there for the agent")


def take_servers(new: Conversion, path: str, disabled: Collection[str] = ()) -> None:
    """Keep the entries that have a URL. The others' settings often hold keys."""
    if (content := new.read(path)) is not None:
        take_entries(new, path, read_servers(path, content), disabled)


def take_entries(
    new: Conversion, path: str, servers: Mapping[str, Any] | None, disabled: Collection[str]
) -> None:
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


def opening_line(body: str) -> str:
    lines = (line.strip("# \t") for line in body.split("\n"))
    return next(filter(None, lines), "")[:MAX_DESCRIPTION]


def _mended(new: Conversion, path: str, name: str, text: str) -> str:
    """Claude Code takes a missing name from the folder, and a description from the text."""
    keys, body = split_frontmatter(text)
    if body == text and text.lstrip().startswith("---"):
        return text  # validation says what is wrong with its frontmatter
    defaults = {"name": name, "description": opening_line(body) or name}
    lacking = {key: value for key, value in defaults.items() if key not in keys}
    lines = "".join(f"{k}: {json.dumps(v, ensure_ascii=False)}\n" for k, v in lacking.items())
    rest = f"---\n\n{text}" if body == text else text.lstrip().partition("\n")[2]
    whole = f"---\n{lines}{rest}"
    if lacking:
        new.notes.append(f"{path}: added the {' and the '.join(lacking)} that it lacked.")
    if (quoted := with_quoted_values(whole)) != whole:
        new.notes.append(f"{path}: put quotes around a frontmatter value that was not valid YAML.")
    return quoted
