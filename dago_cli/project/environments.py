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
from dago_cli.project.model import Environment, Policy
from dago_cli.project.overlays import is_environment_name, overlay_file
from dago_cli.project.shapes import check_shape, newer_version
from dago_cli.project.text import read_bytes
from dago_cli.system.tomlfile import MAX_BYTES, TomlError, read_toml

SHARED_FILE = "dago.toml"
VERSION = 1

_MAX_PLACED = 50  # finding a line takes a search of the whole file
_MAX_CHAIN = 20
_NAME_RULE = "Use up to 64 letters, digits, `-` and `_`."
_OPTS_IN = re.compile(rb"^\W*(repository|require_env)\W*=", re.MULTILINE)
_TEXT = {"type": "string", "pattern": schemas.NOT_BLANK}
_URL = {"type": "string", "pattern": schemas.URL}
_ENVIRONMENT = {
    "type": "object",
    "properties": {
        "workspace": _TEXT,
        "workspace_id": _TEXT,
        "mcp_urls": {"type": "object", "additionalProperties": _URL},
        "protected": {"type": "boolean"},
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
    if name in policy.environments or overlay_file(name) in entries:
        return policy.environments.get(name, Environment(name))
    declared = sorted({*policy.environments, *overlay_names(entries)})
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


def read_policy(
    root: Path, repository: Path | None, findings: Findings, *, strict: bool = True
) -> Policy | None:
    """What the dago.toml that applies to a project says; None if it is broken.

    Unless `strict`, a file that sets neither `repository` nor `require_env` is not read. It says
    nothing to a command without --env, so its faults must not stop one.
    """
    folders = [repository] if repository else [root, *root.parents]
    path = next((f / SHARED_FILE for f in folders if os.path.lexists(f / SHARED_FILE)), None)
    if path is None:
        return Policy()
    if not (strict or _OPTS_IN.search(read_bytes(SHARED_FILE, path, MAX_BYTES, Findings()) or b"")):
        return Policy()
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
    if flaws:
        return None
    environments = {name: Environment(name, **t) for name, t in document.get("env", {}).items()}
    name, require_env = document.get("repository"), document.get("require_env", False)
    return Policy(path.parent, name, require_env, environments)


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
