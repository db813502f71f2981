"""Which environments exist, and what dago.toml says about each."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from dago_cli.core.leaks import shortened
from dago_cli.core.urls import url_key
from dago_cli.project.files import schemas
from dago_cli.project.files.overlays import is_environment_name, overlay_file
from dago_cli.project.files.shapes import check_shape, newer_version
from dago_cli.project.findings import Findings, Flaw, Where, closest
from dago_cli.project.git import checkout
from dago_cli.project.model import Environment, Policy, ProjectRef
from dago_cli.system.tomlfile import TomlError, read_toml

SHARED_FILE = "dago.toml"
VERSION = 1

_MAX_PLACED = 50  # finding a line takes a search of the whole file
_MAX_CHAIN = 20
_NAME_RULE = "Use up to 64 letters, digits, `-` and `_`."
_MISNAMED = re.compile(r"(?i)\.?dago\.toml(\.txt)?")
_TEXT = {"type": "string", "pattern": schemas.NOT_BLANK}
_URL = {"type": "string", "pattern": schemas.URL}
_ENVIRONMENT = {
    "type": "object",
    "properties": {
        "workspace": _TEXT,
        "workspace_id": _TEXT,
        "mcp_urls": {"type": "object", "additionalProperties": _URL},
        "protected": {"type": "boolean"},
        "any_branch": {"type": "boolean"},
        "after": _TEXT,
    },
    "additionalProperties": False,
}
_SHAPE = {
    "properties": {
        "version": schemas.FILE_VERSION,
        "repository": _TEXT,
        "require_env": {"type": "boolean"},
        "env": {"type": "object", "additionalProperties": _ENVIRONMENT},
    },
    "additionalProperties": False,
}


def find_environment(
    name: str,
    policy: Policy | None,
    repository: Path | None,
    entries: Collection[str],
    findings: Findings,
) -> Environment | None:
    """The environment, if dago.toml or an overlay among the project's `entries` declares it."""
    if not is_environment_name(name):
        findings.error(SHARED_FILE, f"`{shortened(name)}` cannot name an environment.", _NAME_RULE)
        return None
    if policy is None:
        return Environment(name)
    if overlay_file(name) in entries:
        return policy.environments.get(name, Environment(name))
    if name in policy.environments:
        _report_misnamed_overlay(name, entries, findings)
        return policy.environments[name]
    declared = sorted({*policy.environments, *overlay_names(entries)})
    place = "at the repository's root" if repository else "in or above the project"
    fix = f"Create this file with {{}} in it, or add [env.{name}] to {SHARED_FILE} {place}."
    if guess := closest(name, declared):
        fix = f"Did you mean `{guess}`? {fix}"
    elif declared:
        fix = f"{fix} Declared: {', '.join(declared)}."
    findings.error(overlay_file(name), f"The environment `{name}` is not declared.", fix)
    return None


def _report_misnamed_overlay(name: str, entries: Collection[str], findings: Findings) -> None:
    """Without its overlay, an environment would get the settings of agent.json."""
    shape = re.compile(rf"(?i)(agent[._-]{name}|{name}[._-]agent)\.json(\.txt)?")
    for entry in filter(shape.fullmatch, entries):
        findings.error(entry, "dago does not read this.", f"Rename it to {overlay_file(name)}.")


def environment_names(ref: ProjectRef) -> list[str]:
    """The environments that dago.toml or the project's overlays declare."""
    overlays = overlay_names([file.name for file in ref.root.glob(overlay_file("*"))])
    return list(dict.fromkeys([*ref.policy.environments, *overlays]))


def env_hint(ref: ProjectRef) -> str:
    declared = ", ".join(environment_names(ref))
    return f"Add --env NAME{f', one of: {declared}' if declared else ''}."


def overlay_names(entries: Collection[str]) -> list[str]:
    """The environments that these files declare. agent.schema.json is a saved `dago schema`."""
    names = (match[1] for e in entries if (match := re.fullmatch(r"agent\.(.+)\.json", e)))
    return sorted(name for name in names if is_environment_name(name) and name != "schema")


def read_policy(root: Path, repository: Path | None, findings: Findings) -> Policy | None:
    """What the dago.toml that applies to a project says; None if it is broken or misplaced."""
    folders = [root, *root.parents]
    present = [f / SHARED_FILE for f in folders if os.path.lexists(f / SHARED_FILE)]
    path = next((file for file in present if repository in (None, file.parent)), None)
    if unread := list(_unread_files(root, repository, present, path)):
        for file, message, fix in unread:
            findings.error(_label(file, root), message, fix)
        return None
    if path is None:
        return Policy()
    label = _label(path, root)
    try:
        document = read_toml(path)
    except TomlError as error:
        findings.error(label, error.reason, error.hint or "Correct the file.", error.line)
        return None
    flaws = list(_check(document))
    text = path.read_bytes().decode(errors="replace") if flaws else ""
    for number, flaw in enumerate(flaws):
        findings.add(label, flaw, _line(text, flaw.where) if number < _MAX_PLACED else None)
    if flaws:
        return None
    environments = {name: Environment(name, **t) for name, t in document.get("env", {}).items()}
    name, require_env = document.get("repository"), document.get("require_env", False)
    return Policy(path.parent, name, require_env, environments)


def _unread_files(
    root: Path, repository: Path | None, present: list[Path], read: Path | None
) -> Iterator[tuple[Path, str, str]]:
    """Each file that was meant as this project's dago.toml and is not read, with why and a fix."""
    top = repository or root
    message = f"dago reads {SHARED_FILE} only at the root of the git repository, which is {top}."
    for file in present if repository else ():
        if top in file.parent.parents:
            yield file, message, f"{'Merge it into the one' if read else 'Move it'} there."
        elif read is None:
            fix = "Move it there. If it is not for this repository, put an empty one there."
            yield file, message, fix
    if read:
        return
    if repository and checkout.is_outside_sparse(top / SHARED_FILE, repository):
        fix = f"Run `git sparse-checkout add /{SHARED_FILE}`."
        yield top / SHARED_FILE, "This sparse checkout leaves the file out.", fix
    for folder in {root, top}:
        with suppress(OSError):
            for file in folder.iterdir():
                if file.name != SHARED_FILE and _MISNAMED.fullmatch(file.name):
                    yield file, "dago does not read this.", f"Rename it to {SHARED_FILE}."


def _label(file: Path, root: Path) -> str:
    return Path(os.path.relpath(file, root)).as_posix()


def _check(document: dict[str, Any]) -> Iterator[Flaw]:
    if newer := newer_version(document, VERSION):
        yield newer
        return
    flaws = list(check_shape(document, _SHAPE))
    for flaw in flaws:
        if flaw.where[-1] in ("endpoint", "api_key"):
            message = f"No file in a repository can set `{flaw.where[-1]}`."
            fix = 'Name a workspace from your own config instead: workspace = "NAME".'
            yield Flaw(flaw.where, message, fix)
        else:
            yield flaw
    if not flaws and not is_environment_name(name := document.get("repository", "none")):
        yield Flaw(("repository",), f"`{shortened(name)}` cannot name a repository.", _NAME_RULE)
    for name, table in {} if flaws else document.get("env", {}).items():
        if not is_environment_name(name):
            yield Flaw(("env", name), f"`{name}` cannot name an environment.", _NAME_RULE)
        if "after" in table:
            yield from _check_after(name, document["env"])
        seen = set()
        for url in table.get("mcp_urls", {}):
            where = ("env", name, "mcp_urls", url)
            if not re.search(schemas.URL, url):
                fix = 'Write "https://shared.example/mcp" = "https://other.example/mcp".'
                yield Flaw(where, f"`{shortened(url)}` in `mcp_urls` is not a URL.", fix)
            elif url_key(url) in seen:
                yield Flaw(where, f"{url} is mapped twice.", "Keep one of them.")
            seen.add(url_key(url))


def _check_after(name: str, tables: dict[str, Any]) -> Iterator[Flaw]:
    where, first = ("env", name, "after"), tables[name]["after"]
    if not is_environment_name(first):
        yield Flaw(where, f"`{shortened(first)}` cannot name an environment.", _NAME_RULE)
    for _ in range(min(len(tables), _MAX_CHAIN)):
        if first == name:
            yield Flaw(where, f"{name} would come after itself.", "Remove one `after`.")
            return
        first = tables.get(first, {}).get("after")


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
