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
from dago_cli.core.stdio import StdioCommand, secrets_in_arguments
from dago_cli.project.files.mcp import VARIABLE, is_command, read_command, read_servers, url_of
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
        elif posixpath.basename(path).lower() == SKILL_FILE.lower():
            new.leave(path, f"a skill's file must be named {SKILL_FILE}, in capitals")
        else:
            new.leave(path, "not part of a skill")
    return skills


def name_lost_links(new: Conversion, copy: str, origin: str) -> None:
    """List the files that a copy refers to in the source, and cannot reach any more."""
    content, reason = new.files[copy], "it is outside the folder that was copied"
    for link in relative_links(copy, content):
        if beside(copy, link) not in new.files and new.find(beside(origin, link)):
            new.leave(f"{origin}: {link}", reason)
    for mention in _IN_PLUGIN.findall(as_text(content) or ""):
        new.leave(f"{origin}: {mention}", "the plugin's folder is not there for the agent")


def take_servers(new: Conversion, path: str, disabled: Collection[str] = ()) -> None:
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
        elif is_command(entry):
            if reason := _take_command(new, name, entry):
                new.leave(f"{path}: {name}", reason)
        elif not url_of(entry):
            new.leave(f"{path}: {name}", "it has neither a URL nor a command")
        elif new.servers.setdefault(name, kept := _without_env(entry)) != kept:
            new.leave(f"{path}: {name}", "another server has that name")
        elif isinstance(headers := entry.get("headers"), dict):
            new.notes += [
                f".mcp.json: the header {key} of {name} is written out. If it is a secret, "
                "replace it with ${VAR} before you commit."
                for key, value in headers.items()
                if suggests_credential(key) and "${" not in str(value)
            ]


def _without_env(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key != "env"}


def _take_command(new: Conversion, name: str, entry: dict[str, Any]) -> str | None:
    """Keep a stdio entry without the values of its `env`, or say why it is left out."""
    if isinstance(found := read_command(name, entry), str):
        return found
    if any("CLAUDE_PLUGIN_ROOT" in text for text in found.texts):
        return "it runs the plugin's own files; sync the plugin's .mcp.json to register it"
    words = tuple(VARIABLE.sub(lambda match: match[2] or "", word) for word in found.argv)
    if any(secrets_in_arguments(words)):
        return "its arguments seem to hold a secret"
    # Any value may be a secret, a default too. So only a bare reference stays as it is.
    env = {
        key: text if (match := VARIABLE.fullmatch(text)) and not match[2] else f"${{{key}}}"
        for key, text in found.env.items()
        if text
    }
    kept = {"command": found.argv[0], "args": [*found.argv[1:]], "env": env, "cwd": found.folder}
    kept = {key: value for key, value in kept.items() if value}
    if new.servers.setdefault(name, kept) != kept:
        return "another server has that name"
    if not new.agrees_to(name, StdioCommand(found.argv, found.folder).exact):
        del new.servers[name]
        return "its command was not confirmed; --yes confirms it"
    if unset := [key for key in env if env[key] != found.env[key]]:
        new.notes.append(
            f".mcp.json: the values of {', '.join(unset)} for {name} were not copied. Set them in "
            "the shell or in .env before you sync."
        )
    return None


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
